import gc
import itertools
import os
import signal
import sys
from contextlib import nullcontext

import pytest
from hypothesis import HealthCheck, settings

from agentrepl.agent.changes import snapshot_tracker
from agentrepl.core import credentials
from agentrepl.undo import attribution
from tests.support.closed_port import NO_LOCAL_SERVERS
from tests.support.warm import forking

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[HealthCheck.too_slow, HealthCheck.function_scoped_fixture],
)
settings.load_profile("seeded")

# A run in the background, or under nohup, starts with these ignored, and so would its children.
for number in (signal.SIGINT, signal.SIGQUIT, signal.SIGHUP, signal.SIGTSTP):
    if signal.getsignal(number) == signal.SIG_IGN:
        is_interrupt = number == signal.SIGINT
        signal.signal(number, signal.default_int_handler if is_interrupt else signal.SIG_DFL)

# A version manager's shim takes a tenth of a second to find `python3`, so the real one comes first.
_folders = os.environ["PATH"].split(os.pathsep)
if _shims := [at for at, folder in enumerate(_folders) if folder.endswith("/shims")]:
    _folders.insert(_shims[0], os.path.dirname(os.path.realpath(sys.executable)))
    os.environ["PATH"] = os.pathsep.join(_folders)


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """The garbage collector never looks through the tests and all that they import."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.set_threshold(20_000)
        gc.enable()


@pytest.fixture(scope="session", autouse=True)
def warm_starts():
    with nullcontext() if os.environ.get("COLD_STARTS") else forking():
        yield


@pytest.fixture(scope="session")
def new_folder(tmp_path_factory):
    """Makes an empty folder. `mktemp` would list all the earlier ones each time."""
    root, numbers = tmp_path_factory.mktemp("s"), itertools.count()

    def make(name):
        (folder := root / f"{name}{next(numbers)}").mkdir(mode=0o700)
        return folder

    return make


@pytest.fixture(autouse=True)
def commands_count_as_quick(monkeypatch):
    """On a loaded machine any command may take over a second. A test of that sets its own limit."""
    monkeypatch.setattr(snapshot_tracker, "QUICK_SECONDS", 600)
    monkeypatch.setattr(attribution, "EARLY_SECONDS", 600)


@pytest.fixture(autouse=True)
def no_mention_of_auto(monkeypatch):
    """A dialog looks the same whether or not the machine has a sandbox."""
    monkeypatch.setattr("agentrepl.agent.approval.live_policy.sandbox_works", lambda: False)


@pytest.fixture(autouse=True)
def scratch_environment(new_folder, monkeypatch):
    """No test sees the real home, its credentials or its settings."""
    for name in list(os.environ):
        if name != "PATH" and not name.startswith("PYTEST"):
            monkeypatch.delenv(name)
    for name, value in NO_LOCAL_SERVERS.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(credentials, "_masked", frozenset())
    monkeypatch.setattr(credentials, "_withheld", frozenset())
    monkeypatch.setenv("HOME", str(new_folder("home")))
    monkeypatch.setenv("TMPDIR", str(new_folder("tmp")))
    monkeypatch.setenv("LANG", "C.UTF-8")
    monkeypatch.setenv("TERM", "xterm-256color")
