"""Any output gives checks that can be stored, or none."""

from pathlib import Path

from agentrepl.core.calls import Facts, Result, Status
from agentrepl.core.checks.registry import MAX_FAILURES, parse_checks, without_passing_lines
from agentrepl.core.events import CallFinished
from agentrepl.store.codec import decode, encode
from agentrepl.tools.shell.results import read_checks
from tests.support.fuzzing import seeds, spoiled_text

FOLDER = Path(__file__).parents[1] / "core" / "check_samples"
SAMPLES = [path.read_text() for path in sorted(FOLDER.iterdir())]


@seeds(2)
def test_samples_may_be_damaged_shuffled_and_mixed(random, tmp_path):
    for _ in range(100):
        lines = "".join(random.choices(SAMPLES, k=random.randint(1, 3))).split("\n")
        for _ in range(random.choice((0, 3, 30))):
            lines.insert(random.randrange(len(lines)), random.choice(lines))
        text = spoiled_text("\n".join(lines), random, 20)
        result = Result(Status.FAILED, text, Facts(exit_code=1))
        checks = read_checks(result, "make test", (tmp_path, tmp_path), lambda: None)
        assert len(checks) == len(parse_checks(text))
        for check in checks:
            assert min(check.passed or 0, check.failed, check.skipped) >= 0
            assert len(check.failures) <= MAX_FAILURES
        event = CallFinished("call", Result(Status.FAILED, "", Facts(checks=checks)))
        assert decode(encode(event)).result.facts.checks == checks
        rest, count = without_passing_lines(text)
        assert rest.count("\n") + count == text.count("\n")
