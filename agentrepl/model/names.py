"""Works out a Claude model's id from what the user called it. The first frame waits for this."""

import os

DEFAULT_MODEL = "claude-opus-5-6"
NEWEST = {
    "opus": DEFAULT_MODEL,
    "sonnet": "claude-sonnet-5-6",
    "haiku": "claude-haiku-5-5",
    "fable": "claude-fable-5-2",
    "mythos": "claude-mythos-5-2",
}


def model_id(given: str | None, setting: str | None) -> str:
    """Return the id for the name that is given, or else `ANTHROPIC_MODEL`, or else the setting.

    A family's name stands for its newest model, unless a variable names another for it.
    """
    name = given or os.environ.get("ANTHROPIC_MODEL", "").strip() or setting or DEFAULT_MODEL
    if name not in NEWEST:
        return name
    return os.environ.get(f"ANTHROPIC_DEFAULT_{name.upper()}_MODEL", "").strip() or NEWEST[name]
