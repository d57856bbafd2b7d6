"""What large files cost in memory, and long answers in writes."""

import asyncio
import json
import random
from base64 import b64decode, b64encode
from io import BytesIO
from zlib import crc32

from tests.bench.rig.sites import STORES, new_site
from tests.bench.table import Row
from tests.e2e.harness import SECRET, eventually
from tests.fakes.http_agent import FakeHttpAgent
from tests.fakes.telegram import FakeTelegram

_MIB = 1024**2
_CAP = 1024
"""In MiB, as in deploy/kubernetes."""
_FILES = 40
_PATIENCE = 900


def _telegram(fake):
    return {"token": fake.token, "base_url": fake.url, "allow": ["*"], "stream": False}


async def _checksums(call):
    """It takes a second, so that turns overlap, and answers with what it was given."""
    sums = [crc32(b64decode(file["data"])) for file in call.body.pop("attachments")]
    await asyncio.sleep(1)
    await call.answer(f"sums {sums}")


async def _post_files(gateway, _, count):
    """Those refused come again, as they are told to. Returns the answers, and what they took."""
    data = random.Random(0).randbytes(25 * _MIB)
    # One character past U+FFFF makes Python's text of the whole body four times as large.
    fields = {"text": "look 🙂", "attachments": [{"name": "a", "data": b64encode(data).decode()}]}
    rest, refused = json.dumps(fields, ensure_ascii=False).encode()[1:], set()

    async def post(number):
        body = b'{"id": "m%d", "chat": "c%d", ' % (number, number) + rest
        while True:
            path = f"/adapters/api?wait={_PATIENCE}"
            response = await gateway.request("POST", path, SECRET, data=BytesIO(body))
            if response.status != 429:
                assert response.status == 202, response.data
                return [reply["text"] for reply in response.data["replies"]]
            refused.add(number)
            await asyncio.sleep(float(response.headers["Retry-After"]))

    answers = await asyncio.gather(*map(post, range(count)))
    return answers, data, f"{len(refused)} got 429 first"


async def _download_files(_, telegram, count):
    data, chats = random.Random(0).randbytes(20 * _MIB), range(1, count + 1)
    for chat in chats:
        telegram.user_says(chat, "look", document=("a.bin", data))

    def all_are_answered():
        return all(any("sums" in text for text in telegram.texts(chat)) for chat in chats)

    await telegram.until(all_are_answered, _PATIENCE)
    return [telegram.texts(chat) for chat in chats], data, ""


_WAYS = {"25 MB files posted": _post_files, "20 MB files on Telegram": _download_files}


async def files(options):
    """With default limits. The peak is the kernel's high-water mark; no cap is enforced."""
    count = _FILES // options.shrink
    for store in options.stores:
        for way, load in _WAYS.items():
            async with new_site(store) as site, FakeHttpAgent() as agent, FakeTelegram() as fake:
                agent.behaviour = _checksums
                changes = {
                    "agents": {"default": {"url": agent.url}},
                    "adapters": {"telegram": _telegram(fake)},
                }
                async with site.gateway(**changes) as gateway:
                    answers, data, note = await load(gateway, fake, count)
                    peak = gateway.peak_rss / _MIB
            title = f"{count} {way} at once, {STORES[store]}"
            whole = answers.count([f"sums {[crc32(data)]}"])
            yield Row(f"{title}: answered", whole, "{:d}", note, at_least=count)
            yield Row(f"{title}: peak RSS", peak, "{:,.0f} MiB", at_most=_CAP)


async def _bytes_written(length):
    """All that Redis is sent, from the question until the last part is confirmed."""
    sentence = "It is sunny, with a light wind from the north. "
    async with new_site("redis") as site, FakeHttpAgent() as agent, FakeTelegram() as fake:
        agent.behaviour = lambda call: call.answer((sentence * length)[:length])
        changes = {
            "agents": {"default": {"url": agent.url}},
            "adapters": {"telegram": _telegram(fake)},
        }
        async with site.gateway(**changes) as gateway:

            def received():
                return site.redis.command("INFO", "stats")["total_net_input_bytes"]

            async def has_started():
                return fake.calls_to("getUpdates")

            await eventually(has_started)
            before, question = received(), fake.user_says(7, "hello")
            await fake.until(lambda: sum(map(len, fake.texts(7))) > 0.99 * length, _PATIENCE)
            assert await gateway.outcome(question.id) == "answered"
            return received() - before


async def answers(options):
    if "redis" in options.stores:
        short, long = 100_000 // options.shrink, 1_000_000 // options.shrink
        few, many = await _bytes_written(short), await _bytes_written(long)
        title = f"Bytes written to Redis for an answer of {long:,} characters against {short:,}"
        both = f"{many / 1e6:,.1f} MB against {few / 1e6:,.2f} MB"
        yield Row(title, many / few, "{:.1f}x", both, at_most=12)
