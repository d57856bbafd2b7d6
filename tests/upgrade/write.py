"""Write the fixtures of the current format: `python -m tests.upgrade.write`.

Run it once for each new format. The fixtures of a released format are never written again.
"""

import asyncio
import base64
import sys
import tempfile
from pathlib import Path
from unittest.mock import patch

from tests.e2e.harness import WEBHOOK, EmbeddedGateway, eventually
from tests.fakes.receiver import Receiver
from tests.fakes.redis.server import RedisServer
from tests.upgrade import dumps
from turnkeeper import (
    AgentError,
    AgentSettings,
    AgentUnavailable,
    Ask,
    Bound,
    Buttons,
    Checkpoint,
    Choice,
    Committed,
    Handle,
    Step,
    Text,
    Tool,
    Usage,
    Work,
)
from turnkeeper.core.record.message import FORMAT
from turnkeeper.engine.session import runner

FILE = {"name": "a.bin", "media_type": "x/y", "data": base64.b64encode(b"\x00\xff").decode()}

AROUND = {
    "sender": {"name": "Kim", "language": "es"},
    "metadata": {"ticket": 7},
    "context": [{"kind": "reply", "text": "a receipt", "author": "Eve", "attachments": [FILE]}],
}


class Stalls:
    """Takes each chat as far as its name says, and no further."""

    Settings = AgentSettings

    def __init__(self, settings, host):
        pass

    async def run(self, request):
        match request.chat:
            case "waiting":
                raise AgentUnavailable("away")
            case "recovering":
                raise AgentError("broke", retry=True)
            case "failed":
                raise AgentError("broke")
            case "committed":
                for event in (Bound("b1"), Handle("h1"), Committed(), Tool("t1", "a tool")):
                    yield event
                yield Step("s1", {"done": True})
                yield Ask("q1", "may I?")
            case "finished":
                yield Usage(30, 4)
                yield Checkpoint(b"\x00kept")
                yield Buttons((Choice("Small", "s"),))
            case "working":
                yield Work("w1", "a build")
        if request.chat in ("in-flight", "committed", "marked"):
            await asyncio.Event().wait()
        yield Text(f"old answer to {request.text}")

    async def examine(self, request):
        await asyncio.Event().wait()

    async def decide(self, request, ask_id, *, approved):
        pass


LAST_EVENTS = {
    "finished": "closed",
    "failed": "sent",
    "working": "closed",
    "delivering": "completed",
    "waiting": "sent",
    "in-flight": "dispatched",
    "committed": "sent",
}


async def snapshot(folder, store, dump):
    async def takes_all_but_one(call):
        await (call.hang() if call.body["chat"] == "delivering" else call.status(200))

    async with Receiver() as replies:
        replies.behaviour = takes_all_but_one
        settings = {
            "store": store,
            "agents": {"default": {"type": Stalls}},
            "adapters": {"api": {**WEBHOOK, "reply_url": replies.url}},
        }
        async with EmbeddedGateway(folder, settings) as gateway:
            for chat in (*LAST_EVENTS, "recovering"):
                await gateway.post(chat, chat, chat, attachments=[FILE] * (chat == "in-flight"))
            await gateway.post("queued", "queued", "in-flight", **AROUND)
            for chat, event in LAST_EVENTS.items():
                await gateway.timeline(chat, lambda seen, event=event: seen[-1].event == event)
            await gateway.timeline("recovering", lambda seen: seen[-1].attempt == 2)

            async def is_packed():
                return not store or 'finished", "pieces"' in dump(gateway)

            await eventually(is_packed)
            # This turn's only mark is to be the one in its mail.
            with patch.object(runner, "_MARK_SPELLED_OUT_AFTER", 3600):
                await gateway.post("marked", "marked", "marked")
                return dump(gateway)  # While it runs, so that this is what a kill would leave.


async def main(scratch):
    sqlite, redis = (dumps.STORED / f"format-{FORMAT}.{ending}" for ending in ("sql", "redis"))
    if sqlite.exists():
        sys.exit(f"{sqlite.name} exists already")
    text = await snapshot(scratch / "a", None, lambda it: dumps.dump_sqlite(dumps.database_of(it)))
    sqlite.write_text(text)
    with RedisServer(scratch / "redis") as server:
        redis.write_text(
            await snapshot(scratch / "b", server.url, lambda _: dumps.dump_redis(server))
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(main(Path(folder)))
