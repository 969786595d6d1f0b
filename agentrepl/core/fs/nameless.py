"""Opens a file that has no name, to pass data to a child process where a pipe could fill up."""

import os
import tempfile
from typing import IO


def nameless_file(data: bytes = b"") -> IO[bytes]:
    """Return an open file that holds `data`, at its start. It is in memory if that is possible."""
    if hasattr(os, "memfd_create"):  # not on macOS, nor in conda's builds for Linux
        file: IO[bytes] = os.fdopen(os.memfd_create("agentrepl"), "r+b")
    else:
        file = tempfile.TemporaryFile()  # noqa: SIM115 (the caller closes it)
    file.write(data)
    file.seek(0)
    return file
