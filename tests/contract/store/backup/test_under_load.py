"""Something is written between the reads that a backup makes. Only SQLite has a snapshot."""

import asyncio
import itertools
import json
import random

import pytest

from tests.contract.store.backup import sample
from tests.contract.store.backup.conftest import Place
from tests.contract.store.support import LONG, closing, commit_for, item, start, take
from tests.fakes.redis.server import RedisServer, free_port
from turnkeeper.core.record import codec
from turnkeeper.core.record.ids import Route
from turnkeeper.core.record.message import unreadable_message
from turnkeeper.ports.store import Cursor, StepRecord, Update
from turnkeeper.store.backup.records import BackupError
from turnkeeper.store.redis.backup import Namespace, catalog

CHATS = [f"chat/{number}" for number in range(4)]


class Gateway:
    """Takes messages through their turns at random. A record says what the store must hold."""

    def __init__(self, store, seed):
        self.accepted, self.answered, self.failed = [], set(), {name: [] for name in CHATS}
        self._store = store
        self._random = random.Random(seed)
        self._claims, self._revisions = {}, {}
        self._inbox = {name: [] for name in CHATS}
        self._steps = {name: {} for name in CHATS}
        """Of each session, how many steps each message that it holds has taken."""

    async def move(self):
        moves = [self._accept, self._open, self._step, self._answer, self._fail, self._retry]
        await self._random.choice(moves)(self._random.choice(CHATS))

    async def refuse(self):
        """Only the cursor leads to such a message, which has no session."""
        await self._accept(None)

    async def _accept(self, name):
        key = f"m{len(self.accepted)}"
        body = codec.encode(unreadable_message(key, Route.from_key(name or "chat/none")))
        await self._store.put_file(key, "file", key.encode())
        new = item(key, name, body=body, label=name and "queued", tags=(str(name),))
        cursor = Cursor("listen", "cursors", {"after": key})
        for claim in (await self._store.accept("a", [new], claim=True, cursor=cursor)).claims:
            self._claims[name], self._revisions[name] = claim, itertools.count()
        self.accepted.append(key)
        self._inbox.get(name, []).append(key)

    async def _open(self, name):
        if self._inbox[name]:
            key = self._inbox[name].pop(0)
            await self._begin(name, key, consumed=(key,))

    async def _retry(self, name):
        if self.failed[name]:
            await self._begin(name, self.failed[name].pop(0))

    async def _begin(self, name, key, **fields):
        self._steps[name][key] = 0
        mark = Update(key=key, relabel=True, label="in_flight")
        await self._commit(name, updates=(mark,), spent=(key,), **fields)

    async def _step(self, name):
        for key in self._steps[name]:
            self._steps[name][key] += 1
            step = StepRecord(key, str(self._steps[name][key]), b"head", b"body")
            await self._commit(name, steps=(step,))

    async def _answer(self, name):
        if self._steps[name]:
            self.answered.add(await self._close(name, None))

    async def _fail(self, name):
        if self._steps[name]:
            self.failed[name].append(await self._close(name, "failed"))

    async def _close(self, name, label):
        key, _ = self._steps[name].popitem()
        await self._commit(name, updates=(closing(key, label=label, keep_files=LONG),))
        return key

    async def _commit(self, name, **fields):
        steps = self._steps[name]
        fields |= {"record": json.dumps(steps).encode(), "held": tuple(steps)}
        await self._store.commit(
            commit_for(self._claims[name], next(self._revisions[name]), **fields)
        )


@pytest.fixture
async def before_scripts(monkeypatch):
    """Have `interfere(verb)` awaited before each script that a backup runs."""
    loop, run = asyncio.get_running_loop(), Namespace.run

    def arrange(interfere):
        def interfered(namespace, verb, *arguments):
            if verb.startswith("read_"):
                asyncio.run_coroutine_threadsafe(interfere(verb), loop).result()
            return run(namespace, verb, *arguments)

        monkeypatch.setattr(Namespace, "run", interfered)

    return arrange


@pytest.mark.parametrize("seed", range(8))
async def test_sessions_agree_with_their_messages_and_nothing_earlier_is_missing(
    new_place, shared_redis, file, before_scripts, monkeypatch, seed
):
    monkeypatch.setattr(catalog, "_PAGE", 3)
    source, target = new_place("redis"), new_place("redis" if seed % 2 else "sqlite")
    async with source.opened() as store:
        await store.join("a", LONG)
        await store.lock("listen", "a")
        gateway = Gateway(store, seed)

        async def moves(count=4):
            for _ in range(count):
                await gateway.move()
            await gateway.refuse()

        await moves(150)
        earlier, answered = list(gateway.accepted), set(gateway.answered)
        for key in earlier[::2]:  # As the first release stored them.
            shared_redis.command("HDEL", f"{{{source.config.namespace}}}:message:{key}", "session")
        before_scripts(lambda _: moves())
        summary = await source.back_up(file)
    assert len(gateway.accepted) > len(earlier)
    await target.restore(file)

    async with target.opened() as store:
        await store.join("b", LONG)
        records = {it.key: it for it in await store.messages(gateway.accepted)}
        passed = gateway.accepted.index(await store.get_state("cursors", "after")) + 1
        assert passed >= len(earlier)
        assert records.keys() >= set(gateway.accepted[:passed])
        assert {records[key].label for key in answered} == {None}
        for key in records:
            assert await store.get_file(key, "file") == key.encode()

        queued, in_flight = set(), set()
        for claim in (await store.claim("b", {"chat": 99})).claims:
            queued |= {mail.key for mail in claim.inbox}
            in_flight |= set(claim.held)
            for key, count in json.loads(claim.record or "{}").items():
                steps = await store.steps(key, bodies=True)
                assert sum(step.body is not None for step in steps) == count
            listed = [key for key in await store.latest(claim.session, 999) if key in earlier]
            assert listed == sorted(listed, key=earlier.index, reverse=True)
        assert set(await store.keys("queued", 999)) == queued
        assert set(await store.keys("in_flight", 999)) == in_flight
        assert (summary.messages, summary.open) == (len(records), len(queued | in_flight))


async def test_a_backup_of_sqlite_is_of_one_instant_and_holds_up_no_write(new_place, file):
    source, target, loop = new_place("sqlite"), new_place("sqlite"), asyncio.get_running_loop()
    before = await sample.filled(source)
    async with source.opened() as store:

        def erase(doing, *_):
            if doing == "Backing up":
                erasing = store.erase(sample.SESSIONS, sample.KEYS)
                asyncio.run_coroutine_threadsafe(erasing, loop).result()

        await source.back_up(file, erase)
        assert await store.messages(sample.KEYS) == []
    await target.restore(file)
    assert await sample.viewed(target) == before


async def test_a_failed_message_that_is_answered_meanwhile_is_kept_as_answered(
    new_place, target, file, before_scripts
):
    source = new_place("redis")
    async with source.opened() as store:
        await store.join("a", LONG)
        claim = await start(store)
        failure = closing("m1", label="failed")
        await store.commit(commit_for(claim, consumed=("m1",), updates=(failure,)))

        async def answer(verb):
            if verb == "read_sessions":
                await store.commit(commit_for(claim, 1, updates=(closing("m1"),)))

        before_scripts(answer)
        await source.back_up(file)
    await target.restore(file)
    async with target.opened() as store:
        assert (await store.message("m1")).label is None
        assert (await store.tally(["failed"]))["failed"].count == 0


async def test_the_messages_of_a_deleted_session_get_one_that_cannot_be_read(
    new_place, shared_redis, target, file
):
    source = new_place("redis")
    async with source.opened() as store:
        await store.join("a", LONG)
        await start(store, label="queued")
    shared_redis.command("DEL", f"{{{source.config.namespace}}}:session:chat/1")
    await source.back_up(file)
    await target.restore(file)
    async with target.opened() as store:
        await store.join("a", LONG)
        claim = await take(store)
        assert (claim.record, claim.held) == (b"", ("m1",))


async def test_no_backup_is_written_without_a_file_of_an_open_message(new_place, file, monkeypatch):
    source, get_file = new_place("redis"), Namespace.get_file
    await sample.filled(source)

    async def too_late(namespace, owner, digest):
        await namespace.erase([], [owner])
        return await get_file(namespace, owner, digest)

    monkeypatch.setattr(Namespace, "get_file", too_late)
    with pytest.raises(BackupError, match="a file of running was deleted"):
        await source.back_up(file)
    assert not file.exists()


@pytest.mark.parametrize("event", ["restart", "demotion", "flush"])
async def test_no_backup_is_written_across(tmp_path, file, before_scripts, event):
    with RedisServer(tmp_path / "redis") as server:
        source = Place(tmp_path, server.url)
        await sample.filled(source)

        async def happen(verb):
            if verb == "read_order" and event == "flush":
                server.command("FLUSHALL")
            elif verb == "read_order" and event == "demotion":
                server.command("REPLICAOF", "127.0.0.1", free_port())
            elif verb == "read_order":
                server.stop()
                server.start()

        before_scripts(happen)
        with pytest.raises(
            BackupError, match=r"restarted, failed over or flushed|cannot be reached"
        ):
            await source.back_up(file)
    assert not file.exists()
