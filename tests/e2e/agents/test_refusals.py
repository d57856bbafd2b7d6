"""What a user and an operator see of a model's refusals."""

import pytest

from tests.fakes.openai_server import FakeOpenAI
from turnkeeper.core.record.timeline import Happening
from turnkeeper.core.text.notices import DEFAULT_NOTICES


@pytest.mark.parametrize(
    ("refusal", "notice"),
    [
        (lambda call: call.answer("", "length"), "out_of_tokens"),
        (lambda call: call.answer("", "content_filter"), "filtered"),
        (lambda call: call.status(413), "too_large"),
    ],
)
async def test_a_declined_message_is_sent_once_and_its_sender_is_told_why(embed, refusal, notice):
    async with FakeOpenAI(refusal) as server:
        table = {"type": "openai", "url": None, "base_url": server.base_url, "model": "m"}
        gateway = await embed(agents={"default": table})
        assert await gateway.ask("m1") == ("failed", [DEFAULT_NOTICES[notice]])
        assert len(server.requests) == 1


async def test_a_turn_that_met_a_502_waits_and_is_then_replayed(embed, agent):
    agent.behaviour = lambda call: call.status(502) if len(agent.calls) == 1 else call.answer("ok")
    gateway = await embed()
    assert await gateway.ask("m1") == ("answered", ["ok"])
    assert [body["mode"] for body in agent.requests] == ["new", "replay"]
    events = {entry.event for entry in await gateway.timeline("m1")}
    assert Happening.DEFERRED in events
    assert Happening.AGENT_ERROR not in events
