import asyncio
import sqlite3
import stat
import subprocess
import sys
from contextlib import closing as closing_after

import pytest

from tests.contract.store.support import LONG, ROOM, closing, commit_for, item, start
from turnkeeper.ports.settings import SetupError
from turnkeeper.ports.store import StoreOptions, StoreUnavailable, Update
from turnkeeper.store import limits
from turnkeeper.store.batching import NEVER_HALVED
from turnkeeper.store.sqlite import SqliteStore


@pytest.fixture
def backend(sqlite_backend):
    return sqlite_backend


@pytest.fixture
def path(tmp_path, namespace):
    return tmp_path / f"{namespace}.db"


@pytest.fixture
def outsider(path):
    with closing_after(sqlite3.connect(path, isolation_level=None)) as connection:
        yield connection


async def ask(store, sql):
    """Runs a statement on the store's own connection."""
    return await store._db.read(lambda tx: tx.value(sql))


async def test_the_files_are_private_and_synced(store, path):
    modes = {file.name: stat.S_IMODE(file.stat().st_mode) for file in path.parent.iterdir()}
    assert modes == {path.name + suffix: 0o600 for suffix in ("", "-wal", "-shm")}
    assert await ask(store, "PRAGMA journal_mode") == "wal"
    assert await ask(store, "PRAGMA synchronous") == 2
    assert (await store.durability()).level == "durable"


async def test_a_newer_schema_is_refused(new_store, outsider):
    outsider.execute("PRAGMA user_version = 99")
    with pytest.raises(SetupError, match=r"newer Turnkeeper \(schema 99"):
        await new_store()


async def test_a_file_that_is_no_database_is_named_and_left_alone(new_store, path):
    path.write_text("notes " * 100)
    with pytest.raises(StoreUnavailable, match=f"{path.name}: file is not a database"):
        await new_store()
    assert path.read_text() == "notes " * 100


async def test_stores_that_open_a_new_file_together_all_succeed(tmp_path):
    stores = [SqliteStore(tmp_path / "new" / "x.db", StoreOptions()) for _ in range(4)]
    leases = await asyncio.gather(*(s.join(str(n), LONG) for n, s in enumerate(stores)))
    assert sorted(lease.peers for lease in leases) == [0, 1, 2, 3]
    for store in stores:
        await store.close()


async def test_a_locked_database_is_unavailable_for_writes_until_it_is_free(store, outsider):
    await ask(store, "PRAGMA busy_timeout = 10")
    outsider.execute("BEGIN IMMEDIATE")
    with pytest.raises(StoreUnavailable, match="locked"):
        await start(store)
    assert await store.message("m1") is None
    outsider.execute("ROLLBACK")
    assert (await start(store)).seen == 1


async def test_a_full_database_writes_nothing_and_recovers(store):
    await ask(store, "PRAGMA max_page_count = 1")
    with pytest.raises(StoreUnavailable, match="full"):
        await store.accept("a", [item("m1"), item("m2", body=bytes(1 << 20))], claim=True)
    await ask(store, "PRAGMA max_page_count = 100000")
    assert (await start(store)).seen == 1


async def test_a_check_fails_for_as_long_as_the_disk_has_next_to_no_room(store):
    pages = await ask(store, "PRAGMA page_count")
    await ask(store, f"PRAGMA max_page_count = {pages + 20}")
    with pytest.raises(StoreUnavailable, match="full"):
        await start(store, body=bytes(1 << 20))
    with pytest.raises(StoreUnavailable, match="full") as raised:
        await store.check()
    assert "Make room" in raised.value.fix
    await ask(store, "PRAGMA max_page_count = 100000")
    await store.check()


async def test_a_check_fails_while_the_file_is_not_where_a_restart_would_look(store, path):
    moved = path.rename(path.with_suffix(".moved"))
    with pytest.raises(StoreUnavailable, match="deleted or replaced"):
        await store.check()
    moved.rename(path)
    await store.check()


async def test_damage_that_only_one_chat_meets_fails_every_check_from_then_on(new_store, path):
    store = await new_store()
    for name in "abc":
        claim = await start(store, name, f"chat/{name}")
        await store.commit(commit_for(claim, history=(f"said in {name}".encode().ljust(3000),)))
    await store.close()
    whole = path.read_bytes()
    page = whole.index(b"said in a") // 4096 * 4096
    path.write_bytes(whole[:page] + bytes(4096) + whole[page + 4096 :])

    store = await new_store()
    await store.check()
    with pytest.raises(StoreUnavailable, match="malformed"):
        await store.history("chat/a", 1)
    with pytest.raises(StoreUnavailable, match="malformed"):
        await store.check()
    with pytest.raises(StoreUnavailable, match="malformed"):
        await (await new_store()).check(thorough=True)


async def test_scrubbing_leaves_no_copy_even_where_deleting_does_not_overwrite(store, path):
    def on_disk():
        read = ["cat", *path.parent.glob(f"{path.name}*")]  # Closing them here would drop locks.
        return b"private" in subprocess.check_output(read)

    await store._db.read(lambda tx: tx.run("PRAGMA secure_delete = OFF"))
    claim = await start(store, body=b"private " * 2000)
    await store.commit(commit_for(claim, record=b"private", history=(b"private",)))
    await start(store, "kept", "chat/2")
    await store.erase(["chat/1"], ["m1"])
    assert on_disk()
    await store.scrub()
    assert (on_disk(), (await store.message("kept")).body) == (False, b"kept")


async def test_concurrent_writes_share_one_transaction_of_few_statements(store):
    sessions = [f"chat/{n}" for n in range(NEVER_HALVED)]
    claims = await asyncio.gather(*(start(store, name, name) for name in sessions))
    statements = set()  # SQLite reports a statement again for each trigger that it runs.
    await store._db.read(lambda tx: tx._connection.set_trace_callback(statements.add))
    commits = [commit_for(claim, updates=(closing(claim.session),)) for claim in claims]
    await asyncio.gather(*map(store.commit, commits))
    assert len(statements) < 10


async def test_expired_rows_are_swept_in_steps_and_not_at_opening(new_store, outsider, monkeypatch):
    monkeypatch.setattr(limits, "SWEEP_STEP", 2)

    def rows():
        tables = ["messages", "timeline", "tags", "sessions", "history", "files", "state"]
        return [outsider.execute(f"SELECT count(*) FROM {t}").fetchone()[0] for t in tables]

    store = await new_store(retention=0)
    for key in "xyz":
        claim = await start(store, key, f"chat/{key}", tags=("t",))
        await store.put_file(key, "d", b"x")
        await store.put_state("s", key, "v", ttl=0)
        done = {"consumed": (key,), "updates": (closing(key),), "history": (b"h",)}
        await store.commit(commit_for(claim, release=True, **done))
    await new_store()
    assert rows() == [3] * 7
    await store.claim("a", {})
    assert rows() == [1] * 7
    monkeypatch.setattr(limits, "SWEEP_EVERY", 1)
    await store.accept("a", [], claim=False)
    assert rows() == [0] * 7


async def use_everything(store, name):
    session, marks = f"chat/{name}", {"tags": ("t",), "label": "queued"}
    await store.put_file(name, "d", b"x")
    claim = await start(store, name, session, **marks)
    await store.accept("a", [item(name), item(f"{name} 2", session, **marks)], claim=True)
    updates = (closing(name, label="parked", keep_files=LONG), Update(key=f"{name} 3", body=b""))
    fields = {"record": b"r", "history": (b"h",), "clear_history": True, "set_aside": True}
    await store.commit(commit_for(claim, consumed=(name,), updates=updates, **fields))
    await store.commit(commit_for(claim, 1, **fields))
    await store.hand_back(session, claim.token)
    (claim,) = (await store.claim("a", ROOM | {"backlog": 0})).claims
    await store.owned("a")
    await store.commit(commit_for(claim, consumed=(f"{name} 2",), release=True))
    await store.join(name, LONG)
    await store.retire(name, clean=True)
    await store.put_state(name, "k", "v", ttl=LONG)
    await store.all_state(name)
    await store.get_file(name, "d")
    await store.history(session, 5)
    await store.find("t", 2)
    await store.labelled("queued", 1)
    await store.tally(["queued", "parked"])


async def test_no_operation_does_more_work_in_a_fuller_database(store, monkeypatch):
    async def steps(name):
        taken = []
        await store._db.read(
            lambda tx: tx._connection.set_progress_handler(lambda: taken.append(1), 1)
        )
        await use_everything(store, name)
        await store._db.read(lambda tx: tx._connection.set_progress_handler(None, 0))
        return len(taken)

    monkeypatch.setattr(limits, "SWEEP_EVERY", 10**9)
    await use_everything(store, "first")
    when_empty = await steps("second")

    many = [str(n) for n in range(500)]
    backlog = [item(f"b{n}", f"backlog/{n}", tags=("t",), label="queued") for n in many]
    await store.accept("a", backlog, claim=False)
    claims = await asyncio.gather(*(start(store, n, f"chat/{n}", tags=("t",)) for n in many))
    idle = [
        commit_for(
            claim,
            consumed=(n,),
            updates=(closing(n, label="parked"),),
            history=(b"h",),
            release=True,
        )
        for n, claim in zip(many, claims, strict=True)
    ]
    await asyncio.gather(*map(store.commit, idle))
    assert await steps("third") < when_empty + len(many)


def test_sqlite_is_opened_without_importing_redis(tmp_path):
    program = (
        "import pathlib, sys; from turnkeeper.store import StoreOptions, open_store;"
        "store = open_store(None, pathlib.Path(), 'x', StoreOptions());"
        "print(store.kind, 'redis' in sys.modules)"
    )
    output = subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, text=True)
    assert output == "sqlite False\n"
