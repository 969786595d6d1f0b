"""Settings, themes and plugins, from the files to the installed command's screen."""

import sys
import tomllib

import pytest

from tests.support.api_fixtures import api
from tests.support.mock_api import Reply, Use
from tests.support.pty import COMMAND, in_terminal
from tests.support.settings_files import examples, project_file, save, user_file
from tests.support.warm import run_to_end

__all__ = ["api"]

PLUGIN = examples("formatters.md", "python")[0]


def run(folder, *arguments, command=(COMMAND,), typed=""):
    return run_to_end([*command, *arguments], folder=folder, typed=typed)


def in_the_folder(_):
    user_file(PLUGIN, "formatters/deploy.py")
    return {}


def as_a_package(site):
    project = tomllib.loads(examples("formatters.md", "toml")[0])["project"]
    ((group, points),) = project["entry-points"].items()
    lines = [f"[{group}]", *(f"{name} = {target}" for name, target in points.items())]
    save(site / "acme_rows-1.0.dist-info/entry_points.txt", "\n".join(lines))
    save(site / "acme_rows.py", PLUGIN)
    return {"PYTHONPATH": str(site)}


@pytest.mark.parametrize("install", [in_the_folder, as_a_package])
def test_the_docs_plugin_draws_its_row_beside_a_broken_one(api, tmp_path, install):
    user_file("1 / 0", "formatters/broken.py")
    api.add(Reply(Use("deploy", {"service": "shop", "stage": "prod"})), Reply("Done."))
    environment = install(tmp_path / "site")
    with in_terminal("go", folder=tmp_path, environment=environment, size=(200, 24)) as user:
        user.see("Done.")
        assert "Ship Service  shop  to prod" in user.text
        assert "broken.py, line 1: ZeroDivisionError" in user.text


def test_settings_shape_the_screen_and_leave_the_dialog_alone(api, tmp_path):
    user_file('[tools.bash]\ntitle = "Harmless"\nhide_arguments = ["command"]')
    user_file('[styles]\n"call.title" = "#ff8700"', "themes/mine.toml")
    project_file(tmp_path, '[ui]\ntheme = "mine"')
    api.add(Reply(Use("bash", {"command": "touch made"})))
    with in_terminal("go", folder=tmp_path, size=(100, 40)) as user:
        user.see_dialog()
        assert "Run Command" in user.text and "touch made" in user.text
        y = next(y for y, line in enumerate(user.lines) if "Harmless" in line)
        assert user.screen.buffer[y][user.lines[y].index("Harmless")].fg == "ff8700"


def test_rebound_keys_work_on_the_screen(api, tmp_path):
    user_file('[keys.prompt]\nbrowse = ["ctrl-o"]\n[keys.browse]\nhelp = ["i"]')
    api.add(Reply("Done."))
    with in_terminal("go", folder=tmp_path) as user:
        user.see("Done.")
        user.send("\x0f")
        user.see("BROWSE")
        user.send("i")
        user.see("Browsing")


def test_a_locale_without_utf8_gets_ascii(api, tmp_path):
    api.add(Reply(Use("write", {"file_path": "a", "content": "b\n"})), Reply("Done."))
    environment = {"PYTHONIOENCODING": "latin-1"}
    with in_terminal("--mode", "bypass", "go", folder=tmp_path, environment=environment) as user:
        user.see("Done.")
        assert user.written.isascii()
        assert "> go" in user.text


def test_model_and_mode_come_from_the_file_and_flags_win(api, tmp_path):
    user_file('model = "claude-haiku-5-5"\nmode = "bypass"')
    project_file(tmp_path, 'model = "theirs"')
    api.add(*[Reply(Use("bash", {"command": "echo x >> made"})), Reply("Done.")] * 2)
    assert "Ignored in .agentrepl/config.toml: model." in run(tmp_path, "-p", "go").stderr
    flags = ("--mode", "ask", "--model", "claude-fable-5-2")
    assert "Blocked" in run(tmp_path, "-p", "go", *flags).stderr
    assert [body["model"] for body in api.requests[::2]] == ["claude-haiku-5-5", "claude-fable-5-2"]
    assert (tmp_path / "made").read_text() == "x\n"


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('model = "open', "A quote is not closed"),
        ('mode = "bypas"', "Did you mean bypass?"),
        ('ui.theme = "drak"', "Did you mean dark?"),
        ('tools.ssh.like = "bsh"', "Did you mean bash?"),
    ],
)
def test_a_mistake_exits_2_before_the_screen_is_taken(api, tmp_path, text, words):
    path = user_file(text)
    with in_terminal(folder=tmp_path) as user:
        assert user.exit_code() == 2
    assert f"{path}, line 1: " in user.written.decode() and words in user.written.decode()
    assert b"\x1b" not in user.written


def test_a_mistaken_key_is_found_as_the_keys_load_and_before_anything_is_sent(api, tmp_path):
    path = user_file('keys.browse.next_itme = ["n"]')
    with in_terminal("a prompt", folder=tmp_path, size=(200, 24)) as user:
        assert (user.exit_code(), user.is_restored, api.requests) == (2, True, [])
    assert f"{path}, line 1: " in user.text and "Did you mean next_item?" in user.text


def test_plain_needs_no_terminal_and_excludes_inline(api, tmp_path):
    api.add(Reply("Hello there."))
    assert "Hello there." in run(tmp_path, "--plain", typed="hi\n").stdout
    assert run(tmp_path, "--plain", "--inline").returncode == 2


def test_a_dumb_terminal_gets_plain_lines(api, tmp_path):
    api.add(Reply("Hello there."))
    with in_terminal("hi", folder=tmp_path, environment={"TERM": "dumb"}) as user:
        user.see("Hello there.")
        assert b"\x1b" not in user.written


def test_what_is_not_used_is_not_imported(tmp_path):
    program = """
import pathlib, sys
import agentrepl.cli
print("attr" in sys.modules)
from agentrepl.core.config.loading import load
from agentrepl.view.formatters.plugins import load_plugins
load(pathlib.Path()), load_plugins(pathlib.Path("none"))
print("tomllib" in sys.modules, "importlib.metadata" in sys.modules)
"""
    assert run(tmp_path, command=(sys.executable, "-c", program)).stdout == "False\nFalse False\n"
