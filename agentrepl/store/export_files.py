"""This module writes an export to the file that the user named, and never over a log."""

from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from agentrepl.core.fs.atomic import check_writable, save
from agentrepl.store.importers.reader import BadLog, LogReader


class CannotWrite(Exception):
    """Signals that an export cannot be saved. Its text names the file, cause and next step."""


def check_destination(path: Path) -> bool:
    """Return whether there is a file to replace, or raise `CannotWrite`.

    A conversation's log is never replaced. It is told by its content, so under any name.
    """
    with _explained(path):
        if path.is_dir():
            raise CannotWrite(f"Cannot write {path}: it is a folder. Name a file inside it.")
        if not path.parent.is_dir():
            raise CannotWrite(f"Cannot write {path}: there is no folder {path.parent}. Make it.")
        if path.is_file() and _is_log(path):
            raise CannotWrite(f"{path} is a conversation's log, so it is kept. Name another file.")
        check_writable(path)
        return path.is_file()


def write_file(path: Path, data: bytes) -> None:
    """Save an export, or raise `CannotWrite`. A failure leaves an existing file as it was."""
    is_file = check_destination(path)
    with _explained(path):
        if is_file or not path.exists():
            save(path.resolve(), data, expected=path.read_bytes() if is_file else None)
        else:
            with suppress(BrokenPipeError):
                path.write_bytes(data)  # a pipe or a device, which must not be replaced


def _is_log(path: Path) -> bool:
    with closing(LogReader(path)) as reader, suppress(BadLog):
        while not (reader.agent or reader.is_at_end):
            reader.read()
        if not reader.agent:
            reader.finish()
    return bool(reader.agent)


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, RuntimeError, ValueError) as error:  # also a loop of links, or a NUL
        cause = getattr(error, "strerror", None) or str(error)
        raise CannotWrite(f"Cannot write {path}: {cause.lower()}. Name another file.") from error
