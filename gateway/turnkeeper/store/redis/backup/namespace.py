"""The whole of a namespace, for a command that does one thing at a time and may block."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from importlib.resources import files
from typing import Any, TypeVar

from msgspec import json
from redis.asyncio import Redis

from turnkeeper.ports.store import StoreOptions
from turnkeeper.store.backup.records import BackupError
from turnkeeper.store.redis.errors import CutShort
from turnkeeper.store.redis.primary import Primary
from turnkeeper.store.redis.scripts import Argument, scripts_in
from turnkeeper.store.redis.store import RedisStore

T = TypeVar("T")

_USES = {verb: ["reading"] for verb in ("read_messages", "read_sessions")} | {
    verb: ["restoring"] for verb in ("clear", "restore", "restore_file", "finish_restore")
}
_KEYS_IN_A_STEP = 1000


class Namespace(RedisStore):
    _replicated = frozenset({"finish_restore"})

    def __init__(self, primary: Primary, namespace: str, options: StoreOptions) -> None:
        super().__init__(primary, namespace, options)
        self.name = namespace
        self._scripts = self._scripts | scripts_in(files(__package__) / "lua", _USES)
        self._runner = asyncio.Runner()

    def admit_restore(self) -> None:
        """Let our scripts run while a restore is unfinished, as nobody else's do."""
        self._settings = json.encode(json.decode(self._settings) | {"restores": True})

    def wait(self, call: Awaitable[T]) -> T:
        # The runner's own `run` takes the repr of each result, which may be a whole file.
        loop = self._runner.get_loop()
        task = asyncio.ensure_future(call, loop=loop)
        try:
            return loop.run_until_complete(task)
        finally:
            task.cancel()

    def run(self, verb: str, *arguments: Argument) -> Any:
        try:
            return self.wait(self._run(verb, *arguments))
        except CutShort as error:
            raise _with_our_rules(error) from None

    def ask(self, command: Callable[..., Awaitable[Any]], key: str, *arguments: object) -> Any:
        """One command on one of the namespace's keys."""
        return self.wait(self._call(command, self._prefix + key, *arguments))

    def scan(self, start: str = "") -> Iterator[list[str]]:
        """The keys that begin so, without the namespace. It misses none that was there throughout,
        unless the primary changes, and may give one twice.
        """
        pattern, skipped, cursor = f"{self._prefix}{start}*", len(self._prefix), None
        while cursor != 0:
            try:
                cursor, keys = self.wait(
                    self._call(Redis.scan, cursor or 0, pattern, _KEYS_IN_A_STEP)
                )
            except CutShort as error:
                raise _with_our_rules(error) from None
            if keys:
                yield [key[skipped:].decode() for key in keys]

    def server(self) -> tuple[object, object]:
        """It differs after a restart or a failover."""
        facts = self.wait(self._call(Redis.info))
        return facts.get("run_id"), facts.get("role")

    def disconnect(self) -> None:
        with self._runner:
            self.wait(self.close())


def _with_our_rules(error: CutShort) -> Exception:
    if error.failed:
        return error
    fix = "Give the user the ACL line in docs/redis.md, and +scan +pttl for backup and restore."
    return BackupError(str(error), fix)
