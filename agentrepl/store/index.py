"""This module finds conversations: a folder each, with a metadata file that lists are made from."""

import json
import os
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path

from attrs import asdict, evolve

from agentrepl.core.events import (
    AgentAttached,
    ConversationStarted,
    Event,
    ModeChanged,
    ModelChanged,
    PromptSent,
    Renamed,
    UserRan,
)
from agentrepl.core.frozen import frozen
from agentrepl.core.fs import atomic
from agentrepl.core.fs.folders import data_folder
from agentrepl.core.fs.worktrees import main_folder, worktrees_folder
from agentrepl.store import lines

OURS = "agentrepl"

LOG = "log.jsonl"
FORK = " (fork)"  # ends a fork's title
_METADATA_FILE = "about.json"
_TITLE_CHARS = 200
_NO_TASKS = "!", "/trust-hook", "/agent-mode"  # such a title gives way to the next prompt


@frozen(kw_only=True)
class LogListing:
    """Describes one conversation in a list, whichever agent's it is."""

    agent: str  # whose log it is: `OURS`, "Claude Code", "Codex", "Gemini CLI" or "pi"
    id: str
    path: Path
    title: str  # its name, or else its first prompt
    folder: str  # where it worked; empty if the log does not say
    modified: float
    size_bytes: int
    branch: str = ""  # what tells it from others with the same title, such as its forks

    @property
    def stem(self) -> str:
        """Return the title without what `branch` says of it."""
        return self.title.removesuffix(FORK) if self.branch else self.title

    def label(self, characters: int) -> str:
        """Return a name for a list. The title gives up as much as half of the room to `branch`."""
        room = (
            max(characters // 2, characters - len(self.branch) - 1) if self.branch else characters
        )
        stem = self.stem if len(self.stem) <= room else f"{self.stem[: max(0, room - 3)]}..."
        return f"{stem} {self.branch}"[:characters].rstrip()


@frozen(kw_only=True)
class Metadata:
    """Holds what is kept beside a log, in `about.json`.

    Without that file, `folder`, `title` and `mode` are worked out from the log.
    """

    folder: str = ""
    title: str = ""
    model: str = ""  # as it was asked for, which is not always what a server calls it
    mode: str = ""
    queued: tuple[str, ...] = ()  # prompts that wait, and so are not in the log yet
    last_prompt: str = ""  # unless it is the one that gave the title
    agent: str = ""  # the other agent that answers, if ours does not

    def after(self, event: Event) -> "Metadata":
        """Return the metadata as it is after an event."""
        match event:
            case PromptSent(parent_id=None) if not self.title or self.title.startswith(_NO_TASKS):
                return evolve(self, title=_title(event.text))
            case PromptSent(parent_id=None):
                return evolve(self, last_prompt=_title(event.text))
            case UserRan() if not self.title:
                return evolve(self, title=_title(f"!{event.command}"))
            case Renamed():
                return evolve(self, title=_title(event.title))
            case ModeChanged():
                return evolve(self, mode=event.mode)
            case ModelChanged():
                return evolve(self, model=event.model)
            case AgentAttached():
                return evolve(self, agent=event.agent)
            case ConversationStarted(parent_id=None):
                return evolve(self, folder=folder_name(event.workspace))
        return self


def conversations_folder() -> Path:
    return data_folder() / "conversations"


def folder_name(folder: Path | str) -> str:
    """Return a path as JSON can hold it. Names that differ in a non-UTF-8 byte stay apart."""
    return os.fsencode(folder).decode(errors="backslashreplace")


def make_private(folder: Path) -> None:
    """Create a folder, and its parents within our data folder, for this user alone."""
    ours = data_folder()
    ours.parent.mkdir(parents=True, exist_ok=True)
    for each in (*reversed(folder.parents), folder):
        if each.is_relative_to(ours):
            each.mkdir(mode=0o700, exist_ok=True)


def private(path: str, flags: int) -> int:
    """Open a file, creating it for this user alone. This is an `opener` for `open`."""
    return os.open(path, flags, 0o600)


def write_metadata(folder: Path, metadata: Metadata) -> None:
    line = lines.as_line({"version": lines.VERSION, **asdict(metadata)})
    atomic.write(folder / _METADATA_FILE, [line], temporary_name=f"{_METADATA_FILE}.new")


def check_metadata(folder: Path) -> None:
    """Raise `NewerFormat` if a later version wrote the conversation's metadata."""
    with suppress(OSError, ValueError, RecursionError):
        lines.check_version(json.loads((folder / _METADATA_FILE).read_bytes()))


def read_metadata(folder: Path | str) -> Metadata:
    """Read a conversation's metadata, or work it out from the log.

    Any version is read, so that a later one is still listed, and is refused when it is opened.
    """
    with suppress(OSError, ValueError, LookupError, TypeError, RecursionError):
        with open(f"{folder}/{_METADATA_FILE}", "rb", buffering=0) as file:
            record = json.loads(file.read())
        texts = {name: str(record[name]) for name in ("folder", "title", "model", "mode")}
        texts |= {name: str(record.get(name, "")) for name in ("last_prompt", "agent")}
        return Metadata(**texts, queued=tuple(map(str, record["queued"])))
    metadata = Metadata()
    with suppress(OSError, lines.NewerFormat), open(f"{folder}/{LOG}", "rb") as log:
        for event in lines.read(log).events:
            metadata = metadata.after(event)
    return metadata


def folders() -> list[str]:
    """Return every conversation's folder.

    They are text, because with thousands of them `Path` would take most of a listing's time.
    """
    with suppress(OSError), os.scandir(conversations_folder()) as entries:
        return [entry.path for entry in entries]
    return []


def listings(
    workspace: Path | None = None, *, prefix: str = "", most: int = 0, with_worktrees: bool = False
) -> list[LogListing]:
    """List conversations, newest first: of one workspace or of all, with `prefix` to their id.

    `with_worktrees` takes a checkout and its worktrees for one workspace.
    """
    logs = []
    for folder in folders():
        if os.path.basename(folder).startswith(prefix):
            with suppress(OSError):
                logs.append((os.stat(f"{folder}/{LOG}"), folder))
    wanted, found = folder_name(workspace) if workspace else None, list[LogListing]()
    place_of = _main_folders() if with_worktrees else str
    last_prompts: list[str] = []
    for status, folder in sorted(logs, key=lambda each: -each[0].st_mtime_ns):
        metadata = read_metadata(folder)
        if status.st_size and (wanted is None or place_of(wanted) == place_of(metadata.folder)):
            last_prompts.append(metadata.last_prompt)
            found.append(
                LogListing(
                    agent=OURS,
                    id=os.path.basename(folder),
                    path=Path(folder, LOG),
                    title=metadata.title,
                    folder=metadata.folder,
                    modified=status.st_mtime,
                    size_bytes=status.st_size,
                )
            )
            if len(found) == most:
                break
    return _told_apart(found, last_prompts)


def _told_apart(found: list[LogListing], last_prompts: list[str]) -> list[LogListing]:
    """Give those of a folder that share a title their last prompts and, if need be, their ids."""
    families = Counter((each.folder, each.title.removesuffix(FORK)) for each in found)
    pairs = list(zip(found, last_prompts, strict=True))
    twins = Counter((each.folder, each.title, last) for each, last in pairs)

    def with_branch(listing: LogListing, last: str) -> LogListing:
        stem = listing.title.removesuffix(FORK)
        if families[listing.folder, stem] == 1:
            return listing
        words = [
            listing.title[len(stem) + 1 :],
            f"[{listing.id[:6]}]" * (twins[listing.folder, listing.title, last] > 1),
            f"> {last}" * (last not in ("", stem)),
        ]
        return evolve(listing, branch=" ".join(filter(None, words)))

    return [with_branch(*pair) for pair in pairs]


def _title(text: str) -> str:
    return " ".join(text.lstrip()[: 4 * _TITLE_CHARS].split())[:_TITLE_CHARS]


def own_first(folder: Path) -> list[LogListing]:
    """Return every conversation, newest first, after those of `folder` and of its worktrees."""
    place_of = _main_folders()
    here = place_of(folder_name(folder))
    return sorted(listings(), key=lambda each: place_of(each.folder) != here)


def _main_folders() -> Callable[[str], str]:
    """Return what maps a folder's name to that of its counterpart in the main checkout."""
    start = folder_name(worktrees_folder())
    return cache(
        lambda name: folder_name(main_folder(Path(name))) if name.startswith(start) else name
    )
