"""Text that a person has read and approved. `UPDATE_SNAPSHOTS=1 scripts/test` rewrites it."""

import os
import time
from pathlib import Path

import pytest

_FOLDER = Path(__file__).parent.parent / "snapshots"
# Read while tests are collected, because each test runs in an emptied environment.
_IS_UPDATING = bool(os.environ.get("UPDATE_SNAPSHOTS"))


def assert_snapshot(name, lines):
    path = _FOLDER / f"{name}.txt"
    text = "\n".join(line.rstrip() for line in lines).rstrip() + "\n"
    if _IS_UPDATING:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
    approved = path.read_text(encoding="utf-8") if path.exists() else ""
    assert text == approved, f"{path.name} differs. Set UPDATE_SNAPSHOTS=1, then read the change."


@pytest.fixture
def in_utc():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", "UTC")
        time.tzset()
        yield
    time.tzset()
