"""One of everything that a store can hold, and all that its port shows of that."""

from tests.contract.store.support import LONG, closing, commit_for, item, start
from turnkeeper.ports.store import Cursor, StepRecord, Swap, Update

ODD = "odd\x00 é🙂 *[x]:{y}\n"
LARGE = bytes(range(256)) * 8000
"""More than one request to Redis can hold."""
KEYS = ["z-first", "answered", "failed", "running", "queued", "later", ODD, "refused", "untagged"]
SESSIONS = ["chat/idle", "chat/owned", "chat/waits", f"other/{ODD}"]
FILES = [
    ("running", "a"),
    ("running", "large"),
    ("running", "empty"),
    ("failed", "a"),
    ("unrecorded", "a"),
]
_BYTES = {"large": LARGE, "empty": b""}
LABELS = ["queued", "in_flight", "failed"]
SPACES = ["adapter:chat", "paired:gone", ODD]


async def fill(store):
    """The session "chat/owned" is left with its owner, "a"."""
    now = (await store.join("a", LONG)).now
    for owner, digest in FILES:
        await store.put_file(owner, digest, _BYTES.get(digest, b"\x00\xff"))

    idle = await start(store, "z-first", "chat/idle", tags=("all", "one"))
    mail = [item(key, "chat/idle", tags=("all",)) for key in ("answered", "failed")]
    await store.accept("a", [*mail, *mail, mail[0]], claim=True)
    await store.commit(commit_for(idle, record=b"unreadable"))
    ended = (
        closing("z-first"),
        closing("answered"),
        closing("failed", label="failed", keep_files=99),
    )
    await store.commit(
        commit_for(
            idle,
            1,
            seen=3,
            record=b"idle",
            consumed=("z-first", "answered", "failed"),
            updates=ended,
            steps=(StepRecord("answered", "s", b"head", b"spent"),),
            spent=("answered",),
            history=(b"first", b"", b"third"),
            checkpoint=b"\x00checkpoint",
            set_aside=True,
            release=True,
        )
    )

    owned = await start(store, "running", "chat/owned", tags=("all",), label="queued")
    marked = Update(key="running", entries=(b"marked", LARGE), relabel=True, label="in_flight")
    steps = (StepRecord("running", ODD, b"head", b"body"), StepRecord("running", "t", b"", b""))
    turn = {"record": b"busy", "held": ("running",), "consumed": ("running",)}
    await store.commit(commit_for(owned, updates=(marked,), steps=steps, **turn))
    await store.swap_step(Swap(StepRecord("running", "call", b"head", b"made"), None, 7, 10))

    waits = await start(store, "later", "chat/waits", tags=("all",), label="queued")
    await store.commit(commit_for(waits, record=b"", release=True, due_at=now + LONG))
    await store.lock("listen", "a")
    rest = [
        item("queued", "chat/owned", tags=("all",), label="queued"),
        item(ODD, f"other/{ODD}", tags=(ODD, "all")),
        item("refused", None, tags=("all",)),
        item("untagged", None),
    ]
    await store.accept("a", rest, claim=False, cursor=Cursor("listen", SPACES[0], {"after": "7"}))
    await store.put_state(SPACES[1], "ann", "yes")
    await store.put_state(ODD, ODD, ODD, LONG)


async def view(store):
    def to_the_microsecond(labelled):
        return [(int(at * 1e6 + 0.5), key) for at, key in labelled]

    return {
        "messages": [await store.message(key) for key in KEYS],
        "tags": [await store.latest(tag, 99) for tag in ("all", "one", ODD)],
        "closed": set(await store.latest(None, 99)),
        "labels": [to_the_microsecond(await store.labelled_since(it, 0, 99)) for it in LABELS],
        "counts": [tally.count for tally in (await store.tally(LABELS)).values()],
        "steps": [set(await store.steps(key, bodies=True)) for key in KEYS],
        "files": [await store.get_file(*each) for each in FILES],
        "sessions": [await store.glimpse(name) for name in SESSIONS],
        "history": [await store.history(name, 99) for name in SESSIONS],
        "checkpoints": [await store.checkpoint(name) for name in SESSIONS],
        "state": [await store.all_state(space) for space in SPACES],
        "set aside": await store.set_aside_records(),
    }


async def filled(place):
    """Fill a store, end its replica as a crash would, and return the view."""
    async with place.opened() as store:
        await fill(store)
        await store.retire("a", clean=False)
        return await view(store)


async def viewed(place):
    async with place.opened() as store:
        return await view(store)
