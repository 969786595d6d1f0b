"""This module keeps long outputs in files that last as long as any conversation that has them.

The model has been told their paths, and a history cannot be rewritten. So they lie outside the
conversations' folders, each of which lists the ones that it has a claim on.
"""

import os
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from agentrepl.core.fs.folders import data_folder, output_names_in, outputs_folder
from agentrepl.store import index, lines

_CLAIMS = "outputs.txt"
_HEADER = re.compile(rb"version (\d{1,9})\n")


def claims(conversation: Path | str) -> set[str]:
    """Return the names of the output files that a conversation has a claim on."""
    with suppress(OSError), open(f"{conversation}/{_CLAIMS}", "rb") as file:
        return output_names_in(file.read())
    return set()


def check_claims(conversation: Path | str) -> None:
    """Raise `NewerFormat` if a later version wrote the conversation's list of claims."""
    with suppress(OSError), open(f"{conversation}/{_CLAIMS}", "rb") as file:
        if header := _HEADER.match(file.readline()):
            lines.check_version({"version": int(header[1])})


def claim(conversation: Path, names: Iterable[str]) -> None:
    with open(conversation / _CLAIMS, "a", encoding="ascii", opener=index.private) as file:
        if not file.tell():
            file.write(f"version {lines.VERSION}\n")
        file.writelines(f"{name}\n" for name in names)


def release(conversation: Path) -> None:
    """Delete the files that no other conversation has."""
    names = claims(conversation)
    for other in index.folders() if names else ():
        if other != str(conversation):
            try:
                check_claims(other)
            except lines.NewerFormat:
                return  # it may need any of them
            names -= claims(other)
    for name in names:
        (outputs_folder() / name).unlink(missing_ok=True)


class KeptOutputs:
    """Makes the output files of one stored conversation, which stay when it closes."""

    def __init__(self, conversation: Path) -> None:
        self._conversation = conversation
        self._names = claims(conversation)

    def new_file(self) -> Path:
        """Create and claim an empty output file, or raise `OSError`."""
        path = outputs_folder() / f"output-{os.urandom(8).hex()}.txt"
        index.make_private(data_folder() / "outputs")
        claim(self._conversation, [path.name])
        path.touch(0o600)
        self._names.add(path.name)
        return path

    def owns(self, path: Path) -> bool:
        return path.name in self._names and path.parent == outputs_folder()
