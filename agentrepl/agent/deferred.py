"""What a turn needs and the first frame does not. Each is imported where it is used."""

from importlib import import_module

# A thread loads these while the event loop may too, so none may be part of an import cycle.
MODULES = (
    "agentrepl.agent.turn",
    "agentrepl.agent.compaction",
    "agentrepl.agent.hooking",
    "agentrepl.agent.own",
    "agentrepl.policy.deciding",
)


def load() -> None:
    for name in MODULES:
        import_module(name)
