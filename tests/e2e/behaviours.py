"""What the fake agent can be told to do."""

from tests.fakes.http_agent import reply
from turnkeeper.core.text.notices import DEFAULT_NOTICES as NOTICES

__all__ = ["NOTICES", "held", "held_at_first", "python", "refuse", "reply"]


def python(target, **settings):
    """The `agents` setting that puts a python agent in the fake's place."""
    return {"default": {"type": "python", "target": target, "url": None, **settings}}


async def refuse(call):
    await call.status(400)


async def held(call):
    """Answer once the test releases the call."""
    if await call.hang():
        await reply(call)


async def held_at_first(call):
    """Hang on a turn's first attempt, so that there is something to cut."""
    await (held if call.body["attempt"] == 1 else reply)(call)
