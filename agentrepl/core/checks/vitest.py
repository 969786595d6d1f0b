"""Parses vitest's output: a block for each failure, and the tallies of files and tests."""

from collections import Counter

from attrs import evolve

from agentrepl.core.calls import Check, CheckFailure
from agentrepl.core.checks.parser import NUMBER, Lines, Parser, counts, is_library, line_pattern

_TALLY = rf"{NUMBER} [a-z ]+(?:\| {NUMBER} [a-z ]+)*\(\d+\)"
_LINE = line_pattern(
    rf" +Tests  (?P<tally>{_TALLY}|no tests)",
    rf" +Test Files  (?P<files>{_TALLY})",
    rf" +Errors  (?P<unhandled>{NUMBER}) errors?",
    r" FAIL +(?:\|?[^\s|]+\|? +)??(?P<file>\S+)(?: > (?P<test>.+)| \[ .* \])",
    rf" ❯ (?:\S+ )?(?P<path>\S+):(?P<line>{NUMBER}):\d+",
    r"(?P<message>\w.*)",
)


def parse(lines: Lines) -> Check | None:
    tally = Counter[str]()
    failures: list[CheckFailure] = []
    failed_files = unhandled = 0
    explained = placed = 0  # tests that failed alike are listed together, above one error
    for found in lines.matching(_LINE):
        if found["tally"]:
            tally.update(counts(found["tally"]))
        elif found["files"]:
            failed_files += counts(found["files"])["failed"]
        elif found["unhandled"]:
            unhandled += int(found["unhandled"])
        elif found["file"]:
            placed = explained
            failures.append(CheckFailure(found["file"], name=found["test"] or ""))
        elif found["message"]:
            failures[explained:] = [
                evolve(each, message=found["message"]) for each in failures[explained:]
            ]
            explained = len(failures)
        elif not is_library(found["path"]):
            path, line = found["path"], int(found["line"])
            failures[placed:] = [evolve(each, path=path, line=line) for each in failures[placed:]]
            placed = explained = len(failures)
    if not tally and not failed_files:
        return None
    broken = sum(not each.name for each in failures)
    failed = max(tally["failed"] + broken, failed_files) + unhandled
    return Check(
        "vitest",
        passed=tally["passed"],
        failed=failed,
        skipped=tally["skipped"] + tally["todo"],
        failures=tuple(failures) if failed else (),
    )


PARSER = Parser(parse, ("  Tests  ",), r" +✓ .*")
