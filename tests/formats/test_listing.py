"""The stored state before a command, from which a crash is recovered, reads back."""

import shutil

import pytest

from agentrepl.core.undo_plans import BlobMissing
from agentrepl.undo.coverage import Gap
from agentrepl.undo.objects import BlobStore
from agentrepl.undo.snapshot import load_listing
from tests.support.released import V1

LISTING = "da12843ca84465681da5b6435d29b4fd4d8b8d92"


def test_the_sample_has_its_files_its_backups_and_its_gaps(tmp_path):
    objects = BlobStore(shutil.copytree(V1 / "listing", tmp_path / "store"))
    snapshot = load_listing(LISTING, objects)
    held = [objects.get(snapshot.at(name).blob) for name in ("src/a.py", ".env", "link")]
    assert held == [b"print(1)\n", b"A=1\n", b"src/a.py"]
    assert snapshot.at("node_modules/x").gap is Gap.IGNORED


def test_a_listing_of_a_later_version_is_not_read(tmp_path):
    objects = BlobStore(tmp_path)
    record = b'{"version": 2, "time_ns": 0, "head_log_bytes": 0, "tree": null, "backups": {}}'
    with pytest.raises(BlobMissing):
        load_listing(objects.put(record), objects)


def test_the_tree_of_an_added_folder_reads_back(tmp_path):
    objects = BlobStore(tmp_path)
    file = objects.put(b"old\n")
    folder = objects.put(b'{"a":["%s",null,true,1,4,33188,7,1]}' % file.encode())
    record = (
        b'{"version":1,"time_ns":0,"head_log_bytes":0,"tree":null,"backups":{},'
        b'"added":{"/lib":["%s",null,false,1,0,16877,6,1]}}' % folder.encode()
    )
    assert load_listing(objects.put(record), objects).at("/lib/a").blob == file
