"""What runs unasked only because of what is on disk: git's top folder, pip's Python, the mode."""

import pytest

from agentrepl.core.effects import Effects
from tests.support.desk import shell
from tests.support.judging import judge, make_project, policy_for

TOP = "$(git rev-parse --show-toplevel)"


@pytest.fixture
def root(tmp_path):
    return make_project(tmp_path)


@pytest.mark.parametrize(
    ("setup", "is_known"),
    [
        (":", True),
        ("git worktree add -q src/linked; cd src/linked", True),
        ("git config core.worktree /etc", False),
        ("git config core.bare true", False),
        ("rm -r .git/objects", False),
        ("echo broken > .git/HEAD", False),
        ("cd bare", False),
    ],
)
def test_the_top_folder_is_known_only_where_git_would_print_it(root, setup, is_known):
    commit = "git add f; git -c user.name=a -c user.email=a commit -qm a"
    folder = shell(root, f"git init -q --template=; {commit}; {setup}; pwd").decode().strip()
    decision = judge(root, f'cd {folder} && cat "{TOP}/f"')
    assert decision.verdict.runs_unasked is is_known
    if is_known:
        printed = shell(folder, f"echo {TOP}/f").decode().strip()
        assert [str(path) for part in decision.findings for path in part.reads] == [printed]
        assert "secrets" in judge(root, f"cd src; cat {TOP}/.env").reason


@pytest.mark.parametrize(
    ("setup", "runs"),
    [
        (":", True),
        ("echo /opt/other > $site/other.pth", True),
        ("echo $PWD/app/src > $site/app.pth", False),
        ("echo ../../../../app > $site/app.pth", False),
        ("d=$site/a.dist-info; mkdir $d; echo file://$PWD/app > $d/direct_url.json", False),
        ("echo '#!/usr/bin/env bash' > env/bin/pip", False),
        ("""echo "#!$PWD/app/.venv/bin/python" > env/bin/pip""", False),
        ("mv env app/.venv; ln -s app/.venv env", False),
    ],
)
def test_pip_lists_unasked_unless_it_could_load_the_projects_code(root, monkeypatch, setup, runs):
    make = 'mkdir -p env/bin $site; echo "#!$PWD/env/bin/python3" > env/bin/pip; chmod +x env/bin/*'
    shell(root.parent, f"site=env/lib/python3.12/site-packages; {make}; {setup}")
    monkeypatch.setenv("PATH", f"{root.parent}/env/bin")
    monkeypatch.delenv("PYTHONPATH", raising=False)
    for command in ("pip list --format=json", "pip show -f attrs", "pip freeze | sort"):
        assert judge(root, command).verdict.runs_unasked is runs
    for command in ("pip list --outdated", "pip list --log x", "pip install x"):
        assert not judge(root, command).verdict.runs_unasked
    monkeypatch.setenv("PYTHONPATH", "src")
    assert not judge(root, "pip list").verdict.runs_unasked


@pytest.mark.parametrize("source", ["exported", "preset"])
@pytest.mark.parametrize(
    ("command", "name", "runs"),
    [
        ("pip list", "PYTHONPATH", False),
        ("timeout 9 pip freeze", "PIP_LOG", False),
        ("docker ps", "DOCKER_HOST", False),
        ("pip list", "PYTHONUNBUFFERED", True),
        ("docker ps", "PYTHONPATH", True),
    ],
)
def test_a_listing_asks_under_a_variable_that_it_obeys(
    root, monkeypatch, source, command, name, runs
):
    make = 'mkdir -p env/bin; echo "#!$PWD/env/bin/python3" > env/bin/pip; chmod +x env/bin/pip'
    shell(root.parent, make)
    monkeypatch.setenv("PATH", f"{root.parent}/env/bin")
    monkeypatch.delenv("PYTHONPATH", raising=False)
    decision = policy_for(root).judge(Effects(runs=command), tool="bash", **{source: {name: "src"}})
    assert (decision.verdict.runs_unasked, name in decision.reason) == (runs, not runs)


def test_tar_asks_where_the_workspace_supplies_a_decompressor(root, monkeypatch):
    shell(root, "mkdir bin; touch bin/gzip")
    monkeypatch.setenv("PATH", f"{root}/bin:/usr/bin")
    assert "decompressor" in judge(root, "tar -tf a.tgz").reason


def test_edits_mode_creates_empty_files_and_folders_in_the_workspace_and_no_more(root):
    for command in ("mkdir -p a/{b,c} && touch a/b/__init__.py", "cd src && mkdir ../docs"):
        assert judge(root, command, "edits").verdict == "allow"
        assert not judge(root, command, "edits").is_read_only
        assert judge(root, command, "ask").verdict == "ask"
        assert judge(root, command, "plan").verdict == "deny"
    for command in (
        *("mkdir ../x", "touch out/x", "mkdir -p ../new/../app/x", "mkdir -p .git/hooks"),
        *("touch .env", "touch $x", "mkdir -m 777 a", "touch -d 2001-01-01 f", "touch a > f"),
        *("LD_PRELOAD=x touch a", "./touch a", "ls | xargs touch", "touch a /proc/self/cwd/../x"),
        "cd $x; touch a",
    ):
        assert judge(root, command, "edits").verdict == "ask", command
    assert judge(root, "touch src/x", "edits", deny=["edit(src/**)"]).verdict == "deny"
    assert judge(root, "touch a", "edits", ask=["bash(touch *)"]).verdict == "ask"
