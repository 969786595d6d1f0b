"""A plain git command runs unasked in the sandbox, unless git could start the project's code."""

import pytest

from tests.support.desk import shell
from tests.support.judging import judge, make_project

HOOK = "mkdir .git/hooks; touch .git/hooks/post-checkout; chmod +x .git/hooks/*"


@pytest.mark.parametrize(
    ("setup", "command", "doubt"),
    [
        (HOOK, "git stash --keep-index", "the hook post-checkout"),
        (HOOK, "git commit -m a", ""),
        ("git config core.hooksPath hooks", "git switch topic", "a hook that it checks out"),
        ("git config core.hooksPath hooks", "git commit -m a", ""),
        ("git config core.hooksPath /dev/null", "git switch topic", ""),
        ("git config gpg.program ./sign", "git commit -m a", "gpg.program"),
        ("git config gpg.ssh.program $(type -P true)", "git commit -m a", ""),
        ("git config diff.external 'sh show'", "git add f && git diff --cached", "diff.external"),
        ("git config diff.external 'cat -v'", "git add f && git diff --cached", ""),
    ],
)
def test_it_asks_only_where_git_could_start_such_code(tmp_path, setup, command, doubt):
    root = make_project(tmp_path)
    shell(root, f"git init -q --template=; {setup}")
    decision = judge(root, command, "auto", has_sandbox=True)
    assert decision.repository == root
    assert decision.verdict == ("ask" if doubt else "allow") and doubt in decision.reason
