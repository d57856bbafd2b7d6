"""Whether a backup and a restore take time in proportion to the store, and no more memory."""

import asyncio
import json
import random
import sys
import time
from itertools import chain
from string import ascii_lowercase
from typing import NamedTuple

from msgspec.structs import replace

from tests.bench.rig.sites import STORES, new_site
from tests.bench.table import Row
from tests.e2e.harness import WEBHOOK, EmbeddedGateway, to_toml
from turnkeeper.store.backup import archive
from turnkeeper.store.backup.records import Clock, File, Message, Session

_SIZES = (100_000, 1_000_000)
_MESSAGES_IN_A_CHAT = 10
_MOST_MEGABYTES = 200
_FILES, _FILE_SIZE = 4, 25 * 1024**2
_ID, _CHAT, _TEXT = "m" + "0" * 11, "c" + "1" * 11, "t" * 200
# The kernel's own count for a child starts from its parent's size.
_MEASURED = """
import atexit, re, sys, time, turnkeeper.cli
peak = lambda: re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]
atexit.register(lambda: print(peak(), time.process_time(), file=sys.stderr))
turnkeeper.cli.main()
"""


class Cost(NamedTuple):
    seconds: float
    cpu: float
    """The command's, and Redis's."""
    megabytes: float
    facts: dict


async def _command(site, *arguments):
    (site.folder / "turnkeeper.toml").write_text(to_toml({"store": site.redis and site.redis.url}))
    began, redis_cpu = time.perf_counter(), _redis_cpu(site)
    pipes = {"stdout": asyncio.subprocess.PIPE, "stderr": asyncio.subprocess.PIPE}
    process = await asyncio.create_subprocess_exec(
        sys.executable, "-c", _MEASURED, *arguments, "--json", cwd=site.folder, **pipes
    )
    out, err = await process.communicate()
    assert process.returncode == 0, err.decode()
    peak, cpu = map(float, err.split())
    cpu += _redis_cpu(site) - redis_cpu
    return Cost(time.perf_counter() - began, cpu, peak * 1024 / 1e6, json.loads(out))


def _redis_cpu(site):
    """Without the rewrites of its append-only file."""
    used = site.redis.command("INFO", "cpu") if site.redis else {}
    return used.get("used_cpu_sys", 0) + used.get("used_cpu_user", 0)


async def _one_turn(site):
    """The message and the session that a real turn leaves."""
    settings = {"agents": {"echo": {}}, "adapters": {"api": WEBHOOK}}
    async with EmbeddedGateway(site.folder, settings) as gateway:
        assert (await gateway.ask(_ID, _TEXT, _CHAT, user=_CHAT))[0] == "answered"
        await gateway.idle()
    await _command(site, "backup", "one")
    with archive.opened(site.folder / "one", lambda *_: None) as one:
        found = {type(record): record for batch in one.batches() for record in batch}
    return found[Message], found[Session]


def _copies(message, session, count):
    """Each with an id and words of its own, and the chats taking turns."""
    dice, chats = random.Random(0), count // _MESSAGES_IN_A_CHAT
    words = ["".join(dice.choices(ascii_lowercase, k=dice.randint(2, 9))) for _ in range(5000)]
    prose = " ".join(dice.choices(words, k=500_000))

    def reworded(values, number):
        start, chat = dice.randrange(len(prose) - len(_TEXT)), number % chats * 7919 % chats
        changes = {_ID: f"{dice.getrandbits(48):012x}", _CHAT: f"c{chat:011}"}
        changes[_TEXT] = prose[start : start + len(_TEXT)]
        joined = b"\0".join(values).decode()
        for old, new in changes.items():
            joined = joined.replace(old, new)
        return joined.encode().split(b"\0")

    names = [name.encode() for name in (message.key, *message.tags)]
    for number in range(count):
        body, key, *rest = reworded([message.body, *names, *message.entries], number)
        tags, entries = rest[: len(message.tags)], rest[len(message.tags) :]
        fields = {"key": key.decode(), "tags": [tag.decode() for tag in tags], "entries": entries}
        until = message.expires_at + number / 1000
        yield replace(message, number=number + 1, body=body, expires_at=until, **fields)
    for number in range(chats):
        name, record = reworded([session.name.encode(), session.record], number)
        history = [reworded(session.history, number)[0] for _ in range(_MESSAGES_IN_A_CHAT)]
        yield replace(session, name=name.decode(), record=record, history=history)


def _large_files(message, after):
    for number in range(after, after + _FILES):
        yield replace(message, key=f"m{number}", number=number + 1)
        data = random.Random(number).randbytes(_FILE_SIZE)
        yield File(f"m{number}", "digest", data, message.expires_at, True)


def _write(path, message, session, count):
    records = chain(_copies(message, session, count), _large_files(message, count))
    summary = archive.Summary(began_at=time.time(), store="sqlite", namespace="turnkeeper")
    with path.open("wb") as file:
        archive.write(file, chain(records, [Clock(time.time())]), summary, lambda: None)
    return path


async def _there_and_back(store, file):
    """The costs of restoring a file and of backing that store up, and Redis's longest script."""
    async with new_site(store) as site:
        costs = {"restore": await _command(site, "restore", file)}
        if site.redis:
            await site.redis_at_rest()
            site.redis.command("CONFIG", "RESETSTAT")
        costs["backup"] = await _command(site, "backup", "again")
        for counted in ("messages", "sessions"):
            assert costs["backup"].facts[counted] == costs["restore"].facts[counted]
        times = site.redis and site.redis.command("INFO", "latencystats")
        return costs, times and times["latency_percentiles_usec_evalsha"]["p99"] / 1000


async def backup(options):
    few, many = (size // options.shrink for size in _SIZES)
    async with new_site("sqlite") as home:
        message, session = await _one_turn(home)
        files = {n: _write(home.folder / str(n), message, session, n) for n in (few, many)}
        for store in options.stores:
            small, _ = await _there_and_back(store, files[few])
            big, script = await _there_and_back(store, files[many])
            for verb in ("backup", "restore"):
                title = f"{verb.capitalize()} of {many:,} messages, {STORES[store]}"
                for row in _rows(title, small[verb], big[verb]):
                    yield row
            if script:
                yield Row("Backup, Redis: a script's time, 99th percentile", script, "{:.1f} ms")


def _rows(title, small, big):
    for measure, few, many in (("time", small.seconds, big.seconds), ("CPU", small.cpu, big.cpu)):
        both = f"{many:.1f} s against {few:.1f} s"
        yield Row(f"{title}: {measure} against a tenth", many / few, "{:.1f}x", both, at_most=12)
    others = f"{small.megabytes:.0f} MB for a tenth; a file of {big.facts['bytes'] / 1e6:.0f} MB"
    yield Row(f"{title}: peak RSS", big.megabytes, "{:.0f} MB", others, at_most=_MOST_MEGABYTES)
