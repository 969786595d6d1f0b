"""`p` in a command's dialog, with real previews behind it."""

import pytest

from agentrepl.model.scripted import Reply, Use
from tests.support.dialogs import Script, ask, run
from tests.support.previews import previews_work, tree  # noqa: F401
from tests.support.screen import ENTER, ESC, on_screen

pytestmark = pytest.mark.usefixtures("previews_work")


def inside(user):
    return [line.strip(" │") for line in user.lines if "│" in line]


async def test_p_shows_the_changes_with_deletions_first_and_y_makes_them(tmp_path):
    files = {"a": "1\n", "old": "same\n", "run": "", "z": "gone\n", ".gitignore": "out/\n"}
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    (tmp_path / "run").chmod(0o644)
    command = "echo 2 >a; mv old new; chmod 755 run; ln -s a l; printf '\\0' >b; rm z\n"
    script = Script(run(command + "mkdir out; touch out/{1,2}; echo $((6 * 7))th"))
    before = tree(tmp_path)
    async with on_screen(model=script, folder=tmp_path, size=(120, 60), preview="manual") as user:
        await ask(user)
        await user.press("p")
        await user.see("exit 0, would delete 1 file and change 7 +1 −2; nothing has been written")
        start = inside(user).index("delete z  +0 −1")
        assert inside(user)[start + 1 : start + 7] == [
            "rename old to new",
            "change a  +1 −1",
            "change run  mode 644 to 755",
            "create b  binary, 1 B",
            "create l  link to a",
            "create out/  2 files, ignored",
        ]
        assert "42th" in user.text
        assert tree(tmp_path) == before
        await user.press("y")
        await user.see("Done.")
        assert (tmp_path / "new").exists()
        assert "differs" not in user.text


async def test_caches_are_not_counted_and_a_lone_file_is_named_once(tmp_path):
    (tmp_path / "__pycache__").mkdir()
    (tmp_path / "__pycache__/a.pyc").touch()
    script = Script(run("rm -r __pycache__; echo 1 >notes"))
    async with on_screen(model=script, folder=tmp_path, size=(120, 40), preview="auto") as user:
        await ask(user)
        await user.see("exit 0, would change 1 file +1 −0; nothing")
        assert "change __pycache__/  1 cached file" in inside(user)
    script = Script(run("echo 1 >notes"))
    async with on_screen(model=script, folder=tmp_path, size=(120, 40), preview="auto") as user:
        await ask(user)
        await user.see("create notes  +1 −0")
        assert "notes" not in inside(user)


async def test_on_a_small_screen_the_summary_is_what_shows(tmp_path):
    call = Use("bash", {"command": "touch a", "description": "make it"})
    script = Script(Reply(calls=[call]))
    async with on_screen(model=script, folder=tmp_path, size=(40, 10), preview="manual") as user:
        await ask(user)
        await user.press("p")
        await user.see("exit 0, would change 1")


async def test_the_row_says_when_the_real_run_changed_something_else(tmp_path):
    script = Script(run("cat a >b; echo same >c"))
    (tmp_path / "a").write_text("1\n")
    async with on_screen(model=script, folder=tmp_path, size=(120, 30), preview="auto") as user:
        await ask(user)
        await user.see("would change 2 files")
        (tmp_path / "a").write_text("2\n")
        await user.press("y")
        await user.see("differs from the preview: b ")
        assert "preview" not in script.heard


async def test_output_is_live_and_esc_stops_the_preview_but_not_the_question(tmp_path):
    script = Script(run("touch a; echo $((6 * 7))th; sleep 99"))
    async with on_screen(model=script, folder=tmp_path, preview="manual") as user:
        await ask(user)
        await user.press("p")
        await user.see("42th")
        assert "Esc stop" in user.text
        await user.press(ESC)
        await user.see("stopped, so its changes are not known")
        user.tab.dialog.clock.advance(1)
        await user.press("r", "no", ENTER)
        await user.see("Done.")
        assert "42th" not in script.heard
    assert not list(tmp_path.iterdir())


async def test_an_esc_that_comes_just_too_late_to_stop_it_refuses_nothing(tmp_path):
    async with on_screen(model=Script(run("touch a")), folder=tmp_path, preview="manual") as user:
        await ask(user)
        await user.press("p")
        await user.see("would change 1 file")
        await user.press(ESC, "y")
        await user.see("Done.")
    assert (tmp_path / "a").exists()


@pytest.mark.parametrize(
    ("arguments", "setting"),
    [({}, "off"), ({"run_in_background": True}, "auto"), ({"command": "cat .env"}, "auto")],
)
async def test_it_is_offered_only_where_it_would_tell_something(tmp_path, arguments, setting):
    script = Script(Reply(calls=[Use("bash", {"command": "touch a", **arguments})]))
    async with on_screen(model=script, folder=tmp_path, preview=setting) as user:
        await ask(user)
        assert "y allow" in user.text
        assert "preview" not in user.text


@pytest.mark.parametrize("setting", ["manual", "auto"])
async def test_a_long_command_gives_way_to_its_preview_only_at_the_key(tmp_path, setting):
    script = Script(run("touch ~/a" + "\n# and so on" * 40))
    async with on_screen(model=script, folder=tmp_path, preview=setting) as user:
        await ask(user)
        await user.press(*"p" * (setting == "manual"))
        await user.until(lambda: not user.tab.dialog.box.question.work)
        await user.frame()
        assert ("! the real run may differ: it changes" in user.text) is (setting == "manual")
        assert ("│ touch ~/a" in user.text) is (setting == "auto")
