"""Answers the two questions that grep puts to `rg`, in the same formats.

It runs as a process of its own because an expression can backtrack for hours, and nothing stops a
thread that is in one. It imports the standard library alone, to start quickly. It lacks
ripgrep's Unicode classes and some of its file types.
"""

import argparse
import codecs
import contextlib
import io
import json
import re
import sys
from collections import deque
from collections.abc import Iterator
from itertools import islice

Spans = list[tuple[int, int]]

_MAX_SPANS = 50
_CLASSES = {
    "alnum": "0-9A-Za-z",
    "alpha": "A-Za-z",
    "blank": r"\t ",
    "digit": "0-9",
    "lower": "a-z",
    "punct": r"!-/:-@\[-`{-~",
    "space": r"\t-\r ",
    "upper": "A-Z",
    "word": "0-9A-Za-z_",
    "xdigit": "0-9A-Fa-f",
}


def _compile(pattern: str, options: argparse.Namespace) -> re.Pattern[str]:
    pattern = re.sub(r"\[:(\w+):\]", lambda name: _CLASSES.get(name[1], name[0]), pattern)
    flags = re.IGNORECASE * options.ignore_case | re.DOTALL * options.multiline_dotall
    return re.compile(pattern, flags | re.MULTILINE)


def _lines(path: str) -> Iterator[str]:
    with contextlib.suppress(OSError), open(path, "rb") as file:
        is_wide = file.peek(2)[:2] in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
        codec = "utf-16" if is_wide else "utf-8-sig"
        for line in io.TextIOWrapper(file, codec, "replace", newline="\n"):
            yield line[:-1].removesuffix("\r") if line.endswith("\n") else line


def _matched_lines(
    path: str, regex: re.Pattern[str], multiline: bool
) -> Iterator[tuple[str, Spans]]:
    """Yield each line with the parts of it that match."""
    if not multiline:
        for line in _lines(path):
            found = islice(regex.finditer(line), _MAX_SPANS) if regex.search(line) else ()
            yield line, [match.span() for match in found]
        return
    lines = list(_lines(path))
    matches = regex.finditer("".join(line + "\n" for line in lines))
    match, start = next(matches, None), 0
    for line in lines:
        spans, end = [], start + len(line)
        while match and match.start() <= end:
            spans.append((max(match.start() - start, 0), min(match.end(), end) - start))
            if match.end() > end + 1:
                break
            match = next(matches, None)
        yield line, spans[:_MAX_SPANS]
        start = end + 1


def _report(kind: str, path: str, number: int, line: str, spans: Spans) -> None:
    parts = [{"start": len(line[:a].encode()), "end": len(line[:b].encode())} for a, b in spans]
    data = {"path": {"text": path}, "lines": {"text": line + "\n"}, "line_number": number}
    print(json.dumps({"type": kind, "data": {**data, "submatches": parts}}, separators=(",", ":")))


def _report_file(
    path: str, lines: Iterator[tuple[str, Spans]], options: argparse.Namespace
) -> None:
    before: deque[tuple[int, str]] = deque(maxlen=options.before_context)
    found = owed = 0
    for number, (line, spans) in enumerate(lines, 1):
        if found < options.max_count and spans:
            while before:
                _report("context", path, *before.popleft(), [])
            _report("match", path, number, line, spans)
            found, owed = found + 1, options.after_context
        elif owed:
            _report("context", path, number, line, [])
            owed -= 1
        elif found == options.max_count:
            return
        else:
            before.append((number, line))


def main() -> int:
    parser = argparse.ArgumentParser()
    for flag in ("--count", "--json", "--ignore-case", "--multiline", "--multiline-dotall"):
        parser.add_argument(flag, action="store_true")
    for flag in ("--max-count", "--before-context", "--after-context"):
        parser.add_argument(flag, type=int)
    parser.add_argument("pattern")
    parser.add_argument("paths", nargs="+")
    options = parser.parse_args()
    try:
        regex = _compile(options.pattern.removeprefix("="), options)
    except (re.error, OverflowError, RecursionError) as error:
        print(error)
        return 2
    for path in options.paths:
        lines = _matched_lines(path, regex, options.multiline)
        if options.json:
            _report_file(path, lines, options)
        elif count := sum(1 for _, spans in lines if spans):
            sys.stdout.buffer.write(b"%s\0%d\n" % (path.encode(errors="surrogateescape"), count))
    return 0


if __name__ == "__main__":
    sys.exit(main())
