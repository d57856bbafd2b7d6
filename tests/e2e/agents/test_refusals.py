"""What a user and an operator see of a model's refusals."""

import pytest

from tests.fakes.openai_server import FakeOpenAI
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
