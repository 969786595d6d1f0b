"""Where the user's own files are. The XDG folders apply on macOS too, as is usual in a terminal."""

from pathlib import Path


def state_folder() -> Path:
    from platformdirs.unix import Unix

    return Unix("agentrepl").user_state_path
