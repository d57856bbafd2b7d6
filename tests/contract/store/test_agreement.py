"""The stores were written apart, so under the same random calls each checks the other."""

import asyncio
import random
import re

import pytest
from msgspec import structs

from tests.contract.store.support import LONG, commit_for, item
from turnkeeper.ports.store import Fenced, IfIdle, StepRecord, StoreOptions, Update

SESSIONS = ["chat/1", "chat/2", "chat/3"]
LABELS = ["queued", "parked", None]


def random_write(store, rng, replicas, claims, keys):
    if not claims or rng.random() < 0.4:
        items = [
            item(
                key,
                rng.choice([*SESSIONS, None]),
                inbox_limit=4,
                label=rng.choice(LABELS),
                if_idle=rng.choice([None, IfIdle(b"marked", "parked", rng.randrange(3))]),
            )
            for key in rng.sample(keys, 2)
        ]
        return store.accept(rng.choice(replicas), items, claim=rng.random() < 0.7)
    claim = rng.choice(claims[-3:])
    own = [mail.key for mail in claim.inbox]
    updates = tuple(
        Update(
            key=key,
            entries=(rng.randbytes(2),),
            relabel=rng.random() < 0.7,
            label=rng.choice(LABELS),
            closed=rng.random() < 0.5,
            body=rng.choice([None, None, None, b"created"]),
        )
        for key in rng.choices(keys, k=2)
    )
    commit = commit_for(
        claim,
        rng.choice([0, 0, 1, 2]),
        seen=claim.seen + rng.randrange(3),
        record=rng.choice([None, rng.randbytes(2)]),
        held=tuple(rng.sample(keys, 1)),
        consumed=tuple(mail.key for mail in claim.inbox if rng.random() < 0.8),
        updates=updates,
        history=(rng.choice([b"", b"["]) + rng.randbytes(2),) * rng.randrange(3),
        steps=tuple(StepRecord(key, rng.choice("ab"), b"head", rng.randbytes(2)) for key in own),
        spent=tuple(key for key in own if rng.random() < 0.3),
        checkpoint=rng.choice([None, None, b"", rng.randbytes(2)]),
        clear_history=rng.random() < 0.1,
        release=rng.random() < 0.6,
        due_at=rng.choice([None, None, 4e9]),
    )
    return store.commit(commit)


async def play(store, seed):
    rng, replicas, claims, log = random.Random(seed), ["r0", "r1"], [], []
    for replica in replicas:
        await store.join(replica, LONG)
    for step in range(60):
        keys = [f"m{n}" for n in range(step * 3, step * 3 + 10)]
        writes = [
            random_write(store, rng, replicas, claims, keys) for _ in range(rng.randint(1, 6))
        ]
        results = await asyncio.gather(*writes, return_exceptions=True)
        if rng.random() < 0.2:
            await store.retire(replicas.pop(0), clean=rng.random() < 0.5)
            replicas.append(f"r{step + 2}")
            await store.join(replicas[-1], LONG)
        scan = await store.claim(rng.choice(replicas), {"chat": rng.choice([0, 3])})
        taken = tuple(sorted(scan.claims, key=lambda claim: claim.session))
        results.append(structs.replace(scan, claims=taken, unread=sorted(scan.unread), next_due=0))
        claims += [claim for result in results for claim in getattr(result, "claims", ())]
        log += results
        log += [await store.message(key) for key in keys[:3]]
        log += [await store.history(session, 9) for session in SESSIONS]
        log += [await store.checkpoint(session) for session in SESSIONS]
        log += [sorted(map(repr, await store.steps(key, bodies=True))) for key in keys]
        log += [tally.count for tally in (await store.tally(LABELS[:2])).values()]
    assert not [each for each in log if isinstance(each, Exception) and type(each) is not Fenced]
    return [re.sub(r"(token='r\d+):\d+", r"\1", repr(each)) for each in log]


@pytest.mark.parametrize("seed", range(4))
async def test_sqlite_and_redis_answer_alike(sqlite_backend, redis_backend, namespace, seed):
    logs = []
    for backend in (sqlite_backend, redis_backend):
        store = backend(namespace, StoreOptions(history_entries=3))
        logs.append(await play(store, seed))
        await store.close()
    assert logs[0] == logs[1]
