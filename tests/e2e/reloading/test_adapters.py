"""Adapters and agents that keep something of their own, which a reload must reach or spare."""

import asyncio

from tests.e2e.harness import eventually
from tests.e2e.host.conftest import fake
from tests.e2e.reloading.helpers import reload_embedded as reload
from tests.fakes.acp_agent import is_alive, reply
from tests.fakes.matrix import ALICE, BOT, FakeMatrix
from tests.unit.chat.whatsapp.conftest import fake as whatsapp

__all__ = ["fake", "whatsapp"]


async def test_an_acp_turn_ends_in_its_process_and_its_session_goes_on_in_the_next(embed, fake):
    may_end = asyncio.Event()

    async def slowly(prompt):
        await may_end.wait()
        await reply(prompt)

    async def has_ended():
        return not is_alive(fake.processes[0].body)

    fake.script(slowly)
    gateway = await embed(agents={"default": {"type": "acp", "url": None, "command": fake.command}})
    running = asyncio.create_task(gateway.ask("m1", "first"))
    await fake.until(lambda: fake.calls.count("prompt"))
    await reload(gateway, agents={"default": {"env": {"MODEL": "next"}}})
    assert await gateway.ask("m2", "beside", "c2") == ("answered", ["re: beside"])
    may_end.set()

    assert await running == ("answered", ["re: first"])
    assert await gateway.ask("m3", "later") == ("answered", ["re: later"])
    await eventually(has_ended)
    assert (len(fake.prompts), len(fake.processes), len(fake.sessions())) == (3, 2, 2)


async def test_whatsapp_lets_in_a_number_that_is_added(embed, whatsapp):
    gateway = await embed(adapters={"whatsapp": {**whatsapp.table, "allow": ["1"]}})
    whatsapp.webhooks.url = f"{gateway.url}/adapters/whatsapp"
    ann = whatsapp.person("Ann")
    await reload(gateway, adapters={"whatsapp": {"allow": [ann.phone]}})
    assert await gateway.outcome(whatsapp.write_text(ann, "hello")) == "answered"


async def test_telegram_lets_in_a_moved_group_by_its_new_id(embed, telegram):
    telegram.migrate(-5, -1005)
    gateway = await embed(adapters={"telegram": {"allow": [2]}})
    await reload(gateway, adapters={"telegram": {"allow": [-1005]}})
    assert await gateway.outcome(telegram.user_says(-1005, "/status").id) != "refused"


async def test_matrix_joins_a_stranger_who_is_added(embed, caplog):
    async def has_refused():
        return "not allowed" in caplog.text

    async def has_joined():
        return room.membership(BOT) == "join"

    async with FakeMatrix() as matrix:
        (room := matrix.room(ALICE)).set_member(BOT, "invite", by=ALICE)
        table = {"base_url": matrix.url, "token": matrix.token, "poll_timeout": 0.2}
        gateway = await embed(adapters={"matrix": table})
        await eventually(has_refused)
        await reload(gateway, adapters={"matrix": {"allow": [ALICE]}})
        await eventually(has_joined)
        await gateway.stop()
