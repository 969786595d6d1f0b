"""Says where our own files are. The XDG folders apply on macOS too, as is usual in a terminal.

Every start looks for settings, and importing platformdirs would add 8 ms to it.
"""

import os
import re
from pathlib import Path

_OUTPUT_NAME = re.compile(rb"output-[0-9a-f]{16}\.txt")


def config_folder() -> Path:
    return _folder("XDG_CONFIG_HOME", "~/.config")


def data_folder() -> Path:
    return _folder("XDG_DATA_HOME", "~/.local/share")


def state_folder() -> Path:
    return _folder("XDG_STATE_HOME", "~/.local/state")


def mcp_tokens_folder() -> Path:
    return state_folder() / "mcp-tokens"


def outputs_folder() -> Path:
    """Return the resolved folder that holds the long outputs of stored conversations."""
    return Path(os.path.realpath(data_folder() / "outputs"))


def output_names_in(data: bytes) -> set[str]:
    """Find the names of that folder's files in a log, a list or a command."""
    return {name.decode() for name in _OUTPUT_NAME.findall(data)}


def _folder(variable: str, default: str) -> Path:
    # A relative path is invalid, and would make a project's files pass for the user's.
    chosen = os.environ.get(variable, "")
    return Path(chosen if os.path.isabs(chosen) else os.path.expanduser(default), "agentrepl")
