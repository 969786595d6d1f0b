"""Whether this machine has a sandbox, which is tried once for all the tests."""

from contextlib import closing
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from agentrepl.core.fs.workspace import Workspace
from agentrepl.policy.sandbox.bubblewrap import Sandbox


@cache
def _problem():
    with TemporaryDirectory() as folder, closing(Sandbox(Workspace(Path(folder)))) as sandbox:
        return sandbox.problem()


def skip_without_sandbox():
    if _problem():
        pytest.skip(_problem())
