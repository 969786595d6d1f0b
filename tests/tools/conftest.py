import pytest

from tests.support.context import ToolContext


@pytest.fixture
async def tools(tmp_path):
    (tmp_path / "project").mkdir()
    context = ToolContext(tmp_path / "project")
    yield context
    await context.state.aclose()
