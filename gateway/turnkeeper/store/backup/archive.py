"""The file of a backup, in this order:

- A line: "turnkeeper backup", and the number of its format.
- Frames of two pieces, each after its length in four bytes. The first is records, as deflated
  MessagePack. If the last of them is a file, the second has its bytes, to save copying those.
- A line break, and a line: the summary, as JSON.
- A line: the SHA-256 of all that came before it.
"""

import hashlib
import os
import re
import stat
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import mkstemp
from typing import IO

import msgspec
from msgspec import Raw, Struct, json, msgpack
from msgspec.structs import replace

from turnkeeper.core.record.message import FORMAT
from turnkeeper.store.backup.records import BackupError, File, Message, Record, Session

_MAGIC = b"turnkeeper backup "
_FIRST_LINE = re.compile(_MAGIC + rb"(\d{1,9})\n")
_LAST_LINES = re.compile(rb"\n(?P<summary>[^\n]*)\n(?P<seal>sha256 [0-9a-f]{64}\n)\Z")
_LONGEST_ENDING = 4096
_FRAME = 128 * 1024
"""Bytes of records. A frame is one write of a restore, which must not hold Redis up."""
_READ = 1024**2
_ANOTHER = "Copy it again from where it was made, or use another backup."


class Summary(Struct, kw_only=True):
    began_at: float
    store: str
    namespace: str
    messages: int = 0
    open: int = 0
    """Those of the messages that have no outcome yet."""
    sessions: int = 0

    def count(self, record: Record) -> None:
        if type(record) is Message:
            self.messages += not record.replaces
            self.open += record.expires_at is None
        elif type(record) is Session:
            self.sessions += 1


def write(
    file: IO[bytes], records: Iterable[Record], summary: Summary, on_frame: Callable[[], None]
) -> None:
    """It counts the records into `summary` as it goes."""
    digest = hashlib.sha256()

    def put(*pieces: bytes) -> None:
        for piece in pieces:
            digest.update(piece)
            file.write(piece)

    put(b"%s%d\n" % (_MAGIC, FORMAT))
    for frame in _frames(records, summary):
        put(*(each for piece in frame for each in (len(piece).to_bytes(4), piece)))
        del frame  # Or one file is still held while the next is read.
        on_frame()
    put(b"\n", json.encode(summary), b"\n")
    file.write(_seal(digest.hexdigest()))


def _frames(records: Iterable[Record], summary: Summary) -> Iterator[tuple[bytes, bytes]]:
    encoded: list[Raw] = []
    size = 0
    for record in records:
        summary.count(record)
        data = b""
        if type(record) is File:
            record, data = replace(record, data=b""), record.data
        encoded.append(Raw(msgpack.encode(record)))
        size += len(encoded[-1])
        if data or size >= _FRAME:
            yield _deflated(encoded), data
            encoded, size = [], 0
    yield _deflated(encoded), b""


def _deflated(records: list[Raw]) -> bytes:
    return zlib.compress(msgpack.encode(records), 1)


def _seal(digest: str) -> bytes:
    return f"sha256 {digest}\n".encode()


class Archive:
    """A backup that has been read through, and found whole. Making one raises `BackupError`."""

    def __init__(self, file: IO[bytes], on_progress: Callable[[int, int], None]) -> None:
        self._file = file
        self.size = os.fstat(file.fileno()).st_size
        self.format = self._read_format()
        self._start = file.tell()
        file.seek(max(self.size - _LONGEST_ENDING, 0))
        ending = _LAST_LINES.search(file.read())
        if not ending:
            raise BackupError(f"{file.name} is cut short, or its end is damaged", _ANOTHER)
        self._end = self.size - len(ending[0])
        if self._digest(self.size - len(ending["seal"]), on_progress) != ending["seal"]:
            raise self._damaged("its checksum does not match")
        with self._decoding():
            self.summary = json.decode(ending["summary"], type=Summary)

    def batches(self) -> Iterator[list[Record]]:
        decoder = msgpack.Decoder(list[Record])
        self._file.seek(self._start)
        while self._file.tell() < self._end:
            with self._decoding():
                batch = decoder.decode(zlib.decompress(self._piece()))
            if (data := self._piece()) and type(batch[-1]) is File:
                batch[-1].data = data
            yield batch

    def _piece(self) -> bytes:
        return self._file.read(int.from_bytes(self._file.read(4)))

    def _read_format(self) -> int:
        name, line = self._file.name, self._file.readline(64)
        if found := _FIRST_LINE.fullmatch(line):
            if (number := int(found[1])) <= FORMAT:
                return number
            raise BackupError(
                f"{name} was written by a newer Turnkeeper (format {number}; this one reads up to"
                f" {FORMAT})",
                "Upgrade Turnkeeper.",
            )
        if _MAGIC.startswith(line.rstrip(b"0123456789")):
            raise BackupError(f"{name} is {'cut short' if line else 'empty'}", _ANOTHER)
        if line.startswith(_MAGIC):
            raise self._damaged("its first line has been changed")
        raise BackupError(
            f"{name} is not a Turnkeeper backup",
            "Name a file that `turnkeeper backup` wrote. Unpack or decrypt it first, if need be.",
        )

    def _digest(self, length: int, on_progress: Callable[[int, int], None]) -> bytes:
        digest = hashlib.sha256()
        self._file.seek(0)
        for done in range(0, length, _READ):
            digest.update(self._file.read(min(_READ, length - done)))
            on_progress(done, length)
        return _seal(digest.hexdigest())

    @contextmanager
    def _decoding(self) -> Iterator[None]:
        try:
            yield
        except (zlib.error, msgspec.DecodeError):
            raise self._damaged("a part of it cannot be decoded") from None

    def _damaged(self, how: str) -> BackupError:
        return BackupError(f"{self._file.name} is damaged: {how}", _ANOTHER)


@contextmanager
def opened(path: Path, on_progress: Callable[[int, int], None]) -> Iterator[Archive]:
    with _explained("read", path):
        if not stat.S_ISREG(path.stat().st_mode):  # It is read twice, which no pipe can be.
            raise BackupError(f"{path} is not a regular file")
        file = path.open("rb")
    with file:
        with _explained("read", path):
            archive = Archive(file, on_progress)
        yield archive


@contextmanager
def created(path: Path, *, overwrite: bool) -> Iterator[IO[bytes]]:
    """A file that only its owner can read, and that gets its name when it is whole and on disk."""
    with _explained("write", path):
        _require_free(path, overwrite)
        descriptor, draft = mkstemp(".partial", ".turnkeeper-backup-", path.parent)
        try:
            with os.fdopen(descriptor, "wb") as file:
                yield file
            _require_free(path, overwrite)
            put_in_place(Path(draft), path)
        finally:
            Path(draft).unlink(missing_ok=True)


def put_in_place(draft: Path, path: Path) -> None:
    """Rename a file, so that not even a power cut leaves part of it under the new name."""
    _sync(draft)
    draft.replace(path)
    _sync(path.parent)


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _require_free(path: Path, overwrite: bool) -> None:
    if not path.parent.is_dir():
        raise BackupError(f"cannot write {path}: there is no folder {path.parent}")
    if not os.path.lexists(path):
        return
    if path.is_symlink() or not path.is_file():
        raise BackupError(f"{path} is not a regular file", "Give the name of a new file.")
    with path.open("rb") as file:
        if not _MAGIC.startswith(file.read(len(_MAGIC))):
            raise BackupError(f"{path} exists, and is not a backup", "Choose another name.")
    if not overwrite:
        raise BackupError(f"{path} exists", "Choose another name, or add --overwrite.")


@contextmanager
def _explained(verb: str, path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise BackupError(f"cannot {verb} {path}: {error.strerror}") from None
