import subprocess

from agentrepl.core.events import PromptSent
from tests.support.screen import DARK, ESC, mouse, on_screen
from tests.support.stories import edited, one_by_one, ran, read, response, said

LONG = "\tfirst " + "word " * 40 + "last\n"


def fake_tool(folder, name, exit_code=0):
    tool = folder / name
    tool.write_text(f'#!/bin/sh\n/bin/cat > "{folder}/{name}.got"\nexit {exit_code}\n')
    tool.chmod(0o755)
    return folder / f"{name}.got"


async def test_y_gives_the_source_text_and_Y_the_command():
    async with on_screen(*response(ran("echo a |\n  cat", f"\x1b[31m{LONG}\x1b[0m"))) as user:
        assert await user.copy(ESC, "y") == LONG
        assert "Output sent to the terminal" in user.lines[-1]
        assert await user.copy("Y") == "echo a |\n  cat"


async def test_a_copied_diff_applies(tmp_path):
    (tmp_path / "a.py").write_text("def main():\nold\n")
    async with on_screen(*response(edited("a.py", "old", "new", line=2))) as user:
        patch = await user.copy(ESC, "y")
    subprocess.run(["git", "apply"], input=patch, text=True, cwd=tmp_path, check=True)
    assert (tmp_path / "a.py").read_text() == "def main():\nnew\n"


async def test_the_system_tool_is_used_where_it_works(tmp_path):
    got = fake_tool(tmp_path, "xclip")
    environment = {**DARK, "PATH": str(tmp_path), "DISPLAY": ":0"}
    async with on_screen(*response(read("a.py", "one\ntwo\n")), environment=environment) as user:
        await user.press(ESC, "y")
        await user.see("Copied output (2 lines)")
        assert (got.read_text(), user.copied) == ("one\ntwo\n", None)
        fake_tool(tmp_path, "xclip", exit_code=1)
        assert await user.copy("Y") == "a.py"


async def test_over_ssh_and_in_tmux_the_text_goes_to_the_terminal(tmp_path):
    local, tmux = fake_tool(tmp_path, "pbcopy"), fake_tool(tmp_path, "tmux")
    environment = {**DARK, "PATH": str(tmp_path), "SSH_TTY": "/dev/pts/1", "TMUX": "x"}
    async with on_screen(said("hello"), environment=environment) as user:
        assert await user.copy(ESC, "y") == tmux.read_text() == "hello"
        assert "Copied" not in user.text
        assert not local.exists()


async def test_too_much_for_the_terminal_is_refused_aloud():
    async with on_screen(*response(ran("yes", "y" * 99 * 10_000))) as user:
        await user.press(ESC, "y")
        await user.see("too much for the terminal")
        assert user.copied is None


async def test_a_selection_copies_as_markdown_with_folded_content():
    story = [PromptSent("why?"), *response(read("a.md", "```\ninner\n```\n")), said("**Because.**")]
    async with on_screen(*story) as user:
        assert await user.copy(ESC, "gg", "v", "2j", "y") == (
            "**User**\n\n> why?\n\n**Read File** `a.md` (succeeded, 3 lines)\n\n"
            "````md\n```\ninner\n```\n````\n\n**Because.**\n"
        )


async def test_code_blocks_copy_singly():
    async with on_screen(said("A:\n```py\na = 1\n```\nB:\n```sh\nls -l\n```")) as user:
        assert (await user.copy(ESC, "2c")).strip() == "ls -l"
        assert "Code block 2 of 2" in user.lines[-1]
        await user.press("3c")
        assert "has 2 code blocks" in user.lines[-1]


async def test_a_row_is_quoted_into_the_prompt():
    async with on_screen(*one_by_one([ran("pytest", "1 failed\n", exit_code=1)])) as user:
        await user.press(ESC, ">", "why?")
        assert user.tab.draft.buffer.text == (
            "> Run Command  pytest  exit 1\n> ```\n> 1 failed\n> ```\n\nwhy?"
        )


async def test_dragging_copies_without_margins_numbers_or_wraps():
    async with on_screen(*response(read("a.txt", f"alpha beta\n{LONG}gamma delta\n"))) as user:
        await user.press(ESC, "\r")
        top, bottom = user.y_of("alpha"), user.y_of("gamma")
        start, stop = user.lines[top].index("beta"), user.lines[bottom].index("gamma") + 4
        await user.press(mouse(0, start, top), mouse(32, stop, bottom))
        assert user.cell("beta").bg != user.cell("alpha").bg
        assert await user.copy(mouse(0, stop, bottom, released=True)) == f"beta\n{LONG}gamma"


async def test_pbcopy_is_told_that_the_text_is_utf_8(tmp_path):
    (tmp_path / "pbcopy").write_text(f'#!/bin/sh\necho "$LANG $LC_ALL" > "{tmp_path}/locale"\n')
    (tmp_path / "pbcopy").chmod(0o755)
    environment = {**DARK, "PATH": str(tmp_path), "LC_ALL": "C"}
    async with on_screen(said("hello"), environment=environment) as user:
        await user.press(ESC, "y")
        await user.see("Copied")
    assert (tmp_path / "locale").read_text() == "en_US.UTF-8 en_US.UTF-8\n"
