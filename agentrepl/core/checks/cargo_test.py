"""Parses the output of `cargo test`, and adds up the tallies of its test programs."""

from collections import Counter

from attrs import evolve

from agentrepl.core.calls import Check, CheckFailure
from agentrepl.core.checks.parser import NUMBER, Lines, Parser, counts, is_library, line_pattern

_LINE = line_pattern(
    rf"test result: (?:ok|FAILED)\. (?P<tally>{NUMBER} passed; .*)",
    r"test (?P<failed>.+) \.\.\. FAILED",
    r"---- (?P<test>.+) stdout ----",
    rf"thread '(?P<thread>[^'\n]*)'(?: \(\d+\))? panicked at (?P<path>\S+):(?P<line>{NUMBER}):\d+:",
    r"(?P<list>failures:)",
    r"    (?P<listed>[\w:]+)",
    r"(?!test )(?P<message>\S.*)",
)


def parse(lines: Lines) -> Check | None:
    tally = Counter[str]()
    failures: dict[str, CheckFailure] = {}
    name, is_in_list = "", False
    for found in lines.matching(_LINE):
        last = failures.get(name)
        if found["tally"]:
            tally.update(counts(found["tally"]))
            name, is_in_list = "", False
        elif found["list"]:
            name, is_in_list = "", True
        elif found["test"]:
            name, is_in_list = found["test"], False
            failures.setdefault(name, CheckFailure(name=name))
        elif named := found["failed"] or (is_in_list and found["listed"]):
            named = named.removesuffix(" - should panic")
            failures.setdefault(named, CheckFailure(name=named))
        elif found["path"] and last and not is_library(found["path"]):
            failures[name] = CheckFailure(found["path"], int(found["line"]), name)
        elif found["message"] and last and not last.message:
            failures[name] = evolve(last, message=found["message"])
    if not tally:
        return None
    return Check(
        "cargo test",
        passed=tally["passed"],
        failed=tally["failed"],
        skipped=tally["ignored"],
        failures=tuple(failures.values()) if tally["failed"] else (),
    )


PARSER = Parser(parse, ("\ntest result: ",), r"test .+ \.\.\. ok", adds_up=True)
