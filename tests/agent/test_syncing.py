"""The log reaches the disk as a turn ends, without the event loop waiting for it."""

import errno
import os
import threading

from agentrepl.core.events import Noticed, Outcome
from agentrepl.store.log import Log
from tests.support.mock_api import Reply
from tests.support.stored import path_of


async def test_the_whole_turn_and_the_logs_name_are_synced_in_a_thread(start, monkeypatch):
    synced, fsync = {}, os.fsync

    def noting(descriptor):
        status = os.fstat(descriptor)
        synced[status.st_ino] = status.st_size, threading.current_thread()
        fsync(descriptor)

    monkeypatch.setattr(os, "fsync", noting)
    log = Log()
    async with start(Reply("Done."), log=log) as rig:
        await rig.ask()
        size, thread = synced[path_of(log).stat().st_ino]
        assert size == path_of(log).stat().st_size
        assert thread is not threading.current_thread()
        assert log.folder.stat().st_ino in synced
    log.close()


async def test_a_disk_that_fails_to_sync_gets_one_warning(start, monkeypatch):
    def failing(descriptor):
        raise OSError(errno.EIO, "Input/output error")

    monkeypatch.setattr(os, "fsync", failing)
    log = Log()
    async with start(Reply("One."), Reply("Two."), log=log) as rig:
        assert [(await rig.ask()).outcome for _ in range(2)] == [Outcome.DONE] * 2
        assert sum("did not confirm" in each.text for each in rig.of(Noticed)) == 1
    log.close()
