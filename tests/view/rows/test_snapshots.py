import pytest

from agentrepl.view.formatters.view import Fold
from agentrepl.view.text.fragments import plain
from agentrepl.view.text.glyphs import ASCII
from tests.support.sample_calls import SAMPLES
from tests.support.snapshots import assert_snapshot
from tests.view.rows.drawn_calls import DrawnCalls

FAMILIES = {
    "reading": ("read",),
    "editing": ("write", "edit", "multi_edit", "apply_patch"),
    "shell": ("bash",),
    "searching": ("grep", "glob", "list_dir"),
    "todos": ("todos",),
    "web": ("web",),
    "execution": ("code_execution",),
    "tasks": ("task", "ask_user", "skill"),
    "default": ("mcp", "default", "unexpected", "orphan"),
    "merge": ("merge",),
    "other_agents": ("agent_call", "turn_changes"),
}
MIXED = [
    SAMPLES[name]
    for name in (
        *("glob", "read_range", "grep", "read_failed", "edit", "bash_failed", "bash_blocked"),
        *("mcp", "bash_running", "bash_confirming", "read_streaming"),
    )
]


def drawn(drawn_calls, fold, width):
    return [plain(line) for line in drawn_calls.lines(fold, width)]


def test_every_sample_is_in_a_family():
    prefixes = tuple(prefix for family in FAMILIES.values() for prefix in family)
    assert [name for name in SAMPLES if not name.startswith(prefixes)] == []


@pytest.mark.parametrize("family", FAMILIES)
def test_each_call_at_each_fold(family):
    lines = []
    for name, call in SAMPLES.items():
        if name.startswith(FAMILIES[family]):
            alike = {}
            for fold in Fold:
                alike.setdefault(tuple(drawn(DrawnCalls(call), fold, 80)), []).append(fold)
            for page, folds in alike.items():
                lines += [f"# {name}: {', '.join(folds)}", *page]
            lines.append("")
    assert_snapshot(f"calls/{family}", lines)


def test_each_call_in_forty_columns():
    lines = [line for call in SAMPLES.values() for line in drawn(DrawnCalls(call), Fold.LINE, 39)]
    assert_snapshot("calls/narrow", lines)


@pytest.mark.parametrize(
    ("name", "options"),
    [("stack", {}), ("timestamps", {"timestamps": True}), ("ascii", {"glyphs": ASCII})],
)
def test_a_stack_and_single_rows(name, options, in_utc):
    lines = []
    for width in (119, 79, 39):  # the scrollbar has a screen's last column
        lines += [f"# {width} columns", *drawn(DrawnCalls(*MIXED, **options), Fold.LINE, width), ""]
        if options and width < 100:
            singles = DrawnCalls(
                SAMPLES["multi_edit"], SAMPLES["bash"], SAMPLES["todos"], **options
            )
            lines += [*drawn(singles, Fold.PREVIEW, width), ""]
    assert_snapshot(f"calls/{name}", lines)
