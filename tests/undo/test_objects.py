import os
import stat
import subprocess

import pytest

from agentrepl.core.calls import ChangeKind
from agentrepl.core.undo_plans import BlobMissing
from agentrepl.undo.objects import BlobStore
from agentrepl.undo.states import describe, state_of


@pytest.fixture
def objects(tmp_path):
    return BlobStore(tmp_path / "data/store")


def test_git_reads_the_store_and_only_its_owner_may(objects, tmp_path):
    blob = objects.put(b"hello\n")
    assert blob == "ce013625030ba8dba906f756967f9e9ca394464a"
    git = ["git", f"--git-dir={objects.folder}"]
    assert subprocess.check_output([*git, "cat-file", "blob", blob]) == b"hello\n"
    subprocess.run([*git, "fsck", "--strict"], check=True, capture_output=True)
    assert not any(path.stat().st_mode & 0o077 for path in tmp_path.rglob("*"))


def test_a_store_in_the_first_format_is_read(objects):
    path = objects.folder / "objects/ce/013625030ba8dba906f756967f9e9ca394464a"
    path.parent.mkdir(parents=True)
    path.write_bytes(bytes.fromhex("78014bcac94f523063c848cdc9c9e702001dc50414"))
    assert objects.get("ce013625030ba8dba906f756967f9e9ca394464a") == b"hello\n"


@pytest.mark.parametrize("damage", ["empty", "swapped"])
def test_a_damaged_object_is_gone_until_it_is_put_again(objects, damage):
    blob, other = objects.put(b"a"), objects.put(b"b")
    path, other_path = (objects.folder / "objects" / b[:2] / b[2:] for b in (blob, other))
    path.write_bytes(b"" if damage == "empty" else other_path.read_bytes())
    with pytest.raises(BlobMissing):
        objects.get(blob)
    assert objects.get(objects.put(b"a")) == b"a"


@pytest.mark.parametrize("blob", ["0" * 40, "", "../../config"])
def test_an_unknown_name_is_gone(objects, blob):
    with pytest.raises(BlobMissing):
        objects.get(blob)


def test_a_links_state_is_its_target_and_a_fifo_has_none(objects, tmp_path):
    (tmp_path / "link").symlink_to("nowhere")
    state = state_of(tmp_path / "link", objects)
    assert stat.S_ISLNK(state.mode) and objects.get(state.blob) == b"nowhere"
    assert state_of(tmp_path / "missing", objects) is None
    os.mkfifo(tmp_path / "fifo")
    with pytest.raises(OSError, match="not a regular file"):
        state_of(tmp_path / "fifo", objects)


@pytest.mark.parametrize(
    ("data", "added", "is_binary"),
    [(b"a\nb\n", 2, False), (b"\0\1", 0, True), (b"a\n" * 60_000, 0, False)],
    ids=["text", "binary", "huge"],
)
def test_only_text_of_a_modest_size_is_diffed(objects, tmp_path, data, added, is_binary):
    (tmp_path / "a").write_bytes(data)
    change = describe("a", None, state_of(tmp_path / "a", objects), objects)
    assert (change.kind, change.added, change.is_binary) == (ChangeKind.CREATED, added, is_binary)
    assert objects.get(change.after.blob) == data
