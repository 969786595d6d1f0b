"""Stores the bytes of files as they once were, in a bare git repository that needs no git.

Files are stored as they are, whatever `.gitattributes` and `autocrlf` say.
"""

import contextlib
import errno
import hashlib
import os
import re
import zlib
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import cached_property
from itertools import chain
from pathlib import Path

from agentrepl.core.fs import atomic
from agentrepl.core.undo_plans import BlobMissing

_NAME = re.compile(r"[0-9a-f]{40}")
_VERSION = 1
_CONFIG = (
    f"[core]\n\trepositoryformatversion = 0\n\tbare = true\n[agentrepl]\n\tversion = {_VERSION}\n"
)
_STORED_VERSION = re.compile(rb"\[agentrepl\]\s+version = (\d{1,9})")
_MAX_SYNCED_SINGLY = 200
PIECE_BYTES = 1 << 20


def name_of(data: bytes) -> str:
    """Return the blob that `put` would give."""
    return _name(len(data), [data])


class BlobStore:
    """Stores bytes under their hash, for any thread or process. The folder is made on first use.

    An object's modification time is when it was last wanted, which retention goes by.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.by_stamp: dict[str, str] = {}  # the blob of each file that was stored, by its stamp

    @cached_property
    def is_newer(self) -> bool:
        """Say whether a later version made the store. If so, nothing is added to it or removed."""
        with contextlib.suppress(OSError):
            found = _STORED_VERSION.search((self.folder / "config").read_bytes())
            return found is not None and int(found[1]) > _VERSION
        return False

    def put(self, data: bytes) -> str:
        """Store bytes and return their blob. Raises `OSError`, as on a full disk."""
        blob = name_of(data)
        if not self._has(blob):
            self._add(blob, [zlib.compress(_header(len(data)) + data, 1)])
        return blob

    def put_pieces(self, size_bytes: int, read: Callable[[], Iterator[bytes]]) -> str:
        """Store a file that is too large for memory. `read` goes through it from its start."""
        blob = _name(size_bytes, read())
        if not self._has(blob):
            self._add(blob, _packed(blob, size_bytes, read()))
        return blob

    def get(self, blob: str) -> bytes:
        """Return a blob's bytes. Raises `BlobMissing`."""
        return b"".join(self.pieces(blob))

    def pieces(self, blob: str) -> Iterator[bytes]:
        """Yield a blob's bytes in pieces. Raises `BlobMissing`, at the latest after the last."""
        digest = hashlib.sha1(usedforsecurity=False)
        for number, piece in enumerate(self._unpacked(blob)):
            digest.update(piece)
            yield piece if number else piece.partition(b"\0")[2]
        if digest.hexdigest() != blob:
            raise BlobMissing(blob)

    def size(self, blob: str) -> int:
        """Return a blob's size in bytes, without reading all of it. Raises `BlobMissing`."""
        found = re.match(rb"blob (\d{1,20})\0", next(self._unpacked(blob), b""))
        if not found:
            raise BlobMissing(blob)
        return int(found[1])

    def check(self, blob: str) -> None:
        """Raise `BlobMissing` unless the blob is whole."""
        for _ in self.pieces(blob):
            pass

    def keep(self, blob: str) -> bool:
        """Mark a blob as wanted now, and say whether it is there."""
        try:
            os.utime(self._find(blob))
        except (OSError, BlobMissing):
            return False
        return True

    def sync(self, blobs: Collection[str]) -> None:
        """Make these blobs outlast a power cut. Raises `OSError`."""
        if len(blobs) > _MAX_SYNCED_SINGLY:
            os.sync()
            return
        for blob in blobs:
            with open(self._path(blob), "rb", buffering=0) as file:
                os.fsync(file.fileno())

    def prepare(self) -> None:
        """Make the repository if it is missing. Raises `OSError`."""
        self._check_version()
        for folder in (*reversed(self.folder.parents), self.folder):
            if not folder.is_dir():
                folder.mkdir(mode=0o700, exist_ok=True)
        for name in ("objects", "refs"):
            (self.folder / name).mkdir(mode=0o700, exist_ok=True)
        for name, text in (("HEAD", "ref: refs/heads/main\n"), ("config", _CONFIG)):
            if not (self.folder / name).exists():
                _write(str(self.folder / name), [text.encode()])

    def _has(self, blob: str) -> bool:
        self._check_version()
        try:
            os.utime(self._path(blob))
            self.check(blob)
        except (OSError, BlobMissing):
            return False
        return True

    def _add(self, blob: str, packed: Iterable[bytes]) -> None:
        path = self._path(blob)
        if not os.path.isdir(os.path.dirname(path)):
            self.prepare()
            Path(path).parent.mkdir(mode=0o700, exist_ok=True)
        _write(path, packed)

    def _check_version(self) -> None:
        if self.is_newer:
            why = "a newer agentrepl made that store, so upgrade this one"
            raise OSError(errno.EROFS, why, str(self.folder))

    def _unpacked(self, blob: str) -> Iterator[bytes]:
        unpacker = zlib.decompressobj()
        try:
            with open(self._find(blob), "rb", buffering=0) as file:
                while not unpacker.eof:
                    packed = unpacker.unconsumed_tail or file.read(PIECE_BYTES)
                    if not (piece := unpacker.decompress(packed, PIECE_BYTES)) and not packed:
                        return
                    yield piece
        except (OSError, zlib.error) as error:
            raise BlobMissing(blob) from error

    def _find(self, blob: str) -> str:
        """Return the file to read a blob from. A subclass may look further than this store."""
        return self._path(blob)

    def _path(self, blob: str) -> str:
        if not _NAME.fullmatch(blob):  # it may come from a log
            raise BlobMissing(blob)
        return f"{self.folder}/objects/{blob[:2]}/{blob[2:]}"


def _header(size_bytes: int) -> bytes:
    return b"blob %d\0" % size_bytes


def _name(size_bytes: int, pieces: Iterable[bytes]) -> str:
    digest = hashlib.sha1(_header(size_bytes), usedforsecurity=False)
    for piece in pieces:
        digest.update(piece)
    return digest.hexdigest()


def _packed(blob: str, size_bytes: int, pieces: Iterator[bytes]) -> Iterator[bytes]:
    first = next(pieces, b"")
    # Compressing a video or an archive takes twenty times as long as copying it, for nothing.
    packer = zlib.compressobj(1 if len(zlib.compress(first, 1)) < len(first) / 2 else 0)
    digest = hashlib.sha1(usedforsecurity=False)
    for piece in chain([_header(size_bytes), first], pieces):
        digest.update(piece)
        yield packer.compress(piece)
    if digest.hexdigest() != blob:
        raise OSError(errno.ESTALE, "changed while it was being saved", "a file")
    yield packer.flush()


def _write(path: str, pieces: Iterable[bytes]) -> None:
    atomic.write(Path(path), pieces, temporary_name=f"tmp_obj_{os.urandom(6).hex()}")
