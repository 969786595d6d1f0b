import pytest

import agentrepl
from agentrepl.view.formatters.plugins import load_plugins
from agentrepl.view.formatters.registry import Registry
from agentrepl.view.text.fragments import plain
from tests.support.sample_calls import ended, streaming
from tests.support.settings_files import examples, save

EXAMPLE = examples("formatters.md", "python")[0]


def test_the_public_names_are_these_and_each_imports():
    assert agentrepl.__all__ == [
        *("Call", "CallEvent", "Code", "Event", "Markdown", "ResultEvent", "TextEvent", "View"),
        *("__version__", "formatter", "load", "run"),
    ]
    assert all(getattr(agentrepl, name) for name in agentrepl.__all__)
    assert not hasattr(agentrepl, "Registry")


def test_the_docs_example_is_short_and_copes_with_arguments_still_to_come(tmp_path):
    save(tmp_path / "deploy.py", EXAMPLE)
    (deploy,), notices = load_plugins(tmp_path)
    assert plain(deploy(streaming("deploy", {})).summary) == "to staging"
    assert (notices, len(EXAMPLE.splitlines()) < 20) == ([], True)


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("\n1 / 0", ", line 2: ZeroDivisionError"),
        ("def (", "SyntaxError"),
        ("import sys; sys.exit()", "SystemExit"),
        ("def row(call): ...", "no function marked @formatter"),
        ("import agentrepl\n@agentrepl.formatter\ndef row(call): ...", "needs the name of a tool"),
    ],
)
def test_a_plugin_that_cannot_load_is_named_and_the_others_work(tmp_path, source, words):
    path = save(tmp_path / "broken.py", source)
    save(tmp_path / "deploy.py", EXAMPLE)
    formatters, (notice,) = load_plugins(tmp_path)
    assert str(path) in notice and words in notice
    assert [each.source for each in formatters] == ["deploy.py"]


def test_an_entry_point_that_cannot_load_is_named(tmp_path, monkeypatch):
    save(tmp_path / "a-1.dist-info/entry_points.txt", "[agentrepl.formatters]\nx = gone:row\n")
    monkeypatch.syspath_prepend(tmp_path)
    formatters, (notice,) = load_plugins(tmp_path)
    assert not formatters and "gone:row: ModuleNotFoundError" in notice


def test_a_plugin_that_raises_is_named_on_the_row(tmp_path):
    save(tmp_path / "deploy.py", EXAMPLE.replace('.get("service", "")', '["service"]'))
    view = Registry(load_plugins(tmp_path)[0]).view(ended("deploy", {}))
    assert plain(view.summary) == "deploy.py failed: KeyError: 'service'"
