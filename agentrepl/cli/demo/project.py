"""This module makes a small project with a real bug, in a folder that lasts as long as the demo."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

TEST_COMMAND = "python3 -m unittest"
EXAMPLES_COMMAND = "python3 update_examples.py"  # which says nothing of what it will write
BILL = "splitbill/bill.py"
TESTS = "tests/test_bill.py"

BUG = """\
    share = round(cents / people)
    return [share for seat in range(people)]"""
FIX = """\
    share, spare = divmod(cents, people)
    return [share + (seat < spare) for seat in range(people)]"""

_FILES = {
    "README.md": f"""\
# splitbill

Splits a restaurant bill, tip included, so that the shares add up to the cent.

Run the tests with `{TEST_COMMAND}`. `{EXAMPLES_COMMAND}` rewrites the examples.

## Examples

    $100.00: Ada pays $33.33, Ben pays $33.33, Cy pays $33.33
    $20.00: Ada pays $6.67, Ben pays $6.67, Cy pays $6.67
""",
    "update_examples.py": '''\
"""Rewrite the README's examples with what the code gives now."""

from pathlib import Path

from splitbill.receipt import dollars, receipt

readme = Path(__file__).with_name("README.md")
text = readme.read_text().partition("## Examples")[0] + "## Examples\\n\\n"
for cents in (10000, 2000):
    text += f"    {dollars(cents)}: {', '.join(receipt(cents, ['Ada', 'Ben', 'Cy']))}\\n"
readme.write_text(text)
''',
    ".gitignore": "__pycache__/\n",
    "splitbill/__init__.py": '"""Share a bill fairly."""\n',
    BILL: f'''\
"""Money is counted in whole cents, never in floats."""


def with_tip(cents, percent):
    """The bill plus a tip, rounded down to a cent."""
    return cents + cents * percent // 100


def split_evenly(cents, people):
    """One share for each person. The shares add up to the bill."""
    if people < 1:
        raise ValueError("somebody has to pay")
{BUG}
''',
    "splitbill/receipt.py": '''\
"""What each guest is shown."""

from splitbill.bill import split_evenly, with_tip


def dollars(cents):
    return f"${cents // 100}.{cents % 100:02}"


def receipt(cents, guests, tip_percent=0):
    shares = split_evenly(with_tip(cents, tip_percent), len(guests))
    return [f"{guest} pays {dollars(share)}" for guest, share in zip(guests, shares)]
''',
    "tests/__init__.py": "",
    TESTS: """\
import unittest

from splitbill.bill import split_evenly, with_tip
from splitbill.receipt import receipt


class BillTest(unittest.TestCase):
    def test_tip_is_added(self):
        self.assertEqual(with_tip(5000, 18), 5900)

    def test_even_bill_gives_equal_shares(self):
        self.assertEqual(split_evenly(9000, 3), [3000, 3000, 3000])

    def test_shares_add_up_to_the_bill(self):
        self.assertEqual(sum(split_evenly(10000, 3)), 10000)

    def test_somebody_has_to_pay(self):
        with self.assertRaises(ValueError):
            split_evenly(10000, 0)

    def test_receipt_names_each_guest(self):
        lines = receipt(4000, ["Ada", "Ben"], tip_percent=10)
        self.assertEqual(lines, ["Ada pays $22.00", "Ben pays $22.00"])
""",
}


@contextmanager
def scratch_project() -> Iterator[Path]:
    """Make the project, and yield its folder. Meanwhile `python3` is agentrepl's interpreter.

    The machine's own may be missing, a version manager's dead shim, or macOS's install prompt.
    Ours writes no bytecode, so that a preview lists only what a command is for.
    """
    with tempfile.TemporaryDirectory(prefix="agentrepl-demo-", ignore_cleanup_errors=True) as name:
        root, programs = Path(name).resolve() / "splitbill", Path(name) / "bin"
        for path, text in _FILES.items():
            (root / path).parent.mkdir(parents=True, exist_ok=True)
            (root / path).write_text(text, encoding="utf-8")
        _commit(root)
        programs.mkdir()
        (programs / "python3").symlink_to(os.path.realpath(sys.executable))
        search_path = f"{programs}{os.pathsep}{os.environ.get('PATH', os.defpath)}"
        with _variables(PATH=search_path, PYTHONDONTWRITEBYTECODE="1"):
            yield root


def _commit(root: Path) -> None:
    """Commit the project, so that the dialog's checks are real. Without git it stays a folder."""
    alone = {"PATH": os.environ.get("PATH", os.defpath), "GIT_CONFIG_NOSYSTEM": "1"}
    git = ["git", "-c", "user.name=demo", "-c", "user.email=demo@example.invalid"]
    with suppress(OSError, subprocess.SubprocessError):
        for step in (["init"], ["add", "."], ["commit", "-m", "Split a bill"]):
            subprocess.run(
                [*git, *step], cwd=root, env=alone, capture_output=True, check=True, timeout=5
            )


@contextmanager
def _variables(**values: str) -> Iterator[None]:
    before = {name: os.environ[name] for name in values if name in os.environ}
    os.environ.update(values)
    try:
        yield
    finally:
        for name in values:
            os.environ.pop(name, None)
        os.environ.update(before)
