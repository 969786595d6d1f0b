"""Every link leads somewhere, and every example works."""

import json
import os
import re
import shlex
import shutil
import subprocess
import tomllib
from pathlib import Path

import pytest

from agentrepl.cli.args import SUBCOMMANDS, main_parser
from agentrepl.cli.project import open_project
from agentrepl.core.config.loading import load
from agentrepl.ui.screen.input.rebinding import rebind
from agentrepl.view.formatters.plugins import load_plugins
from agentrepl.view.text.themes import load_theme
from tests.support.pty import COMMAND
from tests.support.released import V1
from tests.support.settings_files import DOCS, ROOT, anchor, examples, save, user_file
from tests.support.surface import keys_and_commands

PAGES = [ROOT / f"{name}.md" for name in ("README", "CONTRIBUTING", "CHANGELOG")]
PAGES += sorted(DOCS.glob("*.md"))
INVOCATION = re.compile(r"(?:^|[ (/])(?:agentrepl|scripts/run)(?= |$)((?:'[^']*'|[^|#)])*)")
NEEDS_NO_KEY = ("policy", "export", "list")


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text("utf-8"), flags=re.DOTALL)


def every(language):
    return [example for page in PAGES for example in examples(str(page), language)]


def leads_somewhere(start, link):
    name, _, wanted = link.partition("#")
    target = start.parent / name if name else start
    if not (wanted and target.exists()):
        return target.exists()
    return wanted in map(anchor, re.findall(r"^#+ (.*)", prose(target), re.MULTILINE))


def test_every_link_leads_somewhere():
    links = [(page, link) for page in PAGES for link in re.findall(r"\]\((\S+?)\)", prose(page))]
    ours = [(page, link) for page, link in links if not link.startswith("https://")]
    assert [(page.name, link) for page, link in ours if not leads_somewhere(page, link)] == []
    in_readme = {link.partition("#")[0] for page, link in links if page == PAGES[0]}
    assert {str(page.relative_to(ROOT)) for page in PAGES[1:]} <= in_readme


def test_every_page_that_the_code_names_exists():
    code = [*ROOT.glob("agentrepl/**/*.py"), *ROOT.glob("scripts/**/*.py")]
    named = {
        link for path in code for link in re.findall(r"docs/[\w-]+\.md[#\w-]*", path.read_text())
    }
    assert named
    assert [link for link in named if not leads_somewhere(PAGES[0], link)] == []


async def test_every_toml_example_loads(tmp_path):
    keys, _ = await keys_and_commands()
    for example in every("toml"):
        values = tomllib.loads(example)
        if "styles" in values:
            assert load_theme(save(tmp_path / "mine.toml", example).stem, tmp_path).styles
        elif "project" not in values:  # a package's, which tests/test_settings.py installs
            user_file(example)
            open_project(folder=tmp_path)
            rebind(keys, load(None).settings.keys)


def test_every_json_example_parses():
    lines = [line for example in every("json") for line in example.splitlines()]
    assert all(isinstance(json.loads(line), dict) for line in lines)


def test_every_python_example_is_run_by_some_test(tmp_path):
    """Those for scripts are in tests/cli, and the contributor's are beside this file."""
    counts = {page.name: len(examples(str(page), "python")) for page in PAGES}
    assert {name: count for name, count in counts.items() if count} == {
        "CONTRIBUTING.md": 3,
        "scripting.md": 3,
        "formatters.md": 1,
    }
    save(tmp_path / "deploy.py", examples("formatters.md", "python")[0])
    (plugin,), notices = load_plugins(tmp_path)
    assert (plugin.names[0], notices) == ("deploy", [])


def invocations():
    """Each line of a shell example that starts agentrepl, with the words that it is given."""
    for line in (line for example in every("sh") for line in example.splitlines()):
        if found := INVOCATION.search(line):
            yield line, shlex.split(found[1])


@pytest.mark.parametrize(("line", "words"), list(invocations()))
def test_a_shell_example_runs_or_if_it_needs_a_key_or_a_screen_parses(line, words, tmp_path):
    if not words or words[0] not in SUBCOMMANDS:
        main_parser().parse_args(words)
    elif words[0] not in NEEDS_NO_KEY:
        SUBCOMMANDS[words[0]].parser().parse_args(words[1:])
    elif "jq" in line and not shutil.which("jq"):
        pytest.skip("jq is not installed")
    else:
        shutil.copy(V1 / "every_field" / "log.jsonl", tmp_path)
        done = subprocess.run(
            ["bash", "-o", "pipefail", "-c", line],
            cwd=tmp_path,
            env={**os.environ, "PATH": f"{Path(COMMAND).parent}:{os.environ['PATH']}"},
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stderr
        assert done.stdout or len(os.listdir(tmp_path)) > 1
