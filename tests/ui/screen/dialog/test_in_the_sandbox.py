"""What the screen says of a sandboxed command's connections and stopped writes."""

import socket

import pytest

from agentrepl.core.decision import Mode
from agentrepl.policy.sandbox.bubblewrap import sandbox_works
from tests.support.dialogs import Script, ask, run
from tests.support.screen import ENTER, on_screen


@pytest.fixture(autouse=True)
def needs_a_sandbox():
    if not sandbox_works():
        pytest.skip("there is no sandbox here")


async def test_a_write_that_failed_quietly_is_marked_on_the_row(tmp_path):
    (tmp_path / "setup.sh").write_text("mkdir ~/cache; seq 50")
    script = Script(run("sh setup.sh"))
    async with on_screen(model=script, folder=tmp_path, mode=Mode.AUTO) as user:
        await user.press("go", ENTER)
        await user.see("Done.")
        assert "! write stopped" in user.lines[user.y_of("$ sh")]


async def test_a_host_that_was_refused_is_marked_on_the_row(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as server:
        script = Script(run(f"curl -s http://127.0.0.1:{server.getsockname()[1]}/; true"))
        async with on_screen(model=script, folder=tmp_path, mode=Mode.AUTO) as user:
            await ask(user)
            await user.press("n")
            await user.see("Done.")
            assert "! host refused" in user.lines[user.y_of("$ curl")]


async def test_a_connection_is_asked_about_by_its_host_even_on_a_small_screen(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
        script = Script(run(f"curl -s http://127.0.0.1:{port}/" + " -s" * 60))
        async with on_screen(model=script, folder=tmp_path, mode=Mode.AUTO, size=(40, 10)) as user:
            await ask(user)
            assert user.lines[user.y_of("╭") + 1].strip(" │") == f"localhost:{port}"
            assert "│ curl -s" in user.text
