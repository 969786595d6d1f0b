"""What the first release stored, in `tests/formats/v1`. Add to it, and never change it.

`data` and `state` are a home in which it worked on `/project`, with its limit on output lowered.
`every_field` is a conversation with all that a log can hold, and `defaults.json` has what a field
means where a log leaves it out.
"""

import shutil
from pathlib import Path

from agentrepl.core.fs.folders import data_folder, state_folder

V1 = Path(__file__).parents[1] / "formats" / "v1"
PROJECT = Path("/project")


def install_v1():
    """Into the scratch home. Returns the conversation's folder."""
    shutil.copytree(V1 / "data", data_folder())
    shutil.copytree(V1 / "state", state_folder())
    (log,) = data_folder().glob("conversations/*/log.jsonl")
    log.write_bytes(log.read_bytes().replace(b"/home/ada", bytes(Path.home().resolve())))
    return log.parent
