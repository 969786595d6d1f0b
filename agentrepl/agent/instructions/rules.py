"""Finds the files in `rules/`: instructions that hold always, or once the model works on a path.

`paths` is matched as Claude Code matches it: like lines of a `.gitignore`, with `{a,b}` expanded.
"""

import re
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

from agentrepl.agent.instructions.sources import SourceFile, SourceReader
from agentrepl.core.config.markdown_files import UnusableFile
from agentrepl.core.frozen import frozen

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec

_MAX_PATTERNS = 1000  # in one file
_MAX_PATTERNS_IN_ALL = 10_000
_MAX_PATTERN_CHARACTERS = 1000
_MAX_STARS = 6  # in a pattern: each multiplies the time that a match can take
_BRACES = re.compile(r"\{([^{}]*)\}")


@frozen
class RuleFile:
    """Holds one file of `rules/`. With no `patterns` it always applies."""

    path: Path
    within: Path | None  # the folder that its imports may not lead out of
    text: str
    root: Path  # where the patterns start
    patterns: tuple[str, ...]

    def covers(self, paths: Iterable[Path]) -> bool:
        """Say whether the patterns match any of these paths. The first use takes a while."""
        root = f"{self.root}/".replace("//", "/")
        inside = (text[len(root) :] for path in paths if (text := str(path)).startswith(root))
        return any(_compiled(self.patterns).match_file(each) for each in inside)


def find_rules(sources: SourceReader) -> list[RuleFile]:
    """Read every rule, the most general first."""
    room = _MAX_PATTERNS_IN_ALL

    def parse(file: SourceFile) -> RuleFile:
        nonlocal room
        root = file.place.parent if file.within else sources.repository
        written = file.front.items("paths", ",") or file.front.items("globs", ",")
        is_always = file.front.text("always-apply").lower() == "true"  # beside Cursor's `globs`
        patterns = () if is_always and "paths" not in file.front.lines else _patterns(written)
        if len(patterns) > room:
            raise UnusableFile(f"the rules have over {_MAX_PATTERNS_IN_ALL:,} `paths` in all")
        room -= len(patterns)
        return RuleFile(file.path, file.within, file.body, root, patterns)

    rules = sources.parse_all(["rules"], parse)
    return sorted(rules, key=lambda rule: len(rule.root.parts) if rule.within else 0)


def _patterns(written: list[str]) -> tuple[str, ...]:
    """Expand the braces, and return no patterns if they match everything."""
    patterns: list[str] = []
    pending = written[::-1]
    while pending:
        pattern = pending.pop()
        is_long = len(pattern) > _MAX_PATTERN_CHARACTERS
        if is_long or len(patterns) + len(pending) >= _MAX_PATTERNS:
            raise UnusableFile("its `paths` are too many or too long")
        if braces := _BRACES.search(pattern):
            before, after = pattern[: braces.start()], pattern[braces.end() :]
            pending += (before + each.strip() + after for each in braces[1].split(",")[::-1])
        elif len(re.findall(r"\*\*?", pattern)) > _MAX_STARS:
            raise UnusableFile(f"one of its `paths` has over {_MAX_STARS} stars")
        else:
            patterns.append(re.sub(r"^\./", "/", pattern).removesuffix("/**"))
    return () if set(patterns) <= {"", "**"} else tuple(patterns)


@lru_cache(maxsize=2048)
def _compiled(patterns: tuple[str, ...]) -> "GitIgnoreSpec":
    from pathspec import GitIgnoreSpec  # which takes 15 ms

    def is_valid(pattern: str) -> bool:
        try:
            GitIgnoreSpec.from_lines([pattern], backend="simple")
        except (ValueError, re.error):
            return False  # it matches nothing, as in git
        return True

    return GitIgnoreSpec.from_lines(filter(is_valid, patterns), backend="simple")
