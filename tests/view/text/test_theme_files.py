import pytest

from agentrepl.core.runtime.errors import UsageError
from agentrepl.view.text.themes import MONO, ThemeChoice, load_theme
from tests.support.settings_files import DOCS, examples, save


def test_the_docs_theme_loads_and_the_docs_name_every_role(tmp_path):
    save(tmp_path / "ember.toml", examples("settings.md", "toml")[-1] + 'code.string = "ansired"')
    styles = {"accent": "#ff8800 bold", "diff.added": "bg:#10301a", "code.string": "ansired"}
    assert load_theme("ember", tmp_path) == ThemeChoice("dark", styles)
    page = (DOCS / "settings.md").read_text("utf-8")
    assert [role for role in MONO if f"`{role}`" not in page] == []


def test_a_name_never_reaches_outside_the_folder(tmp_path):
    save(tmp_path / "outside.toml", 'base = "dark"')
    (tmp_path / "themes").mkdir()
    for name in ("../outside", str(tmp_path / "outside"), str(tmp_path / "outside.toml"), "\0"):
        with pytest.raises(UsageError, match="is not built in"):
            load_theme(name, tmp_path / "themes")


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('base = "drak"', "line 1: base: .* Did you mean dark?"),
        ('accent = "bold"', "line 1: accent: no such setting"),
        ('[styles]\nacent = "bold"', "line 2: styles.acent: .* Did you mean accent?"),
        ('[styles]\ncode.string = "red"', "line 2: .* Did you mean ansired?"),
        ('[styles]\naccent = "#12345"', "line 2: .* is not a colour"),
        ('[styles]\naccent = "class:muted"', "line 2: .* is not a colour"),
        ("[styles]\naccent = 3", "line 2: .* text in quotes"),
    ],
)
def test_a_mistake_in_a_theme_names_its_place(tmp_path, text, words):
    save(tmp_path / "mine.toml", text)
    with pytest.raises(UsageError, match=f"mine.toml, {words}"):
        load_theme("mine", tmp_path)
