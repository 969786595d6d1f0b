"""A real folder with a ledger of what was done to it, for undo without an agent."""

import os
import stat
import subprocess

from agentrepl.core.calls import Facts, Result
from agentrepl.core.events import CallFinished, FilesRestored
from agentrepl.core.fs.workspace import Workspace
from agentrepl.undo import apply as undo_apply
from agentrepl.undo import planner, review
from agentrepl.undo.files import WorkingTree
from agentrepl.undo.ledger import Ledger
from agentrepl.undo.objects import BlobStore
from agentrepl.undo.states import describe


def tree(root, *, folders=False):
    """Each name's mode and bytes."""
    found = {}
    for folder, inner, names in os.walk(root):
        for path in (os.path.join(folder, name) for name in inner + names):
            mode, name = os.lstat(path).st_mode, os.path.relpath(path, root)
            if stat.S_ISLNK(mode):
                found[name] = mode, os.fsencode(os.readlink(path))
            elif stat.S_ISREG(mode):
                with open(path, "rb") as file:
                    found[name] = mode, file.read()
            elif folders:
                found[name] = stat.S_IFDIR, b""
    return found


def shell(root, command):
    return subprocess.run(
        ["bash", "-ec", command], cwd=root, check=True, capture_output=True
    ).stdout


class Desk:
    def __init__(self, folder):
        self.root = folder / "project"
        self.root.mkdir(exist_ok=True)
        self.files = WorkingTree(Workspace(self.root), BlobStore(folder / "snapshots"))
        self.ledger = Ledger()

    def user(self, command):
        shell(self.root, command)

    def call(self, command, uncovered=""):
        before = self._states()
        shell(self.root, command)
        after = self._states()
        changes = tuple(
            describe(name, before.get(name), after.get(name), self.files.objects)
            for name in sorted(before | after)
            if before.get(name) != after.get(name)
        )
        call_id = f"call{len(self.ledger.calls) + 1}"
        facts = Facts(changes=changes, uncovered=uncovered)
        self.ledger.apply(CallFinished(call_id, Result.succeeded("", facts)))
        return call_id

    def plan(self, *call_ids):
        return planner.plan_undo(self.ledger, self.files, call_ids)

    def apply(self, plan):
        undo_apply.apply(plan, self.files)
        self.ledger.apply(FilesRestored(plan.direction.value, plan.call_ids, plan.changes))

    def undo(self, *call_ids):
        self.apply(self.plan(*call_ids))

    def redo(self, *call_ids):
        self.apply(planner.plan_redo(self.ledger, self.files, call_ids))

    def revert(self, change, hunk=None):
        self.apply(planner.plan_revert(self.ledger, self.files, [change], hunk))

    def net(self, *call_ids):
        return review.net_changes(self.ledger, self.files, call_ids or None)

    def words(self, name="f"):
        return " ".join((self.root / name).read_text().split())

    def tree(self):
        return tree(self.root, folders=True)

    def _states(self):
        return {name: self.files.state(name) for name in tree(self.root)}


# What is there, and a command that changes it.
KINDS = {
    "edit": ("seq 30 > f", "sed -i 's/^2$/b/;25d' f"),
    "creation": (":", "mkdir -p a/b; echo x > a/b/f"),
    "deletion": ("mkdir -p a/b; echo x > a/b/f; chmod 755 a/b/f", "rm -r a"),
    "empty files": (": > e; : > f; echo x > g", "rm e; : > n; echo x > f; : > g"),
    "modes": ("echo x | tee f g", "chmod +x f g; echo y >> g"),
    "links": ("ln -s a l; ln -s b m", "ln -sfn c l; rm m; ln -s /nowhere n"),
    "file and link": ("echo x > f; ln -s f l", "rm f l; ln -s l f; echo y > l"),
    "CRLF": (r"printf 'a\r\nb\r\nc\n' > f", r"printf 'a\r\nB\r\nc\r\n' > f"),
    "no final newline": (r"printf 'a\nb' | tee f g", r"printf 'A\nb' > f; echo >> g"),
    "not UTF-8": (r"printf 'caf\351\n\f\n' > f", r"printf '\377\n' >> f"),
    "UTF-16": (r"printf '\377\376a\0\n\0' > f", r"printf 'b\0\n\0' >> f"),
    "odd names": (
        r"""echo x | tee -- 'a b' 'q"\' $'t\tn\n' -n é $'\351' > 'c d'""",
        "for f in ./*; do echo y >> \"$f\"; done; : > 'e f'; rm 'c d'",
    ),
    "binary": (r"printf '\0\1' | tee f g", r"(printf '\0'; seq 500) | tee f n; rm g"),
    "file to folder": ("echo x > f", "rm f; mkdir -p f/g; echo y > f/g/h"),
    "folder to file": ("mkdir -p f/g; echo y > f/g/h", "rm -r f; echo x > f"),
    "folder to link": ("mkdir d e; echo 1 > d/f; echo 2 > e/f", "rm -r d; ln -s e d"),
}
