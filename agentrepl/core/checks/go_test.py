"""Parses the output of `go test`, which names the tests that pass only with `-v`."""

from collections import Counter

from attrs import evolve

from agentrepl.core.calls import Check, CheckFailure
from agentrepl.core.checks.parser import NUMBER, Lines, Parser, line_pattern

_LINE = line_pattern(
    r" *--- (?P<outcome>PASS|FAIL|SKIP): (?P<test>\S+) \([\d.]+s\)",
    r"=== (?:RUN|CONT|NAME) +(?P<running>\S+)",
    rf" +(?P<path>[^\s:]+\.go):(?P<line>{NUMBER}): ?(?P<message>.*)",
    r"(?P<verdict>ok  |FAIL)\t(?P<package>\S+)(?:\t(?:[\d.]+s|\(cached\)).*| \[\w+ failed\])",
    r"(?P<overall>FAIL)",
    r"(?P<panic>panic: .*)",
    rf"(?P<source>[^\s:]+\.go):(?P<row>{NUMBER}):\d+: (?P<error>.*)",
)


def parse(lines: Lines) -> Check | None:
    tally = Counter[str]()
    failures: list[CheckFailure] = []
    unbuilt: list[CheckFailure] = []
    outcomes: dict[str, str] = {}  # of the package that is being read, by test
    logged: dict[str, CheckFailure] = {}
    name, has_failed = "", False
    for found in lines.matching(_LINE):
        if found["running"]:
            name = found["running"]
        elif found["test"]:
            name = found["test"]
            outcomes[name] = found["outcome"]
        elif found["path"]:
            logged[name] = CheckFailure(found["path"], int(found["line"]), name, found["message"])
        elif found["overall"]:
            has_failed = True
        elif found["panic"]:
            logged[name] = CheckFailure(name=name, message=found["panic"])
        elif found["source"]:
            unbuilt.append(CheckFailure(found["source"], int(found["row"]), "", found["error"]))
        else:
            package = found["package"]
            parents = {(test.rpartition("/")[0], outcome) for test, outcome in outcomes.items()}
            own = {test: how for test, how in outcomes.items() if (test, how) not in parents}
            tally.update([*own.values(), found["verdict"].strip() + " package"])
            failed = [
                _in_package(logged.get(test, CheckFailure(name=test)), package)
                for test, outcome in own.items()
                if outcome == "FAIL"
            ]
            if found["verdict"] == "FAIL" and not failed:
                failed, unbuilt = unbuilt or [CheckFailure(name=package)], []
            failures += failed
            outcomes, logged, name = {}, {}, ""
    if not tally or (has_failed and not failures):  # the package that failed was cut off
        return None
    return Check(
        "go test",
        passed=tally["PASS"] or None,
        failed=len(failures),
        skipped=tally["SKIP"],
        failures=tuple(failures),
    )


def _in_package(failure: CheckFailure, package: str) -> CheckFailure:
    """Put the import path before a bare file name, since the file's folder is the end of that."""
    is_bare = failure.path and "/" not in failure.path
    return evolve(failure, path=f"{package}/{failure.path}") if is_bare else failure


PARSER = Parser(
    parse,
    ("\nok  \t", "\nFAIL\t"),
    # A RUN line stays where it says whose messages follow it.
    r"=== RUN +\S+(?=\n(?:=== |--- PASS))|=== PAUSE \S+| *--- PASS: \S+ \([\d.]+s\)",
    adds_up=True,
)
