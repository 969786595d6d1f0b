from agentrepl.core.calls import Call, Facts, Result
from agentrepl.core.events import PromptSent
from tests.support.screen import ENTER, ESC, TAB, on_screen
from tests.support.stories import (
    edited,
    finished,
    numbered,
    one_by_one,
    ran,
    read,
    response,
    said,
)


def a_morning():
    return [
        PromptSent("first job"),
        *one_by_one(read(f"src/m{number}.py") for number in range(30)),
        *response(ran("pytest", "1 failed\n", exit_code=1)),
        said("The Needle is in the parser."),
        *response(edited("src/parser.py", "x = 1", "x = 2")),
        PromptSent("second job"),
        *response(read("notes.txt", numbered("hay", 80) + "a needle and a needle\n")),
        *one_by_one(read(f"docs/d{number}.md") for number in range(30)),
        *response(ran("make", "built\n")),
    ]


async def test_landmark_keys_reach_failures_changes_prompts_and_calls():
    async with on_screen(*a_morning()) as user:
        await user.press(ESC, "[e")
        assert "pytest" in user.at_cursor
        await user.press("]c")
        assert "parser.py" in user.at_cursor
        await user.press("]e")
        assert "No failure below" in user.lines[-1]
        await user.press("}")
        assert "second job" in user.at_cursor
        await user.press("3J")
        assert "d1.md" in user.at_cursor
        await user.press("2{")
        assert "first job" in user.at_cursor
        await user.press("5G")
        assert "m4.py" in user.at_cursor


async def test_a_failure_inside_a_folded_task_is_reached_and_the_task_folds_back():
    task = Call("t", "task", {"description": "explore", "prompt": "look"})
    story = [*response(task), *response(ran("broken", exit_code=2), parent_id="t"), said("End.")]
    async with on_screen(PromptSent("go"), *story) as user:
        await user.press(ESC, "gg", "]e")
        assert "broken" in user.at_cursor
        assert "look" in user.text
        await user.press("G")
        assert "look" not in user.text


async def test_search_unfolds_the_match_and_folds_it_back_on_leaving():
    async with on_screen(*a_morning()) as user:
        await user.press(ESC, "/", "needle")
        await user.see("/needle 1/3 ")
        assert "The Needle" in user.at_cursor
        await user.press(ENTER, "n")
        await user.see("a needle and a needle")
        assert "/needle 2/3 " in user.text
        assert user.cell("needle and").bg != user.cell("and a").bg
        await user.press("n")
        assert "/needle 3/3 " in user.text
        await user.press("n")
        assert "/needle 1/3 " in user.text
        assert "hay" not in user.text
        await user.press("2N")
        assert "/needle 2/3 " in user.text


async def test_a_capital_makes_the_search_exact():
    async with on_screen(*a_morning()) as user:
        await user.press(ESC, "/", "Needle")
        await user.see("/Needle 1/1 ")
        await user.press("X")
        await user.see("no match")


async def test_cancelling_a_search_goes_back_to_where_it_began():
    async with on_screen(*a_morning()) as user:
        await user.press(ESC)
        before = user.body
        await user.press("/", "hay 70")
        await user.see("hay 71")
        await user.press(ESC)
        assert user.body == before


async def test_search_covers_arguments_that_no_view_shows_and_output_kept_on_disk(tmp_path):
    whole = tmp_path / "out"
    whole.write_text(numbered("row", 500) + "\x1b[31mbur\x1b[0mied\n" + numbered("row", 500))
    cut = Result.succeeded("row 1", Facts(exit_code=0))
    on_disk = finished(
        "bash", {"command": "gen"}, Result(cut.status, "row 1", output_file=str(whole))
    )
    hidden = finished("read", {"file_path": "a.py", "why": "buried"}, Result.succeeded("x"))
    async with on_screen(*one_by_one([on_disk, hidden])) as user:
        await user.press(ESC, "gg", "/", "buried", ENTER)
        await user.see("/buried 1/2 ")
        await user.until(lambda: any(line.endswith("  buried") for line in user.body))
        await user.press("n")
        await user.see('"why": "buried"')


async def test_search_finds_a_formatters_own_words_far_from_the_cursor():
    story = [*one_by_one(ran(f"ok {n}") for n in range(300)), *response(ran("bad", exit_code=9))]
    async with on_screen(*story) as user:
        await user.press(ESC, "gg", "/", "exit 9")
        await user.see("/exit 9 1/1 ")
        assert "bad" in user.at_cursor


async def test_n_finds_what_arrived_after_the_search():
    async with on_screen(said("one apple")) as user:
        await user.press(ESC, "/", "apple", ENTER)
        await user.show(said("another apple"))
        await user.press("n")
        assert "another" in user.at_cursor
        assert "2/2" in user.text


async def test_filters_narrow_the_rows_and_esc_shows_the_row_in_its_place():
    async with on_screen(*a_morning()) as user:
        await user.press(ESC, "f", "fa", TAB, ENTER)
        shown = [" ".join(line.split()) for line in user.body if line]
        assert shown == ["▌ ✗ $ pytest exit 1 · 1 failed #31"]
        await user.show(*response(ran("later", exit_code=3)))
        assert "later" in user.text
        await user.press(ESC)
        assert "pytest" in user.at_cursor
        assert "The Needle" in user.text
        for words, count in [("changed", 1), ("prose", 3), ("bash", 3), ("read src/*2.py", 3)]:
            await user.press("f", words, ENTER)
            assert f"{words}: {count} " in user.lines[-3]
        await user.press("f", "nowhere", ENTER)
        assert "Nothing matches nowhere" in user.lines[-1]


async def test_every_row_folds_and_unfolds_at_once():
    story = one_by_one([read("a.py", "secret\n"), ran("ls", "listing\n")])
    async with on_screen(*story) as user:
        for keys, shown in [("zR", (True, True)), ("zM", (False, False)), ("zi", (False, True))]:
            await user.press(*[ESC] * ("BROWSE" not in user.text), keys)
            assert ("secret" in user.text, "listing" in user.text) == shown


async def test_a_stack_folds_to_its_header_and_members_open_on_their_own():
    async with on_screen(*one_by_one(read(f"{n}.py", f"body{n}\n") for n in range(5))) as user:
        await user.press(ESC, "k", ENTER)
        assert [f"body{n}" in user.text for n in range(5)] == [False, False, False, True, False]
        await user.press("gg", ENTER)
        assert [line for line in user.body if line] == ["▌ ▸ 5 calls"]


async def test_the_scrollbar_marks_failures_changes_and_matches():
    async with on_screen(*a_morning()) as user:
        await user.press(ESC, "/", "m3.py", ENTER)
        await user.see("1/1 ")
        column = "".join(line[79:] for line in user.lines[:-3]).replace("┃", "")
        assert column == "▪✗+"


async def test_a_match_that_is_wrapped_is_marked_on_both_lines():
    async with on_screen(*response(read("a.txt", "-" * 300 + "@" * 80 + "\n"))) as user:
        await user.press(ESC, "/", "@" * 80, ENTER)
        cells = [cell for row in user.screen.buffer.values() for cell in row.values()]
        assert sum(cell.data == "@" and cell.underscore for cell in cells) == 80


async def test_a_line_number_is_not_marked_as_a_match():
    async with on_screen(*response(read("a.txt", "a\n" * 6 + "is 7\nend\n"))) as user:
        await user.press(ESC, "/", "7", ENTER)
        await user.until(lambda: user.tab.finder.match)
        await user.frame()
        y = user.y_of("is 7")
        assert user.screen.buffer[y][user.lines[y].index("7")].bg == "default"
        assert user.screen.buffer[y][user.lines[y].index("is 7") + 3].underscore


async def test_quitting_with_a_filter_on_leaves_the_whole_exchange():
    story = [PromptSent("old job"), *response(ran("make", "no\n", exit_code=2))]
    async with on_screen(*story, PromptSent("new job"), said("All done.")) as user:
        await user.press(ESC, "f", "failed", ENTER)
        left = "".join(text for _, text in user.window.scrollback(80))
    assert left.split() == ["❯", "new", "job", "All", "done."]
