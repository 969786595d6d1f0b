"""The installed command, run to its end in a scratch folder."""

import os

import pytest

from tests.support.warm import COMMAND, run_to_end


@pytest.fixture
def run(tmp_path):
    def run(*arguments, **environment):
        return run_to_end(
            [COMMAND, *arguments], folder=tmp_path, environment={**os.environ, **environment}
        )

    return run
