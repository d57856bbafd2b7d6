"""The files of a message that is not stored hold no room."""

import pytest

from tests.unit.engine.clock import passes
from turnkeeper import BadInput, File, StoreUnavailable
from turnkeeper.core.record.ids import Route
from turnkeeper.operator.actions import Operator

BUDGET = 10


def files(*sizes):
    return tuple(File("a", "x/y", bytes([n]) * size) for n, size in enumerate(sizes))


@pytest.fixture
async def host(rig):
    """The inbox of c1 is full. Afterwards, the whole budget has to be free."""
    host = (await rig.start(turns={"max_queued": 1}, limits={"stored_files": BUDGET})).host
    for text in ("running", "waiting"):
        await rig.say(text, id=text)
    yield host
    last = await host.offer(rig.message(chat="last", attachments=files(BUDGET)))
    assert last.status == "accepted"


async def test_a_full_inbox(rig, host):
    assert (await host.offer(rig.message(attachments=files(6)))).refusal == "inbox_full"


async def test_a_full_inbox_that_tells_the_sender(rig, host):
    assert await rig.outcome(await rig.say(attachments=files(6))) == "refused"


async def test_a_later_file_that_does_not_fit(rig, host):
    receipt = await host.offer(rig.message(chat="c2", attachments=files(6, 6)))
    assert receipt.refusal == "no_room_for_files"


async def test_a_duplicate(rig, host):
    again = rig.message(id="running", attachments=files(6))
    assert [each.status for each in await host.accept([again])] == ["duplicate"]


async def test_a_store_that_fails_and_stays_away_for_a_while(rig, host):
    store = rig.replica.store

    async def cut(*_, **__):
        store.is_cut = True
        raise StoreUnavailable("cut")

    store.accept = cut
    with pytest.raises(StoreUnavailable):
        await host.accept([rig.message(chat="c2", attachments=files(6))])
    await passes(3)
    del store.accept
    store.is_cut = False
    await passes(3)


@pytest.mark.parametrize("action", [Operator.send, Operator.start_turn])
@pytest.mark.parametrize(("chat", "sizes"), [("c1", [6]), ("c2", [6, 6])])
async def test_an_operators_message(rig, host, action, chat, sizes):
    with pytest.raises(BadInput) as raised:
        await action(rig.operator, Route("chat", chat), "key", "text", files(*sizes))
    assert raised.value.status == 429
