"""Has bash report how it ended, by a start-up script, so that the command needs no wrapping."""

import codecs
import fcntl
import os
import re
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path

from agentrepl.core.frozen import frozen
from agentrepl.core.fs.nameless import nameless_file

_HIGH_FD = 100  # clear of the numbers that scripts redirect
_MAX_REPORT_BYTES = 2 * 1024 * 1024
_KEPT_COMMANDS = 16
_EXPORT = re.compile(
    rb"""^declare -[a-z]+ (\w+)=(?:"((?:[^"\\]|\\.)*+)"|\$'((?:[^'\\]|\\.)*+)')$""",
    re.MULTILINE | re.DOTALL,
)
# The report is fields with a NUL after each. The DEBUG trap tells which pipeline ran last, and is
# given "$_" so as to leave that as it was. Arrays are used because `set -a` cannot export them.
_TRAPS = """\
__agentrepl_ran=() __agentrepl_count=(0)
__agentrepl_note() {{ __agentrepl_ran[__agentrepl_count[0]++ % {kept}]=$BASH_COMMAND; }}
__agentrepl_report() {{
  builtin declare -px
  builtin printf '\\0%s' "$-" "$(( __agentrepl_count[0] ))" "$#" "$@" "${{__agentrepl_ran[@]}}" ''
  builtin pwd
}}
{{ builtin declare -px; builtin printf '\\0'; }} >&{fd}
trap '{{ __agentrepl_report "${{PIPESTATUS[@]}}" >&{fd} || :; }} 2>/dev/null' EXIT
trap '{{ __agentrepl_note "$_"; }} 2>/dev/null' DEBUG
"""


@frozen
class ShellEnding:
    """Holds what bash said as it exited. The command can forge it, so it is not trusted."""

    folder: Path | None
    exported: Mapping[str, str | None]  # what the command changed; None is unset
    stage_codes: tuple[int, ...]  # of the last pipeline
    last_commands: tuple[str, ...]  # as they were written, oldest first
    stops_at_errors: bool  # `set -e`


class ShellReport:
    """Holds the script that bash starts with, and the file that it reports to.

    `preamble` runs before the command. Its variables thus reach neither a list of processes nor
    the program that sets up a sandbox.
    """

    def __init__(self, preamble: str) -> None:
        self._script, self._report = _high_descriptor(), _high_descriptor()
        self.fds: tuple[int, ...] = self._script, self._report
        theirs = os.environ.get("BASH_ENV")
        lines = [
            f"exec {self._script}<&-",
            f'BASH_ENV={shlex.quote(theirs)}; . "$BASH_ENV"' if theirs else "unset BASH_ENV",
            preamble,
            _TRAPS.format(fd=self._report, kept=_KEPT_COMMANDS),
        ]
        os.pwrite(self._script, os.fsencode("\n".join(lines)), 0)

    def reporting(self, bash_argv: Sequence[str]) -> list[str]:
        """Return what starts bash so that it reports here."""
        return ["/usr/bin/env", f"BASH_ENV=/dev/fd/{self._script}", *bash_argv]

    def take(self) -> ShellEnding | None:
        """Read the report and close it. There is none after `exec`, KILL or another EXIT trap."""
        data = os.pread(self._report, _MAX_REPORT_BYTES, 0) if self.fds else b""
        self.close()
        try:
            return _parse(data)
        except ValueError:
            return None

    def close(self) -> None:
        for fd in self.fds:
            os.close(fd)
        self.fds = ()


def _high_descriptor() -> int:
    with nameless_file() as file:
        return fcntl.fcntl(file, fcntl.F_DUPFD_CLOEXEC, _HIGH_FD)


def _parse(data: bytes) -> ShellEnding:
    at_start, at_end, *others = data.split(b"\0")
    flags, count, stages, *rest, folder = map(os.fsdecode, others)
    codes, ring = rest[: int(stages)], rest[int(stages) :]
    oldest = int(count) % _KEPT_COMMANDS
    before, after = _exports(at_start), _exports(at_end)
    folder = folder.removesuffix("\n")
    return ShellEnding(
        Path(os.path.realpath(folder)) if folder.startswith("/") else None,
        {name: after.get(name) for name in before | after if before.get(name) != after.get(name)},
        tuple(map(int, codes)),
        tuple(ring[oldest:] + ring[:oldest]),
        "e" in flags,
    )


def _exports(listing: bytes) -> dict[str, str]:
    """Read what `declare -px` printed."""

    def value(quoted: bytes, escaped: bytes) -> str:
        if not escaped:
            return os.fsdecode(re.sub(rb'\\([$`"\\])', rb"\1", quoted))
        known = re.sub(rb"\\(.)", lambda m: b"\x1b" if m[1] == b"E" else m[0], escaped)
        return os.fsdecode(codecs.decode(known, "unicode_escape").encode("latin-1"))

    return {name.decode(): value(*forms) for name, *forms in _EXPORT.findall(listing)}
