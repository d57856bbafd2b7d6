"""A backup knows every place in which a store keeps something.

If one of these fails, you have added a place. Carry it in `store/backup/records.py` and in each
store's backup and restore, have `sample.fill` put something there, and then name it here.
"""

import re
import sqlite3
from contextlib import closing
from importlib.resources import files

import pytest
import redis

from tests.contract.store.backup import sample

KEPT_COLUMNS = {
    "sessions": "name adapter due_at expires_at latest_mail revision abandoned latest_history held"
    " record",
    "inbox": "session number key body",
    "history": "session number entry",
    "checkpoints": "session data",
    "set_aside": "name record",
    "messages": "id key label labelled_at expires_at files_expire_at duplicates body",
    "timeline": "message number entries",
    "tags": "message tag",
    "labels": "name messages",
    "steps": "message key head body",
    "step_costs": "message spent",
    "file_owners": "key size recorded expires_at",
    "files": "owner digest data",
    "state": "space key value expires_at",
    "counters": "name value",
}
COLUMNS_OF_PROCESSES = {
    "sessions": "owner token taken_at unread commit_token commit_released",
    "replicas": "name runs_out_at",
    "locks": "name holder",
}
KEPT_KEYS = (
    "session inbox history due set-aside message timeline steps step-bodies tag label closed-label"
    " closed files file-sizes files-unrecorded files-closed state state-expiring counters"
)
KEYS_OF_PROCESSES = "replicas locks owned unread calls pieces wake alive check absent"
KEPT_FIELDS = (
    "body tags session label duplicates step_cost expires_at files_expire_at pieces"
    " revision record held abandoned latest_mail checkpoint mail owner token"
    " tokens file_bytes clock host_clock"
)
FIELDS_OF_PROCESSES = (
    "commit_token commit_released read_mail doubted_until writes lost_at restoring packed_until"
    " older_seen_at"
)


def pairs(columns):
    return {(table, column) for table, names in columns.items() for column in names.split()}


async def restored_sample(new_place, file, kind):
    source, target = new_place("redis" if kind == "sqlite" else "sqlite"), new_place(kind)
    await sample.filled(source)
    await source.back_up(file)
    await target.restore(file)
    return source, target


async def test_every_column_of_sqlite(new_place, file):
    _, target = await restored_sample(new_place, file, "sqlite")
    columns = """SELECT tables.name, columns.name
        FROM sqlite_master AS tables, pragma_table_info(tables.name) AS columns
        WHERE tables.type = 'table'"""
    with closing(sqlite3.connect(target.site.database)) as db:
        assert set(db.execute(columns)) == pairs(KEPT_COLUMNS) | pairs(COLUMNS_OF_PROCESSES)
        for table, column in pairs(KEPT_COLUMNS):
            assert db.execute(f"SELECT count({column}) FROM {table}").fetchone()[0], (table, column)


async def test_a_restored_file_has_the_schema_of_any_other(new_place, file):
    def schema(place):
        with closing(sqlite3.connect(place.site.database)) as db:
            assert db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
            return set(db.execute("SELECT name, sql FROM sqlite_master"))

    _, target = await restored_sample(new_place, file, "sqlite")
    usual = new_place("sqlite")
    await sample.filled(usual)
    assert schema(target) == schema(usual)


@pytest.fixture(scope="module")
def redis_code():
    folder = files("turnkeeper.store.redis")
    paths = [*folder.joinpath("lua").rglob("*.lua"), *folder.glob("*.py")]
    return "".join(path.read_text() for path in paths)


def test_every_kind_of_key_that_the_redis_store_names(redis_code):
    named = re.findall(r"""prefix(?: \.\. '| \+ \(?"|\})([a-z-]+)""", redis_code)
    assert set(named) == {*KEPT_KEYS.split(), *KEYS_OF_PROCESSES.split()}


def test_every_field_that_the_redis_store_names(redis_code):
    calls = re.findall(r"'H(?:SET|INCRBY|MGET)',((?:[^()]|\([^()]*\))*)\)", redis_code)
    calls += re.findall(r"(?:fields = \{|extend\(fields,)((?:[^\n]|,\n)*)", redis_code)
    without_keys = re.sub(r"prefix \.\. '[^']*'", "", " ".join(calls))
    named = set(re.findall(r"'([a-z_]+):?'", without_keys))
    assert named == {*KEPT_FIELDS.split(), *FIELDS_OF_PROCESSES.split()}


async def test_redis_gets_back_each_key_and_field(new_place, shared_redis, file):
    def layout(place):
        prefix, found = f"{{{place.config.namespace}}}:", set()
        with redis.Redis(port=shared_redis.port, protocol=2, decode_responses=True) as client:
            for key in client.scan_iter(prefix + "*", 10_000):
                kind, expires = client.type(key), client.ttl(key) > 0
                members = {"hash": client.hkeys, "zset": lambda key: client.zrange(key, 0, -1)}
                for member in members[kind](key) if kind in members else [client.llen(key)]:
                    found.add((key.removeprefix(prefix), expires, member))
        return {it for it in found if it[2] not in FIELDS_OF_PROCESSES.split()}

    source, between = await restored_sample(new_place, file, "sqlite")
    await between.back_up(file)
    target = new_place("redis")
    await target.restore(file)
    assert layout(source) <= layout(target)
    defaults = {"owner", "token", "revision", "abandoned"}  # Of a session that was never claimed.
    assert {member for _, _, member in layout(target) - layout(source)} == defaults
    assert {key.partition(":")[0] for key, _, _ in layout(target)} == set(KEPT_KEYS.split())
