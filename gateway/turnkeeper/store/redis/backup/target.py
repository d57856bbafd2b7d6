"""Restoring to Redis, under a mark that makes every gateway refuse the namespace until the end.

The mark changes with each write, and each write names the mark that it expects. So a write that
Redis loses, or a second restore, stops this one.
"""

import secrets
from collections.abc import Sequence
from typing import Any

from msgspec import json
from redis.asyncio import Redis

from turnkeeper.store.backup.records import BackupError, File, Message, Record, session_of
from turnkeeper.store.redis.backup.namespace import Namespace

_MARKED = {"counters", "replicas"}
_OF_PROCESSES = {*_MARKED, "locks", "owned", "unread", "calls", "pieces"}
"""The kinds of key that are no data."""


class RedisTarget:
    def __init__(self, namespace: Namespace) -> None:
        namespace.admit_restore()
        self._redis = namespace
        self._mark = ""

    def holds_data(self) -> bool:
        if self._redis.ask(Redis.hexists, "counters", "restoring"):
            return False
        if self._redis.wait(self._redis.replicas()):
            raise self._in_use()
        kinds = (key.partition(":")[0] for keys in self._redis.scan() for key in keys)
        return any(kind not in _OF_PROCESSES for kind in kinds)

    def begin(self) -> None:
        self._mark = secrets.token_hex(8)
        if not self._redis.run("begin_restore", self._mark):
            raise self._in_use()
        is_empty = False
        while not is_empty:  # A failover can make a scan miss keys.
            is_empty = True
            for keys in self._redis.scan():
                if doomed := set(keys) - _MARKED:
                    is_empty = False
                    self._run("clear", *doomed)

    def write(self, records: Sequence[Record]) -> None:
        others: list[Record] = []
        for record in records:
            if isinstance(record, File):  # Its bytes are kept raw, so they cannot go as JSON.
                self._write_all(others)
                facts = [record.owner, record.digest, record.expires_at, record.is_recorded]
                self._run("restore_file", json.encode(facts), record.data)
                others = []
            else:
                others.append(record)
        self._write_all(others)

    def finish(self) -> None:
        self._run("finish_restore")

    def close(self) -> None:
        self._redis.disconnect()

    def _write_all(self, records: Sequence[Record]) -> None:
        # Redis notes a message's session for repairs, which only those that may yet run can need.
        sessions = {
            it.key: session_of(it.body) or ""
            for it in records
            if type(it) is Message and (it.label or it.expires_at is None)
        }
        if records:
            self._run("restore", json.encode(records), json.encode(sessions))

    def _run(self, verb: str, *arguments: Any) -> None:
        expected, self._mark = self._mark, secrets.token_hex(8)
        if not self._redis.run(verb, expected, self._mark, *arguments):
            raise BackupError(
                "Redis has lost a part of this restore, or another restore has taken over"
            )

    def _in_use(self) -> BackupError:
        return BackupError(
            f"a gateway is running in the namespace {self._redis.name}",
            "Stop every replica first. One that was killed counts until its lease has run out.",
        )
