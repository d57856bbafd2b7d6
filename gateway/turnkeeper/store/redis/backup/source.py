"""Backing up a Redis that gateways are writing to.

Redis has no snapshot for a client, and one script over everything would stop them all. But every
write is to one session and its messages, so it is enough to read in short scripts, in this order:

1. State. A cursor is then no further on than the messages that are listed after it.
2. The keys, which include those of all messages that were accepted before we began.
3. The closed messages. One that is open is put off.
4. Each session, in one script with the messages that it holds, and those put off for it. So it
   agrees with them, and with their steps, whatever has become of them since.
5. Again the closed messages that have a label, since a retry may have run in the meantime.
"""

import sqlite3
from binascii import Error as NotBase64
from binascii import a2b_base64
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing
from typing import Any

from msgspec import DecodeError, json
from msgspec.structs import replace
from redis.asyncio import Redis

from turnkeeper.store.backup.records import (
    BackupError,
    Clock,
    File,
    Mail,
    Message,
    Record,
    Session,
    SetAside,
    State,
    Step,
    session_of,
)
from turnkeeper.store.redis import packing, replies
from turnkeeper.store.redis.backup.catalog import Catalog
from turnkeeper.store.redis.backup.namespace import Namespace

_FIELDS_IN_A_STEP = 500
_AGAIN = "Run the backup again."


class RedisSource:
    def __init__(self, namespace: Namespace) -> None:
        self._redis = namespace

    def records(self, expect: Callable[[int], None]) -> Generator[Record, None, None]:
        try:
            with closing(Catalog()) as catalog:
                yield from _Walk(self._redis, catalog).records(expect)
        except sqlite3.DatabaseError as error:
            raise BackupError(
                f"cannot keep the list of Redis's keys in a temporary file: {error}",
                "Set TMPDIR to a folder with room for 300 bytes a message.",
            ) from None
        except (NotBase64, DecodeError, UnicodeDecodeError):
            raise BackupError("Redis holds a value that Turnkeeper did not write") from None
        finally:
            self._redis.disconnect()


class _Walk:
    def __init__(self, redis: Namespace, catalog: Catalog) -> None:
        self._redis = redis
        self._catalog = catalog

    def records(self, expect: Callable[[int], None]) -> Iterator[Record]:
        redis = self._redis
        server = redis.server()
        if not redis.run("read_clock"):
            raise BackupError(
                f"no gateway has run here: Redis has nothing in the namespace {redis.name}",
                "Name its config with --config.",
            )
        yield from self._state()
        expect(self._list())
        yield from self._closed_messages()
        yield from self._sessions()
        yield from self._retried_messages()
        yield from self._files_without_messages()
        for name, record in redis.wait(redis.set_aside_records()).items():
            yield SetAside(name, record)
        now = redis.run("read_clock")
        if redis.server() != server or not now:
            raise BackupError("Redis was restarted, failed over or flushed meanwhile", _AGAIN)
        yield Clock(now / 1e6)

    def _state(self) -> Iterator[State]:
        for keys in self._redis.scan("state:"):
            self._catalog.add("state", _of_kind("state", keys))
        for spaces in self._catalog.names("state"):
            for space in spaces:
                # In one command, since an adapter's cursors belong together.
                values = list(self._redis.ask(Redis.hgetall, f"state:{space}").items())
                for start in range(0, len(values), _FIELDS_IN_A_STEP):
                    some = dict(values[start : start + _FIELDS_IN_A_STEP])
                    for key, until in self._redis.run("read_expiries", space, *some):
                        yield State(space, key.decode(), some[key].decode(), replies.time(until))

    def _list(self) -> int:
        for keys in self._redis.scan():
            for kind in ("session", "files"):
                self._catalog.add(kind, _of_kind(kind, keys))
            if found := _of_kind("message", keys):
                times = self._redis.run("read_order", *found)
                self._catalog.add_messages(zip(found, times, strict=True))
        return self._catalog.number_messages()

    def _closed_messages(self) -> Iterator[Record]:
        for page in self._catalog.messages():
            found = self._read("read_messages", [key for _, key in page])
            for (number, key), (fields, files) in zip(page, found, strict=True):
                message = fields and _message(fields, number)
                if not message:
                    self._catalog.put_off(key, None)
                elif message.expires_at is None:
                    self._catalog.put_off(key, replies.text(fields[-1]) or session_of(message.body))
                else:
                    if message.label:
                        self._catalog.watch(key, message.expires_at)
                    yield message
                    if files:
                        yield from self._files(key, files)

    def _sessions(self) -> Iterator[Record]:
        for names in self._catalog.names("session"):
            wanted = [json.encode([name, self._catalog.put_off_for(name)]) for name in names]
            found = self._read("read_sessions", wanted)
            for name, (fields, its_messages) in zip(names, found, strict=True):
                still_open = []
                for message_fields, files in its_messages:
                    message = self._settled(message_fields)
                    if message.expires_at is None:
                        still_open.append(message.key)
                    yield message
                    yield from self._files(message.key, files)
                if fields:
                    yield _session(name, fields)
                elif still_open:
                    yield _lost_session(name, still_open)

    def _retried_messages(self) -> Iterator[Record]:
        for page in self._catalog.watched():
            found = self._read("read_messages", [key for key, _ in page])
            for (key, closed_until), (fields, files) in zip(page, found, strict=True):
                if fields and _message(fields, 0).expires_at not in (None, closed_until):
                    yield self._settled(fields)
                    yield from self._files(key, files)

    def _files_without_messages(self) -> Iterator[File]:
        for page in self._catalog.names("files"):
            owners = [owner for owner in page if not self._catalog.is_written(owner)]
            for owner, (_, files) in zip(owners, self._read("read_messages", owners), strict=True):
                if files and files[1]:  # Without an end, they belong to a message that came since.
                    yield from self._files(owner, files)

    def _settled(self, fields: Any) -> Message:
        number, was_written = self._catalog.settle(fields[0].decode())
        return replace(_message(fields, number), replaces=was_written)

    def _files(self, owner: str, files: Any) -> Iterator[File]:
        """Their bytes never change, so they can be read one by one, after the script."""
        digests, until, is_unrecorded = files or ((), None, None)
        for digest in map(bytes.decode, digests):
            data = self._redis.wait(self._redis.get_file(owner, digest))
            if data is not None:
                yield File(owner, digest, data, replies.time(until), not is_unrecorded)
            elif until is None:
                raise BackupError(f"a file of {owner} was deleted while it was read", _AGAIN)

    def _read(self, verb: str, wanted: Sequence[str | bytes]) -> Iterator[Any]:
        """A reply for each. A script stops early once it has read enough."""
        done = 0
        while done < len(wanted):
            found = self._redis.run(verb, *wanted[done:])
            done += len(found)
            yield from found


def _of_kind(kind: str, keys: list[str]) -> list[str]:
    start = f"{kind}:"
    return [key[len(start) :] for key in keys if key.startswith(start)]


def _message(fields: Any, number: int) -> Message:
    key, stored, later, tags, duplicates, label, since, until, files_until, *rest = fields
    steps, cost, packed, _ = rest
    body, *entries = packing.message(stored, later, packed)
    return Message(
        key=key.decode(),
        number=number,
        body=body,
        entries=entries,
        tags=json.decode(tags) or (),
        duplicates=duplicates,
        label=replies.text(label),
        labelled_at=replies.time(since),
        expires_at=replies.time(until),
        files_expire_at=replies.time(files_until),
        steps=[Step(it.key, it.head, it.body) for it in replies.steps("", steps)] if steps else (),
        step_cost=cost,
    )


def _session(name: str, fields: Any) -> Session:
    due_at, until, abandoned, revision, record, held, latest, inbox, history, checkpoint = fields
    return Session(
        name=name,
        due_at=replies.time(due_at),
        expires_at=replies.time(until),
        abandoned=bool(abandoned),
        revision=revision,
        record=None if record is None else a2b_base64(record),
        held=[key.decode() for key in held],
        latest_mail=latest,
        inbox=[Mail(number, key.decode(), a2b_base64(body)) for number, key, body in inbox],
        history=packing.history(history),
        checkpoint=None if checkpoint is None else a2b_base64(checkpoint),
    )


def _lost_session(name: str, held: list[str]) -> Session:
    """For one that was evicted or deleted. Its record is unreadable, so its senders are told."""
    return Session(name, 0, None, True, 0, b"", held, 0, (), (), None)
