"""A snapshot that goes by the kernel's word equals one that looks at every file."""

import os
import random
import shutil
import sys
from contextlib import closing, suppress

import pytest

from agentrepl.undo import inotify
from agentrepl.undo.objects import BlobStore, name_of
from agentrepl.undo.scanner import FileSaver, Scanner

FOLDERS = ["a", "b", "a/in", "b/in", "a/in/deep"]


def files_of(entry, folder=""):
    found = {}
    for name, inner in entry.entries.items():
        path = f"{folder}/{name}"
        found |= files_of(inner, path) if inner.is_folder else {path: inner.state}
    return found


def meddle(root, chance):
    folder, other = (root / name for name in chance.sample(FOLDERS, 2))
    file = folder / chance.choice("xy")
    steps = [
        lambda: folder.mkdir(parents=True),
        lambda: folder.mkdir(parents=True),
        # Each write changes the size, since the clock may not have moved.
        lambda: file.write_text((file.read_text() if file.exists() else "") + "more"),
        lambda: file.write_text((file.read_text() if file.exists() else "") + "text"),
        lambda: file.chmod(chance.choice([0o600, 0o755])),
        lambda: folder.rename(other),
    ]
    with suppress(OSError):
        chance.choice(steps + [lambda: shutil.rmtree(folder)] * (chance.random() < 0.3))()


@pytest.fixture
def root(tmp_path):
    (tmp_path / "root").mkdir()
    return tmp_path / "root"


def snapshot(scanner):
    return files_of(scanner.snapshot(lambda: None))


def settled(scanner):
    """Until every time in the tree is old enough for a folder to be passed through."""
    while not all_settled(scanner.snapshot(lambda: None)):
        pass


def all_settled(entry):
    return entry.is_settled and all(map(all_settled, entry.entries.values()))


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("most_watches", [inotify.MAX_WATCHES, 2])
def test_whatever_happens_between_snapshots_is_seen(
    root, tmp_path, monkeypatch, seed, most_watches
):
    monkeypatch.setattr(inotify, "MAX_WATCHES", most_watches)
    chance, objects = random.Random(seed), BlobStore(tmp_path / "store")
    with closing(Scanner(root, FileSaver(objects))) as scanner:
        for _ in range(25):
            settled(scanner)
            for _ in range(chance.randrange(1, 5)):
                meddle(root, chance)
            with closing(Scanner(root, FileSaver(objects))) as fresh:
                assert snapshot(scanner) == snapshot(fresh)


def test_a_write_through_a_hard_link_is_seen(root, tmp_path):
    (root / "a").mkdir()
    (root / "a/x").write_text("old")
    os.link(root / "a/x", tmp_path / "outside")
    with closing(Scanner(root, FileSaver(BlobStore(tmp_path / "store")))) as scanner:
        settled(scanner)
        before = snapshot(scanner)
        (tmp_path / "outside").write_text("newer")
        assert snapshot(scanner) != before


@pytest.mark.parametrize("lack", ["Linux", "ctypes"])
def test_without_inotify_a_change_is_still_seen(tmp_path, monkeypatch, lack):
    if lack == "Linux":
        monkeypatch.setattr(sys, "platform", "darwin")
    else:
        monkeypatch.setitem(sys.modules, "ctypes", None)
    monkeypatch.setattr("agentrepl.undo.scanner.is_settled", lambda *_: True)
    (folder := tmp_path / "plain").mkdir()
    scanner = Scanner(folder, FileSaver(BlobStore(tmp_path / "kept")))
    for text in (b"a", b"bb", b"ccc"):
        (folder / "f").write_bytes(text)
        assert scanner.snapshot(lambda: None).entries["f"].blob == name_of(text)
