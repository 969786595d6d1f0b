"""Tells what each call changed on disk."""

import asyncio
import os
import shutil
import tempfile
from pathlib import Path

from agentrepl.changes.objects import Objects


class Tracker:
    """With no `objects`, it keeps a store of its own until it is closed."""

    def __init__(self, objects: Objects | None) -> None:
        self._is_temporary = objects is None
        name = f"agentrepl-snapshots-{os.urandom(8).hex()}"
        self.objects = objects or Objects(Path(tempfile.gettempdir(), name))

    async def aclose(self) -> None:
        if self._is_temporary:
            await asyncio.to_thread(shutil.rmtree, self.objects.folder, ignore_errors=True)
