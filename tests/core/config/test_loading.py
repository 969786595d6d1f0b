import os

import pytest
from attrs import evolve
from hypothesis import given
from hypothesis import strategies as st

from agentrepl.core.config.loading import load
from agentrepl.core.config.schema import SettingError, structure
from agentrepl.core.config.settings import PermissionSettings, Settings, ToolSettings, UiSettings
from agentrepl.core.runtime.errors import UsageError
from tests.support.settings_files import examples, project_file, save, user_file


def test_no_file_and_the_first_example_in_the_docs_give_the_defaults(tmp_path):
    assert load(tmp_path).settings == Settings()
    user_file(examples("settings.md", "toml")[0])
    assert evolve(load(tmp_path).settings, model=None, mode=None) == Settings()


def test_tools_and_keys_are_read_as_the_docs_write_them():
    user_file("".join(examples("settings.md", "toml")[1:3]) + 'command = ";"')
    settings = load(None).settings
    assert settings.tools["bash"] == ToolSettings(preview_lines=12, open="pane")
    assert settings.tools["mcp__github__*"].hide_arguments == ("token",)
    assert settings.keys == {"browse": {"next_item": ("n", "down"), "help": (), "command": (";",)}}


def test_an_untrusted_project_sets_only_the_ui_and_wins_key_by_key(tmp_path):
    user_file('model = "mine"\n[ui]\ntheme = "dark"\nmouse = false')
    project_file(tmp_path, 'mode = "bypass"\n[ui]\ntheme = "light"\n[tools.bash]\ntitle = "a"')
    loaded = load(tmp_path)
    assert loaded.settings == Settings(model="mine", ui=UiSettings(theme="light", mouse=False))
    assert ".agentrepl/config.toml: mode, tools." in loaded.notices[0]


@pytest.mark.parametrize("more", ["", "notify = 'c'", "allow = 'c'", "confirm_timeout = 1"])
def test_rules_that_tighten_add_up_and_need_no_trust(tmp_path, more):
    user_file("permissions.deny = 'mine'")
    project_file(tmp_path, f"[permissions]\ndeny = ['a']\nask = ['b']\n{more}")
    loaded = load(tmp_path)
    assert loaded.settings.permissions == PermissionSettings(deny=("mine", "a"), ask=("b",))
    assert bool(loaded.untrusted) is bool(loaded.notices) is bool(more)


def test_the_xdg_folder_counts_unless_it_is_relative(tmp_path, monkeypatch):
    user_file('model = "home"')
    save(tmp_path / "x/agentrepl/config.toml", 'model = "xdg"')
    monkeypatch.chdir(tmp_path)
    for folder, model in ((str(tmp_path / "x"), "xdg"), ("x", "home"), ("", "home")):
        monkeypatch.setenv("XDG_CONFIG_HOME", folder)
        assert load(None).settings.model == model


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
def test_any_editors_encoding_and_line_ends_work(encoding, end):
    user_file(f'# mine{end}[tools.bash]{end}icon = "◆"{end}'.encode(encoding))
    assert load(None).settings.tools["bash"].icon == "◆"


@pytest.mark.parametrize(
    ("text", "line", "words"),
    [
        ('# them\n[ui]\nthem = "dark"', 3, "ui.them: no such setting. Did you mean theme?"),
        ('[ui]\nlayout = "inlin"', 2, "Did you mean inline?"),
        ("[ui]\nlayout = 3", 2, 'one of "full", "inline", "plain", not 3'),
        ('[ui]\nmouse = "false"', 2, 'true or false, not "false"'),
        ("[ui]\nstack_over = true", 2, "a whole number, not true"),
        ("ui.stack_over = 0", 1, "1 or more"),
        ('model = ""', 1, "text in quotes"),
        ('theme = "dark"', 1, "belongs under [ui]"),
        ('[ui]\nmodel = "m"', 2, "belongs at the top"),
        ("\n[tool.bash]", 2, "Did you mean tools?"),
        ('[tools]\nfold = "line"', 2, "should be a table"),
        ('[tools.a]\nfold = "line"\n[tools."b*"]\nfold = "ful"', 4, 'tools."b*".fold'),
        ("[keys.browse]\nhelp = [\n1,\n]", 2, "text in quotes, not 1"),
        ('[ui]\ntheme = "dark\nmouse = true', 2, "A quote is not closed"),
        ('[ui]\ntheme = "dark', 2, "A quote is not closed"),
        ("[ui]\ntheme = dark", 2, "straight quotes"),
        ("[tools.mcp__*]", 1, "A glob goes in quotes"),
        ('model =\xa0"m"', 1, "invisible character U+00A0"),
        ("[ui]\n[ui]", 2, "twice"),
        ("\n[permissions]\nalow = [\n" + '"read",\n' * 60 + "]", 3, "Did you mean allow?"),
        ('model = """\n[ui]\nthem = 1\n"""\n[ui]\n"\\u0074hem" = 1', 6, "no such setting"),
        ("\n" + "a." * 20 + "a = 1", 2, "limit of 20 levels"),
        (b"\n# caf\xe9", 2, "Save it as UTF-8"),
    ],
)
def test_a_mistake_names_the_file_the_line_and_the_way_out(text, line, words):
    path = user_file(text)
    with pytest.raises(UsageError) as caught:
        load(None)
    assert f"{path}, line {line}: " in str(caught.value)
    assert words in str(caught.value)


def test_a_mistake_counts_even_where_the_project_overrides_it(tmp_path):
    path = user_file("ui.mouse = 1")
    project_file(tmp_path, "ui.mouse = true")
    with pytest.raises(UsageError, match=str(path)):
        load(tmp_path)


@pytest.mark.parametrize(
    "make",
    [
        os.mkdir,
        os.mkfifo,
        lambda path: path.symlink_to("gone"),
        lambda path: path.write_text("#" * 2_000_000),
        lambda path: path.write_text("a = " + "[" * 5_000),
    ],
)
def test_a_file_that_cannot_be_settings_is_reported_at_once(tmp_path, make):
    (tmp_path / ".agentrepl").mkdir()
    make(tmp_path / ".agentrepl/config.toml")
    with pytest.raises(UsageError, match=r"config\.toml"):
        load(tmp_path)


NAMES = st.sampled_from(["ui", "tools", "keys", "model", "fold", "mouse", "stack_over", "line", ""])
VALUES = st.recursive(
    NAMES | st.booleans() | st.integers() | st.floats() | st.dates(),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(NAMES, inner, max_size=2),
)


@given(st.dictionaries(NAMES, VALUES, max_size=2))
def test_any_values_are_settings_or_a_mistake_at_one_of_their_keys(values):
    try:
        assert isinstance(structure(Settings, values), Settings)
    except SettingError as mistake:
        assert mistake.key[0] in values
