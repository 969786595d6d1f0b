"""This module loads formatters from the user's folder and from installed packages."""

import importlib.util
import logging
import os
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Literal

from attrs import evolve

from agentrepl.core.calls import Call
from agentrepl.view.formatters.view import Fold, Formatter, View

logger = logging.getLogger(__name__)

_GROUP = "agentrepl.formatters"


def formatter(
    *names: str, fold: Literal["line", "preview", "full"] = "preview"
) -> Callable[[Callable[[Call], View]], Formatter]:
    """Mark a function as the formatter of the tools with these names, which may be globs."""
    if not names or not all(isinstance(name, str) for name in names):
        raise TypeError('@formatter needs the name of a tool, as in @formatter("deploy")')
    return partial(Formatter, names, fold=Fold(fold))


def load_plugins(folder: Path) -> tuple[list[Formatter], list[str]]:
    """Return the formatters, the folder's first, and a notice for each plugin that is unusable."""
    formatters: list[Formatter] = []
    notices: list[str] = []
    for source, load in (*_files(folder), *_entry_points()):
        try:
            loaded = load()
        except (Exception, SystemExit) as error:
            logger.exception("the plugin %s failed to load", source)
            notices.append(f"Skipped the formatter plugin {source}{_cause(source, error)}")
            continue
        members = vars(loaded).values() if isinstance(loaded, ModuleType) else [loaded]
        found = [member for member in members if isinstance(member, Formatter)]
        formatters += [evolve(each, source=os.path.basename(source)) for each in found]
        if not found:
            notices.append(f"The formatter plugin {source} has no function marked @formatter.")
    return formatters, notices


def _files(folder: Path) -> Iterator[tuple[str, Callable[[], object]]]:
    for path in sorted(folder.glob("[!._]*.py")):
        yield str(path), partial(_run_file, path)


def _run_file(path: Path) -> ModuleType:
    spec = importlib.util.spec_from_file_location(f"agentrepl_formatter_{path.stem}", path)
    assert spec and spec.loader
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _entry_points() -> Iterator[tuple[str, Callable[[], object]]]:
    """Yield the name and loader of each installed plugin.

    Importing importlib.metadata takes 20 ms, so it waits until a package names our group.
    """
    for folder in dict.fromkeys(filter(_names_group, _metadata_folders())):
        from importlib.metadata import Distribution

        with suppress(TypeError, ValueError):  # its list of entry points is malformed
            for point in Distribution.at(folder).entry_points.select(group=_GROUP):
                yield point.value, point.load


def _metadata_folders() -> Iterator[str]:
    for entry in filter(None, sys.path):
        with suppress(OSError):
            names = (n for n in os.listdir(entry) if n.endswith((".dist-info", ".egg-info")))
            yield from (os.path.join(entry, name) for name in sorted(names))


def _names_group(folder: str) -> bool:
    with suppress(OSError), open(os.path.join(folder, "entry_points.txt"), "rb") as file:
        return _GROUP.encode() in file.read()
    return False


def _cause(source: str, error: BaseException) -> str:
    frames = traceback.extract_tb(error.__traceback__)
    lines = [f", line {frame.lineno}" for frame in frames if frame.filename == source]
    return f"{''.join(lines[-1:])}: {type(error).__name__}: {error}"
