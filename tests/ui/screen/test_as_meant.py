"""What the screen shows is what was meant: answers, rows, lists and the status line."""

import re

import pytest

from agentrepl.core.decision import Mode
from agentrepl.model.scripted import Reply, Use
from agentrepl.ui.screen.footer.branch import read_branch
from agentrepl.view.export.html.blocks import markdown_html
from tests.support.desk import shell
from tests.support.screen import ENTER, ESC, on_screen

AS_WRITTEN = [
    r"C:\Users\sam\.config\_cache",
    r"D:\.git\_x_ and %APPDATA%\_y",
    r"\\server\share\*.py or src\lib\*.js",
    r"match ^\d+\.\d+\$ or foo\.bar",
    "ends in C:\\Temp\\",
    "2*3*4 and a*b*c and (a+b)*(c+d)*2",
    "x**2 + y**2, with **kwargs and 2**10",
    "src/**/*.py,lib/**/*.js or .*foo.*",
    "a <br> in prose",
]
MARKED = {
    "**注意：**这是": "<strong>注意：</strong>这是",
    "これは**「重要」**です": "これは<strong>「重要」</strong>です",
    r"**C:\Temp\_a** \*b\*": r"<strong>C:\Temp\_a</strong> *b*",
    "**2*3** *so* **A**pple": "<strong>2*3</strong> <em>so</em> <strong>A</strong>pple",
}
TABLE = "| a | b |\n|---|---|\n| one<br>two<BR />**three** | `<br>` |"


async def turn(user, prompt="go"):
    await user.press(prompt, ENTER)
    await user.idle()


async def test_an_answer_loses_no_character_to_markup():
    answer = "\n".join(AS_WRITTEN) + "\n\n" + "\n\n".join([*MARKED, TABLE])
    async with on_screen(model=[Reply(answer)], size=(80, 40)) as user:
        await turn(user)
        shown = [line.strip() for line in user.body]
        assert [line for line in AS_WRITTEN if line not in shown] == []
        assert [
            w for html in MARKED.values() if (w := re.sub("<.*?>", "", html)) not in shown
        ] == []
        assert shown[user.y_of("one") :][:3] == ["one    <br>", "two", "three"]


def test_an_exported_page_reads_markdown_as_the_screen_does():
    for text, html in {**{each: each for each in AS_WRITTEN[:-1]}, **MARKED}.items():
        assert markdown_html(text, str) == f"<p>{html}</p>"
    assert "<td>one<br>two<br><strong>three</strong></td>" in markdown_html(TABLE, str)


async def test_earlier_todo_lists_show_what_they_changed_and_open_whole():
    def update(done):
        statuses = [*["completed"] * done, "in_progress", *["pending"] * 9][:10]
        todos = [{"content": f"step {n}", "status": each} for n, each in enumerate(statuses)]
        return Reply(calls=[Use("todo_write", {"todos": todos})])

    async with on_screen(model=[*map(update, range(10)), Reply("Done.")], size=(80, 70)) as user:
        await turn(user)
        lists = [
            re.findall(r"step (\d)", each.partition("\n")[2])
            for each in user.text.split("Update Todos")[1:]
        ]
        assert lists[1:9] == [[str(n + 1), str(n)] for n in range(8)]
        assert len(lists[9]) == 10
        await user.press(ESC, "K", ENTER)
        assert user.text.split("Update Todos")[-2].partition("\n")[2].count("step") == 10


async def test_filtered_rows_are_dense_and_keep_their_numbers(tmp_path):
    calls = [Use("bash", {"command": f"echo {each}; echo 2"}) for each in ("aa", "b", "aa", "aa")]
    script = [*(Reply(calls=[call]) for call in calls), Reply("Done.")]
    async with on_screen(model=script, folder=tmp_path, mode=Mode.BYPASS) as user:
        await turn(user)
        assert "#4" not in user.text
        await user.press(ESC, "f", "aa", ENTER)
        await user.see("aa: 3")
        first = user.y_of("#1")
        assert [line.split()[-1] for line in user.body[first : first + 3]] == ["#1", "#3", "#4"]
        await user.press("3G")
        assert user.at_cursor.endswith("#3")


async def test_hundreds_of_failures_leave_the_scrollbar_calm(tmp_path):
    calls = [Use("read", {"file_path": f"missing{n}"}) for n in range(200)]
    async with on_screen(model=[Reply(calls=calls), Reply("Done.")], folder=tmp_path) as user:
        await turn(user)
        column = {user.screen.buffer[y][79].data for y in range(21)}
        assert column == {"·", user.tab.pages.look.glyphs.thumb}


async def test_the_status_line_names_the_folder_and_follows_the_branch(tmp_path):
    shell(tmp_path, "git init -q -b trunk")
    switch = Use("bash", {"command": "git checkout -q -b fix/retry"})
    script = [Reply(calls=[switch]), Reply("Done.")]
    async with on_screen(model=script, folder=tmp_path, mode=Mode.BYPASS, size=(120, 24)) as user:
        await user.see("project (trunk)")
        await turn(user)
        await user.see("project (fix/retry)")
        await user.resize(40, 10)
        assert "/help" in user.lines[-1]
        assert "bypass" in user.lines[-1]


@pytest.mark.parametrize(
    ("head", "branch"),
    [
        ("ref: refs/heads/a/b\n", "a/b"),
        ("c0ffee12" * 5, "c0ffee1"),
        ("ref: refs/heads/.invalid", ""),
        ("", ""),
    ],
)
def test_the_branch_is_read_from_inside_a_linked_worktree(tmp_path, head, branch):
    shell(tmp_path, "mkdir -p own tree/sub; echo 'gitdir: ../own' > tree/.git")
    (tmp_path / "own/HEAD").write_text(head)
    assert read_branch(tmp_path / "tree/sub") == branch


@pytest.mark.parametrize("keys", [["/exit", ENTER], [ESC, ":", "exit", ENTER]])
async def test_exit_quits(keys):
    async with on_screen() as user:
        await user.press(*keys)
        await user.until(user.running.done)
        assert user.running.result() == 0
