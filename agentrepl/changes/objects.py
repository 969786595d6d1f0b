"""The bytes of files as they once were, in a bare git repository that needs no git."""

import contextlib
import errno
import hashlib
import os
import re
import zlib
from functools import cached_property
from pathlib import Path

_NAME = re.compile(r"[0-9a-f]{40}")
_VERSION = 1
_CONFIG = (
    f"[core]\n\trepositoryformatversion = 0\n\tbare = true\n[agentrepl]\n\tversion = {_VERSION}\n"
)
_STORED_VERSION = re.compile(rb"\[agentrepl\]\s+version = (\d{1,9})")


class Gone(Exception):
    """The snapshot was removed, or is damaged."""


def name_of(data: bytes) -> str:
    """The blob that `put` would give."""
    digest = hashlib.sha1(_header(data), usedforsecurity=False)
    digest.update(data)
    return digest.hexdigest()


class Objects:
    """For any thread or process. The folder is made on first use.

    An object's modification time is when it was last wanted, which retention goes by.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    @cached_property
    def is_newer(self) -> bool:
        """Then nothing is added to it or removed. Reading is safe, as a blob's name checks it."""
        with contextlib.suppress(OSError):
            found = _STORED_VERSION.search((self.folder / "config").read_bytes())
            return found is not None and int(found[1]) > _VERSION
        return False

    def put(self, data: bytes) -> str:
        """Raises `OSError`, as on a full disk."""
        self._check_version()
        blob = name_of(data)
        with contextlib.suppress(Gone):
            if self.keep(blob) and self._read(blob) == data:
                return blob
        packed = zlib.compress(_header(data) + data, 1)
        try:
            _write(self._path(blob), packed)
        except FileNotFoundError:
            self.prepare()
            Path(self._path(blob)).parent.mkdir(mode=0o700, exist_ok=True)
            _write(self._path(blob), packed)
        return blob

    def get(self, blob: str) -> bytes:
        """Raises `Gone`."""
        data = self._read(blob)
        if name_of(data) != blob:
            raise Gone(blob)
        return data

    def keep(self, blob: str) -> bool:
        """Mark it as wanted now. False if it is not there."""
        try:
            os.utime(self._path(blob))
        except (OSError, Gone):
            return False
        return True

    def prepare(self) -> None:
        """Raises `OSError`."""
        self._check_version()
        for folder in (*reversed(self.folder.parents), self.folder):
            if not folder.is_dir():
                folder.mkdir(mode=0o700, exist_ok=True)
        for name in ("objects", "refs"):
            (self.folder / name).mkdir(mode=0o700, exist_ok=True)
        for name, text in (("HEAD", "ref: refs/heads/main\n"), ("config", _CONFIG)):
            if not (self.folder / name).exists():
                _write(str(self.folder / name), text.encode())

    def _check_version(self) -> None:
        if self.is_newer:
            why = "a newer agentrepl made that store, so upgrade this one"
            raise OSError(errno.EROFS, why, str(self.folder))

    def _read(self, blob: str) -> bytes:
        try:
            with open(self._path(blob), "rb", buffering=0) as file:
                return zlib.decompress(file.read()).partition(b"\0")[2]
        except (OSError, zlib.error) as error:
            raise Gone(blob) from error

    def _path(self, blob: str) -> str:
        if not _NAME.fullmatch(blob):  # it may come from a log
            raise Gone(blob)
        return f"{self.folder}/objects/{blob[:2]}/{blob[2:]}"


def _header(data: bytes) -> bytes:
    return b"blob %d\0" % len(data)


def _write(path: str, data: bytes) -> None:
    draft = f"{os.path.dirname(path)}/tmp_obj_{os.urandom(6).hex()}"
    fd = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
    try:
        with open(fd, "wb") as file:
            file.write(data)
        os.replace(draft, path)
    except BaseException:
        with contextlib.suppress(OSError):
            os.unlink(draft)
        raise
