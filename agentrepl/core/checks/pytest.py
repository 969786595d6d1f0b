"""Parses pytest's output: the tracebacks, the short summary and the closing tally."""

from collections import Counter, defaultdict, deque

from attrs import Factory, define

from agentrepl.core.calls import Check, CheckFailure
from agentrepl.core.checks.parser import NUMBER, Lines, Parser, counts, is_library, line_pattern

_COUNT = rf"{NUMBER} (?:subtests )?[a-z]+"
_OUTCOMES = {"passed", "failed", "error", "errors", "skipped", "xfailed", "xpassed"}
_LINE = line_pattern(
    rf"(?:=+ )?(?P<tally>{_COUNT}(?:, {_COUNT})*) in \d+\.\d\d(?:s| seconds)"
    r"(?: \([\d:]+\))?(?: =+)?",
    r"_+ (?:ERROR (?:at \w+ of|collecting) )?(?P<title>[^_ \n].*|_\w.*) _+",
    r"(?:FAILED|ERROR) (?P<file>[^\s:]+\.\w+)(?:::(?P<test>[^\s\[]+(?:\[.*?\])?))?"
    r"(?: - (?P<why>.*))?",
    rf"(?P<path>[^\s:]+\.py):(?P<line>{NUMBER}):(?: in \S+| \w*)?",
    r"E {3,}(?P<error>\S.*)",
    r"(?P<end>-+ Captured .* -+|=+ .* =+)",
)


@define
class _Traceback:
    frames: list[tuple[str, int]] = Factory(list)
    error: str = ""

    def failure(self, name: str, file: str = "", why: str = "") -> CheckFailure:
        """Place the failure at the last frame in the test's file, or else at the first frame."""
        own = [frame for frame in self.frames if frame[0].endswith(file)] if file else []
        path, line = own[-1] if own else (file, None) if file else (*self.frames, ("", None))[0]
        # The short summary cuts its messages to the terminal's width.
        message = (self.error or why) if not why or why.endswith("...") else why
        return CheckFailure(path, line, name, message)


def parse(lines: Lines) -> Check | None:
    tally = Counter[str]()
    failures: list[CheckFailure] = []
    listed: list[CheckFailure] = []
    tracebacks: defaultdict[str, deque[_Traceback]] = defaultdict(deque)
    current = _Traceback()
    for found in lines.matching(_LINE):
        if found["title"]:
            tracebacks[found["title"]].append(current := _Traceback())
        elif found["path"] and not is_library(found["path"]):
            current.frames.append((found["path"], int(found["line"])))
        elif found["error"]:
            current.error = current.error or found["error"]
        elif found["end"]:
            current = _Traceback()
        elif found["file"]:
            name = (found["test"] or "").replace("::", ".")
            waiting = tracebacks.get(name or found["file"])
            traceback = waiting.popleft() if waiting else _Traceback()
            listed.append(traceback.failure(name, found["file"], found["why"] or ""))
        elif found["tally"] and _OUTCOMES & (ran := counts(found["tally"])).keys():
            tally += ran
            if ran["failed"] or ran["error"] or ran["errors"]:
                failures += listed or [
                    each.failure(name) for name, named in tracebacks.items() for each in named
                ]
            listed = []
            tracebacks.clear()
    if not tally:
        return None
    return Check(
        "pytest",
        passed=tally["passed"] + tally["xpassed"],
        failed=tally["failed"] + tally["error"] + tally["errors"],
        skipped=tally["skipped"] + tally["xfailed"],
        failures=tuple(failures),
    )


PARSER = Parser(
    parse,
    (" passed", " failed", " error", " skipped", " xfailed", " xpassed"),
    r"[^\s:]+::.* PASSED(?: +\[ *\d+%\])? *|(?:\[gw\d+\] \[ *\d+%\] )?PASSED [^\s:]+::.*"
    r"|(?:\S+\.py )?\.+ +\[ *\d+%\]",
)
