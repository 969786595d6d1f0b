"""How many dialogs a small feature costs: six edits, eight test and lint runs, and a commit."""

import pytest

from agentrepl.core.calls import Status
from agentrepl.core.decision import Mode
from agentrepl.model.scripted import Reply, Use
from tests.support.clock import FakeClock
from tests.support.desk import shell
from tests.support.dialogs import Script, run
from tests.support.sandbox import skip_without_sandbox
from tests.support.screen import ENTER, TAB, on_screen

PROJECT = """
git init -q --template=; git config user.name a; git config user.email a; mkdir src tests
echo 'A = 1' | tee src/a.py src/b.py >tests/test_a.py; touch tests/__init__.py
printf 'lint:\\n\\t! grep -r TODO src\\n' >Makefile; echo __pycache__ >.gitignore
git add -A; git commit -qm start
"""
TEST = "import unittest\n\nclass T(unittest.TestCase):\n    def test(self): pass\n"


def edits(*changes):
    names = ("file_path", "old_string", "new_string")
    return Reply(calls=[Use("edit", dict(zip(names, each, strict=True))) for each in changes])


@pytest.mark.parametrize(("mode", "dialogs"), [(Mode.ASK, 4), (Mode.AUTO, 0)])
async def test_a_feature_costs_few_dialogs_when_a_is_used(tmp_path, mode, dialogs):
    shell(tmp_path, PROJECT)
    if mode is Mode.AUTO:
        skip_without_sandbox()
    checks = (
        "python3 -m unittest",
        "make lint",
        "python3 -m unittest -v tests.test_b",
        "make lint",
    )
    script = Script(
        edits(("src/a.py", "1", "2"), ("src/b.py", "1", "2"), ("tests/test_b.py", "", TEST)),
        *map(run, checks),
        edits(("src/a.py", "2", "3"), ("src/c.py", "", "C = 1\n"), ("tests/test_a.py", "1", "3")),
        *map(run, checks),
        run("git add -A && git commit -m 'Add the feature'"),
    )
    asked = []
    async with on_screen(model=script, folder=tmp_path, mode=mode) as user:
        dialog = user.tab.dialog
        dialog.clock = FakeClock()
        await user.press("go", ENTER)
        while True:
            await user.until(lambda: dialog.is_parked or "Done." in user.text)
            if not dialog.is_parked:
                break
            box = dialog.box
            asked.append(box.question.subject)
            await user.press(TAB, "a" if "a" in box.question.choices else "y")
            while dialog.box is box:
                await user.press(ENTER)
        assert {row.call.status for row in user.tab.transcript.rows.values()} == {Status.SUCCEEDED}
    assert len(asked) == dialogs, asked
    assert shell(tmp_path, "git status -s; git log -1 --format=%s") == b"Add the feature\n"
