"""What the two lines around the prompt say."""

import time

import pytest

from agentrepl.core.events import PromptSent, RetryScheduled, TextDelta, Usage
from agentrepl.ui.screen.footer.status import describe, draw_status, figures
from agentrepl.view.text.cells import line_width
from agentrepl.view.text.fragments import plain
from agentrepl.view.text.sheet import Look
from agentrepl.view.transcript.activity import Activity
from tests.support.screen import on_screen
from tests.support.stories import said

GLYPHS = Look().glyphs


def charged(cost, tokens=24_000):
    usage = Usage(input_tokens=100, cache_read_tokens=tokens - 200, output_tokens=100)
    return said("Hello.", usage=usage, cost_usd=cost, context_window=200_000)


def test_a_retry_counts_down_until_the_answer_begins():
    activity = Activity()
    activity.apply(PromptSent("hello", time=100))
    activity.apply(RetryScheduled("Overloaded", 2, 8, 3.0, time=100))
    assert [plain(describe(activity, now, GLYPHS))[2:] for now in (100, 102.5, 103)] == [
        f"{when} (2/8) · Overloaded" for when in ("Retrying in 3s", "Retrying in 1s", "Retrying")
    ]
    activity.apply(TextDelta("msg_1", 0, "Hi"))
    assert plain(describe(activity, 104, GLYPHS))[2:] == "Writing 4s"


async def test_the_countdown_moves_on_screen_with_no_key_or_event():
    retry = RetryScheduled("Overloaded", 2, 8, 500.0, time=time.time())
    async with on_screen(PromptSent("hello"), retry) as user:
        first = user.lines[user.y_of("Retrying in")][4:]
        await user.see_no(first)
        assert "Retrying in 4" in user.text


@pytest.mark.parametrize(
    ("costs", "shown"),
    [
        ([0.03, 0.01], "12% · $0.04"),
        ([0.001], "12% · <$0.01"),
        ([0.5, None], "12% · $0.50+"),
        ([None], "12%"),
    ],
)
async def test_the_cost_adds_up_and_never_claims_a_price_that_is_unknown(costs, shown):
    async with on_screen(*map(charged, costs), size=(120, 24)) as user:
        assert user.lines[-1].endswith(f"scripted · ask · 24.0k tokens · {shown}")


def test_a_narrow_status_line_fits_and_gives_up_the_bypass_warning_last():
    activity = Activity()
    activity.apply(charged(1.5))
    ranked = figures("claude-opus-5-6", "bypass", activity)
    hints = [("Ctrl-C", "interrupt"), ("j/k", "move"), ("Enter", "open")]
    for cells in range(1, 130):
        line = draw_status("BROWSE", hints, None, ranked, cells, GLYPHS)
        assert line_width(line) <= cells
        assert cells < 40 or ("bypass" in plain(line) and "Ctrl-C interrupt" in plain(line))


def test_the_way_out_is_hinted_before_the_model_and_the_tokens():
    ranked = [(3, ("", "a-long-model-name")), (0, ("", "bypass")), (5, ("", "270k tokens"))]
    hints = [("Ctrl-C", "interrupt"), ("q", "close")]
    text = plain(draw_status("PANE", hints, None, ranked, 72, GLYPHS))
    assert "q close" in text
    assert "bypass" in text
