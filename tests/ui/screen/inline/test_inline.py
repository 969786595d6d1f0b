"""The inline layout: what reaches the scrollback, and that it does so once."""

import asyncio
from contextlib import asynccontextmanager

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from prompt_toolkit.formatted_text import to_plain_text

from agentrepl.core import events
from agentrepl.core.blocks import TextBlock, ThinkingBlock
from agentrepl.core.calls import Result
from agentrepl.core.config.settings import Settings, UiSettings
from agentrepl.ui.screen.browsing.viewport import LineWalker, Place
from agentrepl.ui.screen.inline.layout import rewraps
from agentrepl.ui.screen.inline.printer import Printer
from agentrepl.ui.screen.tab import Labels, Tab
from agentrepl.ui.screen.terminal.frame_scheduler import FrameScheduler
from agentrepl.view.rows.appearance import Appearance
from agentrepl.view.text.fragments import plain
from agentrepl.view.text.sheet import Look
from tests.support.history import keep_history
from tests.support.screen import ENTER, ESC, PAGE_UP, on_screen
from tests.support.stories import numbered, one_by_one, ran, read, response, said

INLINE = Appearance(Settings(ui=UiSettings(layout="inline", animate=False)))
ASKED, ENDED = events.PromptSent("go"), events.TurnEnded(events.Outcome.DONE)


@asynccontextmanager
async def inline(*shown, **options):
    async with on_screen(appearance=INLINE, **options) as user:
        user.history = keep_history(user.screen)
        user.all = lambda: "\n".join([*user.history, *user.lines])
        await user.show(*shown)
        yield user


def finish(text):
    return events.ResponseFinished("r", (TextBlock.of(text),))


def delta(text):
    return events.TextDelta("r", 0, text)


def paragraphs(total):
    return "".join(f"Paragraph {number}.\n\n" for number in range(total))


async def test_a_long_stack_shows_its_tail_and_is_printed_whole_once_it_ends():
    async with inline(ASKED, size=(60, 10)) as user:
        for number in range(40):
            await user.show(*response(read(f"file{number}.py")))
        assert "40 calls" in user.lines[0]
        assert "file39.py" in user.text
        assert "file0.py" not in user.all()
        await user.show(ENDED)
        assert [user.all().count(f"file{number}.py") for number in range(40)] == [1] * 40
        assert user.all().count(" calls") == 1


@pytest.mark.parametrize("text", [paragraphs(40), "```\n" + paragraphs(40)])
async def test_a_streaming_answer_feeds_the_scrollback(text):
    async with inline(ASKED, events.ThinkingDelta("r", 1, "Hm."), size=(60, 10)) as user:
        for start in range(0, len(text), 23):
            await user.show(delta(text[start : start + 23]))
        assert any("Paragraph 30." in line for line in user.history)
        assert [user.all().count(f"Paragraph {number}.") for number in range(40)] == [1] * 40


async def test_a_retry_says_so_when_it_discards_printed_text():
    async with inline(ASKED, delta("Brief")) as user:
        await user.show(events.ResponseDiscarded("r"))
        assert "Brief" not in user.all()
        assert "Discarded" not in user.all()
        await user.show(delta(paragraphs(5)))
        await user.show(events.ResponseDiscarded("r"), said("Afresh."), ENDED)
        text = user.all()
        assert text.index("Paragraph 0.") < text.index("Discarded") < text.index("Afresh.")
        assert "Paragraph 4." not in text


async def test_a_later_change_to_what_is_printed_is_a_new_line():
    call = ran("make", "built\n")
    async with inline(*response(call), events.PromptSent("never mind", seq=7)) as user:
        await user.show(events.CallAmended(call.id, Result.failed("it broke")))
        await user.show(events.PromptWithdrawn(7))
        first, second = (line for line in user.lines if "make" in line)
        assert "✓" in first
        assert second.startswith("  updated: ✗")
        assert "it broke" in second
        assert user.text.count("not sent: never mind") == 1


async def test_undoing_and_redoing_a_printed_row_are_new_lines():
    call = ran("make", "built\n")
    async with inline(*response(call), ENDED) as user:
        for direction in ("undo", "redo"):
            await user.show(events.FilesRestored(direction, (call.id,), ()))
        _, undone, redone = (line for line in user.lines if "make" in line)
        assert undone.startswith("  updated: ✓ $ make  undone")
        assert redone.startswith("  redone: ✓ $ make  exit 0")


async def test_printed_code_has_its_colours():
    async with inline(said("```haskell\nimport Data.List\n```"), size=(60, 20)) as user:
        await user.until(lambda: user.cell("import").fg != "default")


async def test_folds_chosen_in_the_browser_do_not_reach_the_print():
    async with inline(ASKED, *response(read("a.py", "secret\n"))) as user:
        await user.press(ESC, "zR")
        await user.see("secret")
        await user.show(*response(read("b.py", "secret\n")), ENDED)
        await user.press("i")
        printed = "".join(user.written).rpartition("\x1b[?1049l")[2]
        assert printed.count("a.py") == printed.count("b.py") == 1
        assert "secret" not in printed


@pytest.mark.parametrize(
    ("keys", "back"), [([ESC], "i"), (["/help", ENTER], ESC), ([PAGE_UP], "i")]
)
async def test_the_alternate_screen_and_the_mouse_are_taken_for_reading_alone(keys, back):
    def modes():
        return {mode for mode in (1049, 1000) if mode << 5 in user.screen.mode}

    async with inline(said(paragraphs(30))) as user:
        assert modes() == set()
        await user.press(*keys)
        assert modes() == {1049, 1000}
        await user.press(back)
        await user.frame()
        assert modes() == set()


async def test_each_frame_is_one_synchronized_write():
    async with inline(ASKED) as user:
        user.written.clear()
        await user.show(said(paragraphs(30)), ENDED)
        (frame,) = (data for data in user.written if "Paragraph" in data)
        assert frame.startswith("\x1b[?2026h")
        assert frame.endswith("\x1b[?2026l")


async def test_a_backlog_is_printed_in_order_and_leaves_nothing_for_quitting():
    calls = [read(f"file{number}.py") for number in range(700)]
    async with inline(*one_by_one(calls)) as user:
        await user.until(lambda: any("file650.py" in line for line in user.history))
        names = [word for word in user.all().split() if word.endswith(".py")]
        assert names == [f"file{number}.py" for number in range(700)]
        assert not to_plain_text(user.window.scrollback(80)).strip()


def lone_tab():
    labels, scheduler = Labels(model="", mode="", folder=""), FrameScheduler()
    return Tab(labels, INLINE, Look(INLINE.glyphs), scheduler, {})


async def test_a_change_of_width_neither_repeats_nor_drops_streamed_words():
    text = f"{numbered('w', 400).replace(chr(10), ' ')}\n\n{paragraphs(6)}"
    tab = lone_tab()
    printer = Printer(tab, FrameScheduler(), INLINE)
    tab.transcript.apply(delta(text))
    lines = printer.take(20)
    assert lines
    tab.transcript.apply(finish(f"\n\n{text}"))
    lines += printer.take(100)
    assert " ".join(map(plain, lines)).split() == text.split()


_BLOCKS = ["Some *words*\nand more*.", "- a\n- b\n\n  c", "```\nx\n\ny\n```", "Title\n===", "> q"]
_BLOCKS += ["|a|b|\n|-|-|\n|1|2|\n|3|4|\n|5|6|\n|a wide one|8|"]
_REPLIES = st.tuples(
    st.booleans(),
    st.lists(st.sampled_from(_BLOCKS), max_size=4).map("\n\n".join),
    st.lists(st.sampled_from([read, ran]), max_size=5),
)


def _streamed(number, thinks, text, makers):
    name, calls, blocks = f"r{number}", [make("a") for make in makers], []
    if thinks:
        yield events.ThinkingDelta(name, 0, "Hm.")
        blocks.append(ThinkingBlock.of("Hm."))
    yield from (events.TextDelta(name, 1, text[at : at + 5]) for at in range(0, len(text), 5))
    blocks.append(TextBlock.of(text))
    for index, call in enumerate(calls, 2):
        yield events.CallDelta(name, index, call.id, call.name, "")
    whole, *results = response(*calls)
    yield events.ResponseFinished(name, (*blocks, *whole.blocks))
    yield from results


@settings(max_examples=80)
@given(st.lists(_REPLIES, min_size=1, max_size=6))
def test_what_is_printed_as_it_goes_is_the_transcript_drawn_at_once(replies):
    async def compare():
        tab = lone_tab()
        printer, printed = Printer(tab, FrameScheduler(), INLINE), []
        story = [event for at, reply in enumerate(replies) for event in _streamed(at, *reply)]
        for event in [ASKED, *story, ENDED]:
            tab.transcript.apply(event)
            tab.activity.apply(event)
            printed += printer.take(50)
            assert len(printer.live(5)) <= 5
        printed += printer.take(50, is_last=True)
        whole = LineWalker(tab.outline, tab.pages, 50).down(Place(tab.outline.first()))
        assert list(map(plain, printed)) == ["", *(plain(each.line) for each in whole)]

    asyncio.run(compare())


def test_terminals_that_cut_their_lines_are_told_from_those_that_rewrap():
    assert rewraps({"TERM": "xterm-256color"})
    assert rewraps({"TERM": "tmux-256color", "XTERM_VERSION": "XTerm(390)"})
    assert not rewraps({"TERM": "xterm-256color", "XTERM_VERSION": "XTerm(390)"})
    assert not rewraps({"TERM": "linux"})
