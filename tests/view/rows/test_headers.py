"""What a row keeps when there is no room for all of it."""

import pytest
from attrs import evolve

from agentrepl.core.calls import Check, Permit
from agentrepl.view.formatters.view import Fold
from agentrepl.view.text.fragments import plain
from tests.support.sample_calls import SAMPLES
from tests.support.stories import ran, read
from tests.view.rows.drawn_calls import DrawnCalls


def words(call, width, is_stacked=False, fold=Fold.LINE, **options):
    drawn_calls = DrawnCalls(call, *[SAMPLES["list_dir"]] * 3 * is_stacked, **options)
    return " ".join(
        " ".join(plain(line).strip(" │") for line in drawn_calls.lines(fold, width)).split()
    )


@pytest.mark.parametrize("is_stacked", [False, True])
@pytest.mark.parametrize("timestamps", [False, True])
def test_a_row_names_its_file_and_a_failure_its_error_at_any_width(is_stacked, timestamps):
    deep = read("/project/services/billing/tests/integration/test_invoice_totals.py")
    for width in range(39, 121):
        for call, wanted in [
            (deep, ["test_invoice_totals.py"]),
            (SAMPLES["read_failed"], ["retry.py", "no such file"]),
            (SAMPLES["bash_blocked"], ["git push", "denied by bash(git push *)"]),
            (SAMPLES["bash_failed"], ["pytest -q", "exit 1", "1 failed, 8 passed"]),
        ]:
            shown = words(call, width, is_stacked, timestamps=timestamps)
            assert all(text in shown for text in wanted), (width, shown)


def test_a_number_is_never_cut():
    call = evolve(SAMPLES["read_range"], started_at=None)
    notes = {words(call, width).partition("client.py")[2].strip() for width in range(30, 80)}
    assert notes == {"", "lines 103-108", "lines 103-108 of 412"}


def test_a_failure_is_not_shortened_to_its_good_news():
    call = ran("npm test", "12 passed, 1 failed\n", exit_code=1)
    assert all("12 passed, 1 failed" in words(call, width) for width in range(39, 80))


def test_the_full_view_has_the_notes_that_the_header_left_out():
    assert "1280x720" not in words(SAMPLES["read_image"], 39)
    assert "1280x720" in words(SAMPLES["read_image"], 39, fold=Fold.FULL)


@pytest.mark.parametrize("width", [30, 79])
def test_the_full_view_gives_an_error_once(width):
    assert words(SAMPLES["read_failed"], width, fold=Fold.FULL).count("no such file") == 1


LONG = "uv run pytest -q tests/unit tests/integration --maxfail 5 && uv run mypy --strict src"


def with_facts(call, **facts):
    return evolve(call, result=evolve(call.result, facts=evolve(call.facts, **facts)))


@pytest.mark.parametrize("is_stacked", [False, True])
def test_a_second_tally_outlasts_the_end_of_the_command_and_the_lesser_counts(is_stacked):
    checks = Check("pytest", passed=146, failed=2, skipped=3), Check("mypy", is_static=True)
    call = with_facts(ran(LONG, exit_code=1), checks=checks)
    for width in range(76, 121):
        shown = words(call, width, is_stacked, Fold.PREVIEW)
        assert all(text in shown for text in ("uv", "pytest: 2 failed", "mypy: no errors")), shown


def test_a_long_command_gives_way_to_the_marks():
    call = evolve(ran(LONG), permit=Permit("bypass mode", True, False, False))
    assert "$ uv run pytest" in words(call, 40) and "! ran unasked" in words(call, 40)
    assert "outside the sandbox" in words(evolve(ran(LONG), is_rerun_outside=True), 40)
    assert "exit 1 · no undo" in words(with_facts(ran(LONG, exit_code=1), uncovered="a" * 40), 40)
