"""Quotes parts of a file with their line numbers, so that the model need not read it to go on.

That is the block nearest to text that was not found, the lines around a change or several
matches, and an outline.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from difflib import SequenceMatcher
from heapq import nlargest

from agentrepl.core.calls import Hunk
from agentrepl.core.humanize import plural
from agentrepl.core.regex import lazy_regex
from agentrepl.core.text import valid_text

MAX_LINE_CHARS = 2000
_MAX_LINES = 40
_MAX_CHARS = 6000
_MAX_MATCHES = 5
_MAX_COMPARED_LINES = 300
_MAX_OUTLINE_ENTRIES = 80
_MAX_REPEATS = 50  # a line that occurs more often says nothing about where a block is
_LEAST_LIKENESS = 0.6
_WORD = lazy_regex(r"\w+")
_HEADING = lazy_regex(r"#{1,6} .{1,100}")
_DEFINITION = lazy_regex(
    r"[ \t]{0,16}(?:(?:export|default|public|private|protected|internal|static|abstract|final|"
    r"async|unsafe|pub(?:\(\w+\))?) ){0,4}"
    r"(?:(?:def|class|function\*?|func|fun|fn|struct|enum|interface|trait|impl|module|namespace)"
    r"(?:<[^>]{0,40}>)?(?: \([^)]{0,60}\))? [\w$.]{1,80}(?: for \w{1,80})?(?=\s*(?:[(<\[{:;]|$)"
    r"| (?:extends|implements|where)\b))"
    r"|(?:export )?(?:type \w{1,80}(?= struct| interface| =|<)"
    r"|const \w{1,80}(?= = (?:async )?(?:\(|function)))"
    r"|(?:[A-Za-z_][\w:]{0,60}[ *&]{1,3}){1,5}[\w:~]{1,80}(?=\([^;]*$)"  # a function in C
    r"|[ \t]{1,8}(?:public|private|protected) (?:[\w<>\[\],]{1,60} ){0,4}\w{1,80}(?=\()"
    r"|\[{1,2}[\w.-]{1,80}\]{1,2}$"  # a section of settings
)


def numbered(lines: Sequence[str], wanted: Iterable[int]) -> str:
    """Show the lines at some rising indexes as `read` does, as many as fit."""
    rows: list[str] = []
    chars, previous = 0, None
    for at in wanted:
        if not 0 <= at < len(lines):
            continue
        if len(rows) >= _MAX_LINES or chars >= _MAX_CHARS:
            return "\n".join([*rows, "…"])
        line = lines[at].removesuffix("\r")
        rows += ["…"] * (previous is not None and at > previous + 1)
        rows.append(f"{at + 1}\t{valid_text(line[:MAX_LINE_CHARS])}")
        rows[-1] += "… [clipped]" * (len(line) > MAX_LINE_CHARS)
        chars, previous = chars + len(rows[-1]), at
    return "\n".join(rows)


def around_changes(text: str, hunks: Iterable[Hunk]) -> str:
    """Show the lines of a new text that its hunks cover."""
    wanted = (
        (hunk.new_start or 1) - 1 + at
        for hunk in hunks
        for at in range(sum(line[0] in " +" for line in hunk.lines))
    )
    return numbered(_lines(text), wanted)


def around_matches(text: str, starts: Sequence[int], old: str) -> str:
    """Show the lines before and after the first few places at which `old` starts."""
    height, wanted = old.rstrip("\n").count("\n"), set[int]()
    for start in starts[:_MAX_MATCHES]:
        first = text.count("\n", 0, start)
        wanted.update(range(first - 2, first + 1), range(first + height, first + height + 3))
    return numbered(_lines(text), sorted(wanted))


def describe_miss(text: str, old: str, new: str) -> str:
    """Say why `old` was not found in the text, and show the block that is most like it."""
    if re.match(r" *\d+\t", old):
        return "Leave out the line numbers that read puts before each line."
    lines, wanted = _lines(text), _lines(old.strip("\r\n"))
    done = ""
    if len(new.strip()) > 10 and new not in old and (at := text.find(new)) >= 0:
        line = text.count("\n", 0, at) + 1
        done = f"new_string is at line {line}, so the edit may have been made already. "
    if (start := _nearest(lines, wanted)) is None:
        return f"{done}Nothing in the file is like it. Use grep, or read the file."
    at, difference = _first_difference(lines, wanted, start)
    first = max(start - 1, at - _MAX_LINES // 2)
    block = numbered(lines, range(first, start + len(wanted) + 2))
    return f"{done}{difference} The nearest text is:\n{block}"


def outline(text: str, after_line: int, name: str) -> str:
    """List the definitions or headings below a line. Where they are many, the inner ones go."""
    is_prose = name.lower().endswith((".md", ".mdx", ".markdown"))
    pattern = _HEADING if is_prose else _DEFINITION
    entries, is_fenced = [], False
    for number, line in enumerate(_lines(text), 1):
        is_fenced ^= is_prose and line.startswith(("```", "~~~"))
        if number > after_line and not is_fenced and (found := pattern.match(line[:300])):
            depth = len(line) - len(line.lstrip("#" if is_prose else " \t"))
            entries.append((depth, number, found[0]))
    kept = sorted(sorted(entries)[:_MAX_OUTLINE_ENTRIES], key=lambda entry: entry[1])
    rows = [f"{number}\t{valid_text(words)}" for _, number, words in kept]
    left = len(entries) - len(kept)
    return "\n".join(rows + [f"[And {left:,} more, which grep can find.]"] * bool(left))


def _lines(text: str) -> list[str]:
    return text.replace("\r\n", "\n").removesuffix("\n").split("\n")


def _squeezed(line: str) -> str:
    return "".join(line.split())


def _nearest(lines: Sequence[str], wanted: Sequence[str]) -> int | None:
    """Return the index at which the block most like `wanted` starts, if any is alike."""
    places = defaultdict(list)
    for at, line in enumerate(lines):
        places[_squeezed(line)].append(at)
    votes: Counter[int] = Counter()
    for offset, line in enumerate(map(_squeezed, wanted)):
        if len(places[line]) <= _MAX_REPEATS and _WORD.search(line):
            votes.update({at - offset: len(line) for at in places[line]})
    if votes:
        return votes.most_common(1)[0][0]
    offset = max(range(len(wanted)), key=lambda at: len(wanted[at]))
    longest = wanted[offset].strip()[:300]
    words = set(_WORD.findall(longest))

    def shared_words(at: int) -> int:
        return len(words.intersection(_WORD.findall(lines[at][:MAX_LINE_CHARS])))

    def likeness(at: int) -> float:
        """Return the share of the wanted line that this one has in runs of some length."""
        runs = SequenceMatcher(None, longest, lines[at][:500], autojunk=False).get_matching_blocks()
        return sum(run.size for run in runs if run.size > 2) / max(len(longest), 1)

    best = max(nlargest(10, range(len(lines)), key=shared_words), key=likeness)
    return best - offset if likeness(best) >= _LEAST_LIKENESS else None


def _first_difference(lines: Sequence[str], wanted: Sequence[str], start: int) -> tuple[int, str]:
    """Compare a block with `wanted`, and return the index of the first line that differs, and how.

    The words quote nothing, since a part of a line could be a part of a secret.
    """
    top = max(0, start - 5)
    block = [_squeezed(line) for line in lines[top : start + len(wanted) + 5][:_MAX_COMPARED_LINES]]
    quoted = [_squeezed(line) for line in wanted[:_MAX_COMPARED_LINES]]
    for tag, a, b, c, d in SequenceMatcher(None, quoted, block, autojunk=False).get_opcodes():
        if tag == "insert" and 0 < a < len(wanted):
            return top + c, f"old_string lacks line {top + c + 1} of the file."
        if tag == "delete":
            return top + c, f"Line {a + 1} of old_string is not in the file there."
        if a == 0 and b < len(quoted):  # the block starts with lines from before the text
            c = max(c, d - b)
        elif a == 0 and tag == "replace":
            c = max(0, start - top)
        for at, index in zip(range(a, b), range(top + c, top + d), strict=False):
            line, own = lines[index], wanted[at]
            if not _holds(line, own, is_first=at == 0, is_last=at == len(wanted) - 1):
                how = _how_it_differs(line, own)
                return index, f"Line {index + 1} differs from line {at + 1} of old_string {how}."
    return start, "Check the lines at its start and end."


def _holds(line: str, own: str, *, is_first: bool, is_last: bool) -> bool:
    """Tell whether a line of the text fits. Its first and its last may be parts of the file's."""
    if is_first:
        return own in line if is_last else line.endswith(own)
    return line.startswith(own) if is_last else line == own


def _how_it_differs(line: str, own: str) -> str:
    if line.strip() == own.strip():
        return f"in indentation: {_indentation(line)}, not {_indentation(own)}"
    if _squeezed(own) in _squeezed(line):
        odd = next((each for each in line if each.isspace() and each not in " \t"), "")
        return f"in white space: it has U+{ord(odd):04X}" if odd else "in spaces or tabs"
    if hidden := next((each for each in line if each != "\t" and not each.isprintable()), ""):
        return f"in its text, and has the invisible U+{ord(hidden):04X}"
    return "in its text"


def _indentation(line: str) -> str:
    margin = line[: len(line) - len(line.lstrip())]
    counts = {"tab": margin.count("\t"), "space": len(margin) - margin.count("\t")}
    return " and ".join(plural(count, kind) for kind, count in counts.items() if count) or "none"
