"""Defines how the reviewing subagent words its findings, and reads them back from its report."""

import re
from typing import NamedTuple

from agentrepl.core.regex import lazy_regex

REVIEWER = "review"  # the subagent's name
FINDINGS_FORMAT = """\
Give each finding a line of its own, with the path from the workspace and the line as it is now:
- path/to/file.py:12: What is wrong, when it shows, and how to fix it.
If there are none, say so."""

_MAX_FINDINGS = 100
# Models dress the place up as code or in bold, number the list, or give a range of lines.
_FINDING = lazy_regex(
    r"(?:[-*] +|\d+[.)] +)?[*`]*(?P<path>[^\s:*`][^:*`]{0,300}):(?P<line>\d{1,9})(?:[-\u2013:]\d+)?"
    r"(?:[*`]*:[*`]* |[*`]* [-\u2013\u2014] |[*`]+ )(?P<text>.+)"
)


class ReviewFinding(NamedTuple):
    path: str
    line: int
    text: str


def findings_in(report: str) -> list[ReviewFinding]:
    """Return the findings of a report. An indented line continues the one before it."""
    found: list[tuple[re.Match[str], list[str]]] = []
    lines: list[str] = []
    for line in report.splitlines():
        if match := _FINDING.fullmatch(line.rstrip()):
            found.append((match, lines := [match["text"].strip()]))
        elif line.startswith((" ", "\t")):
            lines.append(line.strip())
        elif line:
            lines = []
    return [
        ReviewFinding(match["path"], int(match["line"]), " ".join(lines))
        for match, lines in found[:_MAX_FINDINGS]
    ]
