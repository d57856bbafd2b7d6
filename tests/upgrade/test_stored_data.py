"""What a release stored opens whole in this one, and its turns are finished."""

import pytest

from tests.e2e.harness import WEBHOOK, EmbeddedGateway
from tests.fakes.receiver import Receiver
from tests.fakes.redis.server import RedisServer
from tests.upgrade import dumps
from tests.upgrade.redating import redated
from turnkeeper import File, HistoryEntry
from turnkeeper.core.record.message import FORMAT

FIXTURES = sorted(path.name for path in dumps.STORED.iterdir())


def test_every_format_has_a_fixture_for_each_store():
    formats = range(1, FORMAT + 1)
    assert {f"format-{n}.{ending}" for n in formats for ending in ("redis", "sql")} == set(FIXTURES)


@pytest.fixture(params=FIXTURES)
def store(request, tmp_path):
    text = redated((dumps.STORED / request.param).read_text())
    if request.param.endswith(".sql"):
        dumps.restore_sqlite(text, tmp_path / ".turnkeeper/turnkeeper.db")
        yield None
        return
    with RedisServer(tmp_path / "redis") as server:
        dumps.restore_redis(text, server)
        yield server.url


async def test_a_turn_in_every_phase_is_finished(store, tmp_path, request):
    is_first_format = request.node.callspec.params["store"].startswith("format-1")
    asked = {}

    async def agent(request):
        asked.setdefault(request.chat, []).append(request)
        return "new answer"

    async with Receiver() as replies:
        settings = {
            "store": store,
            "recovery": {"announce": False},
            "agents": {"default": {"type": "python", "target": agent}},
            "adapters": {"api": {**WEBHOOK, "reply_url": replies.url}},
        }
        async with EmbeddedGateway(tmp_path, settings) as gateway:
            await gateway.post("retry", "/retry", "failed")
            await gateway.post("next", "1", "finished")
            await replies.until(lambda: len(replies.answers()) == 9 + (not is_first_format))
            await gateway.idle()
            assert (await gateway.post("finished", chat="finished")).status == 200
            finished_as = await gateway.timeline("finished")
            async with gateway.store() as opened:
                assert not await opened.set_aside_records()

    assert {chat: [each.mode for each in requests] for chat, requests in asked.items()} == {
        "waiting": ["new"],
        "recovering": ["replay"],
        "in-flight": ["replay", "new"],
        "committed": ["continue"],
        "working": ["continue"],
        "failed": ["new"],
        "finished": ["new"],
        **({} if is_first_format else {"marked": ["replay"]}),
    }
    [answer] = [entry.reply for entry in finished_as if entry.reply]
    assert answer.parts[0].text.startswith("old answer to finished")
    assert replies.answers("delivering") == ["old answer to delivering"]
    assert asked["in-flight"][0].attachments == (File("a.bin", "x/y", b"\x00\xff"),)
    [committed], [working], [finished] = asked["committed"], asked["working"], asked["finished"]
    assert (committed.binding, committed.handle) == ("b1", "h1")
    assert ("a tool" in committed.text, "a build" in working.text) == (True, True)
    if is_first_format:
        assert finished.history[1] == HistoryEntry("assistant", "old answer to finished")
    else:
        assert (finished.checkpoint, committed.steps["s1"].result) == (b"\x00kept", {"done": True})
        queued = asked["in-flight"][1]
        [quote] = queued.context
        assert (quote.text, quote.author, quote.files[0].data) == ("a receipt", "Eve", b"\x00\xff")
        assert (queued.sender.name, queued.metadata) == ("Kim", {"ticket": 7})
        assert (finished.text, finished.pressed) == ("Small", "s")
        assert [entry.tokens for entry in finished_as if entry.tokens] == [(30, 4)]
