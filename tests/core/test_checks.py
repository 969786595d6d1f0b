"""The check parsers, on real output of each tool."""

from pathlib import Path

import pytest

from agentrepl.core.checks import registry
from agentrepl.core.checks.registry import parse_checks, without_passing_lines

SAMPLES = Path(__file__).parent / "check_samples"
PYTEST = [
    "tests/test_calc.py:6 test_add assert 4 == 3",
    "tests/test_calc.py:10 TestNet.test_lookup[a - b] OSError: no route",
    "tests/test_calc.py:12 test_db RuntimeError: no database",
]
CARGO = [
    "src/lib.rs:5 tests::adds assertion `left == right` failed",
    "src/lib.rs:6 tests::looks_up no route",
]
GO = [
    "example.com/calc/calc/calc_test.go:4 TestAdd got 4, want 3",
    "example.com/calc/calc/calc_test.go:6 TestLookup/host no route",
]
JEST = ["calc.test.js:3 calc › adds expect(received)", "calc.test.js:6 looks up no route"]
VITEST = [
    "v/calc.spec.mjs:4 calc > adds AssertionError: expected 4 to be 3",
    "v/calc.spec.mjs:7 looks up Error: no route",
]
RUFF = ["calc.py:1 F401 `os`", "calc.py:1 F401 `sys`", "calc.py:7 F821 Undefined name"]
TSC = ["main.ts:1 TS2322 Type 'string'", "main.ts:2 TS2304 Cannot find name 'missing'."]
MYPY = ["calc.py:6 assignment Incompatible", "calc.py:7 name-defined", "calc.py:7 no-untyped-def"]
EXPECTED = {
    "pytest-pass": ("pytest: 3 passed", []),
    "pytest-fail": ("pytest: 3 failed, 3 passed, 1 skipped", PYTEST),
    "pytest-colour": ("pytest: 3 failed, 3 passed, 1 skipped", PYTEST),
    "pytest-collect": ("pytest: 1 failed", ["test_broken.py:1 ModuleNotFoundError"]),
    "unittest-pass": ("unittest: 1 passed", []),
    "unittest-fail": (
        "unittest: 2 failed, 1 passed, 1 skipped",
        [
            "/project/test_unit.py:6 test_add AssertionError: 4 != 3",
            "/project/test_unit.py:9 test_lookup OSError: no route",
        ],
    ),
    "jest-pass": ("jest: 1 passed, 3 skipped", []),
    "jest-fail": ("jest: 3 failed, 1 passed, 1 skipped", [*JEST, "broken.test.js:1 Test suite"]),
    "jest-colour": ("jest: 2 failed, 1 passed, 1 skipped", JEST),
    "vitest-pass": ("vitest: 1 passed, 3 skipped", []),
    "vitest-fail": ("vitest: 3 failed, 1 passed, 1 skipped", [*VITEST, "v/broken.spec.mjs:1 Err"]),
    "vitest-colour": ("vitest: 2 failed, 1 passed, 1 skipped", VITEST),
    "cargo-pass": ("cargo test: 1 passed", []),
    "cargo-fail": ("cargo test: 2 failed, 1 passed, 1 skipped", CARGO),
    "cargo-colour": ("cargo test: 2 failed, 1 passed, 1 skipped", CARGO),
    "cargo-build": ("compiler: 1 error", ["src/lib.rs:9 E0308 mismatched types"]),
    "go-pass": ("go test: passed", []),
    "go-fail": ("go test: 2 failed", GO),
    "go-verbose": ("go test: 2 failed, 2 passed, 1 skipped", GO),
    "go-build": ("go test: 1 failed", ["util/util_test.go:4 undefined: missing"]),
    "tsc-fail": ("tsc: 2 errors", TSC),
    "tsc-colour": ("tsc: 2 errors", TSC),
    "mypy-pass": ("mypy: no errors", []),
    "mypy-fail": ("mypy: 3 errors", MYPY),
    "mypy-colour": ("mypy: 1 error", MYPY[:1]),
    "ruff-pass": ("ruff: no errors", []),
    "ruff-fixed": ("ruff: no errors", []),
    "ruff-fail": ("ruff: 3 errors", RUFF),
    "ruff-concise": ("ruff: 3 errors", RUFF),
    "ruff-colour": ("ruff: 3 errors", RUFF),
    "gcc-fail": ("compiler: 1 error", ["main.c:3 ‘missing’ undeclared"]),
    "gcc-colour": ("compiler: 1 error", ["main.c:3 ‘missing’ undeclared"]),
}


def sample(name):
    return (SAMPLES / f"{name}.txt").read_text()


def tallies(output):
    return [f"{check.tool}: {', '.join(check.tally)}" for check in parse_checks(output)]


def failures(output):
    found = [each for check in parse_checks(output) for each in check.failures]
    return sorted(" ".join(filter(None, (each.place, each.name, each.message))) for each in found)


@pytest.mark.parametrize("name", EXPECTED)
def test_real_output_gives_its_tally_and_failures(name):
    tally, starts = EXPECTED[name]
    assert tallies(sample(name)) == tallies(sample(name).replace("\n", "\r\n")) == [tally]
    for found, start in zip(failures(sample(name)), sorted(starts), strict=True):
        assert found.startswith(start)


@pytest.mark.parametrize("name", EXPECTED)
def test_output_cut_by_tail_never_turns_into_a_pass_or_another_failure(name):
    (whole,) = parse_checks(sample(name))
    lines = sample(name).splitlines(keepends=True)
    for count in range(1, len(lines)):
        for check in parse_checks("".join(lines[-count:])):
            assert (check.tool, bool(check.failed)) == (whole.tool, bool(whole.failed))
            assert check.failed <= whole.failed
            places = {each.place for each in check.failures if each.line}
            assert places <= {each.place for each in whole.failures}


def test_the_short_summary_is_enough_to_name_pytests_failures():
    tail = "".join(sample("pytest-fail").splitlines(keepends=True)[-4:])
    assert tallies(tail) == ["pytest: 3 failed, 3 passed, 1 skipped"]
    assert "tests/test_calc.py test_add assert 4 == 3" in failures(tail)


def test_each_tool_of_a_make_target_is_found():
    output = "".join(map(sample, ("ruff-pass", "mypy-fail", "pytest-pass"))) + "make: *** Error 1"
    assert tallies(output) == ["pytest: 3 passed", "mypy: 3 errors", "ruff: no errors"]


@pytest.mark.parametrize(
    "output",
    [
        "",
        "OK\n",
        "Found 3 errors.\n",
        "3 files in 0.12s\n",
        "src/a.py:3:10: raise Error('error: x')\n",
        "log.txt:7:1 passed in 0.12s\n",
        "+1 failed, 3 passed in 0.03s\n",
        "error: pathspec 'x' did not match\n",
        sample("gcc-warn"),
    ],
)
def test_other_output_is_not_guessed_at(output):
    assert parse_checks(output) == ()


@pytest.mark.parametrize("name", EXPECTED)
def test_leaving_out_passing_lines_loses_no_failure(name):
    assert failures(without_passing_lines(sample(name))[0]) == failures(sample(name))


def test_another_programs_all_clear_is_not_taken_for_ruffs():
    assert parse_checks(sample("ruff-pass"), "uv run ty check") == ()
    assert parse_checks(sample("ruff-pass"), "ruff check && ty check")


def test_output_over_the_limit_keeps_its_tally_and_the_first_failures(monkeypatch):
    monkeypatch.setattr(registry, "MAX_CHARACTERS", 200_000)
    failed = "".join(f"FAILED t.py::test_{n} - no\n" for n in range(300))
    (check,) = parse_checks(f"{failed}{'x' * 300_000}\n300 failed in 1.00s\n")
    assert (check.failed, len(check.failures)) == (300, registry.MAX_FAILURES)


@pytest.mark.parametrize(
    ("command", "is_a_run"),
    [
        ("cat old.txt", False),
        ("cd logs && /bin/tail -n 40 'a; b.txt' 2>&1 | grep -v PASSED  # make's\nls", False),
        ("for f in *.log; do echo $f; sed -n 1,99p $f; done", False),
        ("git --no-pager show HEAD:run.txt", False),
        ("gh run view 7 --log-failed | tail", False),
        ("pytest > out.txt 2>&1; tail -40 out.txt", True),
        ("cat ids | xargs pytest", True),
        ('echo "$(make test)"', True),
        ("git commit -am 'tail end'", True),
        ("./tests.sh", True),
    ],
)
def test_showing_a_saved_run_is_no_check(command, is_a_run):
    assert bool(parse_checks(sample("pytest-fail"), command)) is is_a_run


@pytest.mark.parametrize(
    ("name", "pipe", "lines", "tally"),
    [
        ("go-verbose", "2>&1 | tail -500", slice(None), ["2 failed", "2 passed", "1 skipped"]),
        ("go-fail", "|& tail -n 5", slice(-5, None), ["1+ failed"]),
        ("go-fail", "| grep -E 'FAIL|ok'", slice(None), ["2+ failed"]),
        ("go-pass", "| grep -v 'no test files'", slice(None), ["passed"]),
        ("go-pass", "| head -1", slice(1), None),
        ("go-pass", "-run 'a|head' || tail log", slice(None), ["passed"]),
        ("cargo-pass", "| tail -3", slice(-3, None), ["1+ passed"]),
        ("tsc-fail", "| head -1", slice(1), ["1+ errors"]),
        ("pytest-fail", "| tail -1", slice(-1, None), ["3 failed", "3 passed", "1 skipped"]),
    ],
)
def test_a_count_from_cut_output_says_that_there_may_be_more(name, pipe, lines, tally):
    output = "".join(sample(name).splitlines(keepends=True)[lines])
    found = parse_checks(output, f"make check {pipe}")
    assert [check.tally for check in found] == ([tally] if tally else [])
