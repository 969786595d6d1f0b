"""Scratch git repositories, and worktrees of them."""

import subprocess

from agentrepl.agent.worktrees import lifecycle
from agentrepl.core.config.settings import WorktreeSettings
from tests.support.files import write

LINES = "".join(f"{number}\n" for number in range(1, 21))


def git(folder, *arguments):
    identity = ("-c", "user.name=T", "-c", "user.email=t@example.com")
    done = subprocess.run(
        ["git", *identity, *arguments], cwd=folder, capture_output=True, text=True, check=True
    )
    return done.stdout.strip()


def commit(folder, files=None):
    write(folder, files or {})
    git(folder, "add", "-A")
    git(folder, "commit", "-qm", "work", "--allow-empty")


def repository(folder, files):
    folder.mkdir(exist_ok=True)
    git(folder, "init", "-qb", "main", "--template=")
    commit(folder, files)
    return folder


def worktree_of(folder, **settings):
    return lifecycle.create(folder, WorktreeSettings(**settings))[0]


def replace_line(path, number, text):
    lines = path.read_text().split("\n")
    lines[number - 1] = text
    path.write_text("\n".join(lines))


def contents(folder):
    found = (each for each in folder.rglob("*") if ".git" not in each.relative_to(folder).parts)
    return {str(each.relative_to(folder)): each.read_bytes() for each in found if each.is_file()}
