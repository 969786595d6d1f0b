import pytest
from attrs import evolve

from agentrepl.core.calls import Call, Result, Status
from agentrepl.core.decision import Mode
from agentrepl.core.events import CallFinished, ConversationStarted, PromptSent, TextDelta
from agentrepl.model.scripted import Reply, Use
from agentrepl.view.text.cells import clusters, width
from agentrepl.view.text.fragments import plain
from tests.support.screen import ENTER, ESC, PAGE_DOWN, PAGE_UP, mouse, on_screen
from tests.support.stories import numbered, one_by_one, ran, read, response, said


def commands(total):
    return one_by_one(ran(f"step {number}", "done\n") for number in range(1, total + 1))


async def test_esc_browses_from_the_newest_call_and_enter_unfolds_it():
    async with on_screen(*response(read("a.py", "secret = 7\n")), said("All read.")) as user:
        assert "secret" not in user.text
        await user.press(ESC)
        assert "Read File  a.py" in user.at_cursor
        assert "BROWSE" in user.lines[-1]
        await user.press(ENTER)
        assert "secret = 7" in user.text
        await user.press(ESC)
        assert "secret" not in user.text
        assert "BROWSE" in user.text
        await user.press(ESC, "j")
        assert user.lines[-2] == "❯ j"


async def test_motions_take_counts_and_stop_at_the_ends():
    async with on_screen(PromptSent("go"), *commands(30)) as user:
        await user.press(ESC, "12k")
        assert "step 18 " in user.at_cursor
        await user.press("gg", "k")
        assert user.body[0] == "▌ go"
        await user.press("jj")
        assert "step 2 " in user.at_cursor
        await user.press("99j")
        assert "step 30 " in user.at_cursor


async def test_j_scrolls_through_a_tall_item_before_it_leaves_it():
    async with on_screen(*response(ran("seq", numbered("line", 60))), said("After.")) as user:
        await user.press(ESC, ENTER)
        seen = set(user.body)
        while "After." not in user.at_cursor:
            await user.press("j")
            seen |= set(user.body)
        shown = {line.strip("▌ ") for line in seen}
        assert shown >= {f"line {number}" for number in range(1, 61)}


async def test_an_item_that_grew_in_sight_is_not_counted_as_new():
    async with on_screen(*commands(30), TextDelta("r", 0, "Half")) as user:
        await user.press(ESC, "k", "j")
        await user.show(TextDelta("r", 0, " done"), *response(ran("late", "x\n")))
        assert "Half done" in user.text and "↓ 1 new" in user.text


async def test_the_view_follows_only_at_the_bottom_and_counts_what_is_new():
    async with on_screen(*commands(30)) as user:
        await user.press(PAGE_UP)
        before = user.body
        await user.show(*response(ran("late", "x\n")), TextDelta("r", 0, "Streaming"))
        assert user.body == before
        assert "↓ 2 new" in user.text
        await user.press(PAGE_DOWN, PAGE_DOWN)
        await user.show(TextDelta("r", 0, "\n\n" + numbered("more", 40)))
        assert "more 40" in user.text
        assert "↓" not in user.text


async def test_the_selected_row_stays_put_while_a_row_above_it_grows():
    slow = Call("slow", "bash", {"command": "make"}, Status.RUNNING)
    async with on_screen(*commands(20), *response(slow), *response(read("a.py"))) as user:
        await user.press(ESC)
        y = user.y_of("a.py")
        await user.show(CallFinished("slow", Result.succeeded(numbered("built", 4))))
        assert "built 4" in user.text
        assert user.y_of("a.py") == y


async def test_a_row_stays_under_the_cursor_when_a_stack_forms():
    async with on_screen(*one_by_one(read(f"{name}.py") for name in "abc")) as user:
        await user.press(ESC, "k")
        y = user.y_of("b.py")
        await user.show(*response(read("d.py")))
        assert "4 calls" in user.text or user.y_of("a.py") == 0
        assert "│ ✓ Read File  b.py" in user.at_cursor
        assert user.y_of("b.py") == y


async def test_G_rides_on_the_newest_item():
    async with on_screen(*commands(30)) as user:
        await user.press(ESC, "gg", "G")
        await user.show(*response(ran("newest")))
        assert "newest" in user.at_cursor


async def test_a_glance_at_the_transcript_does_not_stop_the_view_following_afterwards():
    async with on_screen(*commands(30)) as user:
        await user.press(ESC)
        await user.show(said(numbered("word", 50)))
        assert "word 50" not in user.text
        await user.press("i")
        assert "word 50" in user.text


async def test_resizing_keeps_the_same_item_on_top():
    story = [said(f"Paragraph {number}: " + "word " * 40) for number in range(40)]
    async with on_screen(*story, size=(120, 40)) as user:
        await user.press(ESC, "gg", "20j", "k")
        while not user.lines[0].strip().startswith("Paragraph"):
            await user.press("\x05")
        top = user.lines[0].split(":")[0]
        for size in ((40, 10), (5, 2), (120, 40)):
            await user.resize(*size)
        assert user.lines[0].split(":")[0].strip("▌ ") == top.strip("▌ ")


async def test_the_wheel_scrolls_and_a_click_toggles():
    async with on_screen(*response(read("a.py", "secret = 7\n")), *commands(8)) as user:
        assert "a.py" not in user.text
        await user.press(mouse(64, 5, 5), mouse(64, 5, 5))
        y = user.y_of("a.py")
        await user.press(mouse(0, 9, y), mouse(0, 9, y, released=True))
        assert "a.py" in user.at_cursor
        assert "secret = 7" in user.text


async def test_a_result_without_a_call_is_shown():
    call = read("late.py")
    async with on_screen(CallFinished(call.id, evolve(call.result, output="lost text"))) as user:
        assert "Orphan Result" in user.text
        assert "lost text" in user.text
        await user.show(response(call)[0])
        assert "Orphan" not in user.text
        assert "✓ Read File  late.py" in user.text


async def test_help_lists_the_keys_of_where_it_was_opened_and_the_commands():
    async with on_screen(*commands(1), size=(80, 60)) as user:
        await user.press(ESC, "?")
        assert user.lines[0].strip() == "Browsing"
        assert "expand, or fold back" in user.text
        await user.press("q")
        assert "step 1" in user.at_cursor


@pytest.mark.parametrize("text", ["日本語", "e\u0301", "⚠\ufe0f", "👩\u200d👩\u200d👧", "\t"])
@pytest.mark.parametrize("columns", [80, 81])
async def test_rows_keep_their_columns_and_whole_clusters_at_the_edge(text, columns):
    stack = [read(f"{text * count}.py") for count in (1, 2, 3, 90)]
    story = [*response(*stack), *response(ran("cat", f"a{text * 60}z\n"))]
    async with on_screen(*story, size=(columns, 24)) as user:
        await user.press(ESC, ENTER)
        frame = user.tab.viewport.frame(columns - 2, 21)
        lines = [plain(shown.line) for shown in frame if shown]
    assert all(width(line) <= columns - 2 for line in lines)
    members = [line for line in lines if "1 line" in line]
    assert len(members) >= 3
    assert len({width(line[: line.index("1 line")]) for line in members[:3]}) == 1
    if text != "\t":
        output = "\n".join(lines).partition("#5")[2]
        assert "".join(output.split()) == f"a{text * 60}z"
        whole = {cluster for cluster, _ in clusters(text)}
        seen = {cluster for line in lines for cluster, _ in clusters(line)}
        assert {cluster for cluster in seen if set(cluster) & set(text) - {"e"}} == whole


async def test_a_row_leaves_out_a_cd_to_the_workspace_and_spells_what_is_invisible():
    story = [ConversationStarted("/project", "", ()), *response(ran("cd /project && ma\u200bke"))]
    async with on_screen(*story) as user:
        assert "$ ma<U+200B>ke  exit 0" in user.text
        await user.press(ESC, ENTER)
        assert "cd /project && " in user.text


async def test_a_folded_failure_shows_the_line_that_says_why():
    output = "TypeError: x is not a function\n    at main\n\nNode.js v23.4.0\n----\n"
    async with on_screen(*response(ran("node a.js", output, exit_code=1))) as user:
        await user.press(ESC, "zM")
        assert "exit 1 · TypeError: x is not a function" in user.at_cursor


async def test_an_edit_of_a_file_with_crlf_counts_only_the_line_that_it_added(tmp_path):
    (tmp_path / "f").write_bytes(b"a\r\nb\r\nc\r\n")
    edit = Use("edit", {"file_path": "f", "old_string": "a\nb", "new_string": "a\nx\nb"})
    script = [Reply(calls=[Use("read", {"file_path": "f"}), edit]), Reply("Done.")]
    async with on_screen(model=script, folder=tmp_path, mode=Mode.EDITS) as user:
        await user.press("go", ENTER)
        await user.see("Done.")
        assert "Edit File  f  +1 −0" in user.text
