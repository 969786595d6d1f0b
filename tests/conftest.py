import os
import signal

import pytest
from hypothesis import HealthCheck, settings

from agentrepl.agent import snapshot_tracker
from agentrepl.core import credentials
from agentrepl.undo import attribution
from tests.support.closed_port import NO_LOCAL_SERVERS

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


@pytest.fixture(autouse=True)
def commands_count_as_quick(monkeypatch):
    """On a loaded machine any command may take over a second. A test of that sets its own limit."""
    monkeypatch.setattr(snapshot_tracker, "QUICK_SECONDS", 600)
    monkeypatch.setattr(attribution, "EARLY_SECONDS", 600)


@pytest.fixture(autouse=True)
def no_mention_of_auto(monkeypatch):
    """A dialog looks the same whether or not the machine has a sandbox."""
    monkeypatch.setattr("agentrepl.agent.live_policy.sandbox_works", lambda: False)


@pytest.fixture(autouse=True)
def scratch_environment(tmp_path_factory, monkeypatch):
    """No test sees the real home, its credentials or its settings."""
    for name in list(os.environ):
        if name != "PATH" and not name.startswith("PYTEST"):
            monkeypatch.delenv(name)
    for name, value in NO_LOCAL_SERVERS.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(credentials, "_masked", frozenset())
    monkeypatch.setattr(credentials, "_withheld", frozenset())
    monkeypatch.setenv("HOME", str(tmp_path_factory.mktemp("home")))
    monkeypatch.setenv("TMPDIR", str(tmp_path_factory.mktemp("tmp")))
    monkeypatch.setenv("LANG", "C.UTF-8")
    monkeypatch.setenv("TERM", "xterm-256color")
