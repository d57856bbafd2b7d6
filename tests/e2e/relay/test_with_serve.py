"""A bot on serve's server, behind a gateway in the test's own loop."""

import asyncio
import subprocess
import sys

import pytest

from tests.e2e.harness import STALL, eventually
from tests.e2e.relay.toy import TOKEN
from turnkeeper.bots import protocol
from turnkeeper.bots.server import kept
from turnkeeper.core.text.notices import DEFAULT_NOTICES, for_a_bot

NOTICES = for_a_bot(DEFAULT_NOTICES)


@pytest.fixture
def serve(bot, front):
    async def start(handler, **changes):
        bot.handler = handler
        await bot.start()
        return await front(bot.url, bot.call, **changes)

    return start


@pytest.fixture
def gate():
    return asyncio.Event()


async def steps_of(gateway, id):
    [found] = (await gateway.admin("GET", "/messages", params={"q": f"id:{id}"})).data["items"]
    return found["steps"]


async def test_a_replay_gets_the_first_responses_and_sends_only_what_is_new(
    serve, bot, platform, gate, either_store
):
    got = []

    async def handler(text):
        got.append([await bot.call("post", text="Thinking…") for _ in range(2)])
        got[-1].append(await bot.call("edit", id=0, text="Half"))
        await bot.call("post", text=f"Run {len(got)}")
        if len(got) == 1:
            gate.set()
            await asyncio.Event().wait()
        await bot.call("edit", id=1, text="Whole")

    gateway = await serve(handler)
    await platform.say("m1", "/stop")
    await gate.wait()
    await bot.die()
    await bot.start()

    assert await gateway.outcome("m1") == "answered"
    assert (platform.messages, platform.notices) == (["Half", "Whole", "Run 1", "Run 2"], [])
    assert got == [[{"id": 0}, {"id": 1}, {"did": "edit"}]] * 2
    shown = [(it["name"], it["summary"], it["attempt"]) for it in await steps_of(gateway, "m1")]
    assert shown == [
        *[("post", "Thinking…", 1)] * 2,
        ("edit", "Half", 2),
        ("post", "Run 1", 1),
        ("post", "Run 2", 2),
        ("edit", "Whole", 2),
    ]


async def test_a_send_that_its_dead_caller_began_is_waited_for(serve, bot, platform, gate):
    async def handler(text):
        await bot.call("post", text="Once")

    platform.script.append(gate)
    gateway = await serve(handler)
    await platform.say("m1")
    await platform.until(lambda: platform.calls)
    await bot.die()
    await bot.start()

    async def both_are_underway():
        return gateway.gateway._engine.proxies["toy"].underway == 2

    await eventually(both_are_underway)
    gate.set()
    assert (await gateway.outcome("m1"), platform.messages) == ("answered", ["Once"])


@pytest.mark.parametrize("ends", ["while the gateway is away", "afterwards"])
async def test_a_handler_runs_once_through_a_restart_of_the_gateway(
    serve, bot, platform, gate, ends
):
    async def handler(text):
        await bot.call("post", text="One")
        await gate.wait()
        if ends == "afterwards":
            await bot.call("post", text="Two")

    gateway = await serve(handler)
    await platform.say("m1")
    await platform.until(lambda: platform.messages)
    await gateway.stop()
    gate.set()
    await gateway.start()

    assert await gateway.outcome("m1") == "answered"
    assert (bot.runs, platform.notices) == (["hello"], [])
    assert platform.messages == ["One", "Two"][: 1 + (ends == "afterwards")]


async def test_any_replica_serves_a_call(serve, front, bot, platform, shared_redis, gate):
    async def handler(text):
        await bot.call("post", text="Thinking…")
        await gate.wait()

    place = {"store": shared_redis.url, "namespace": "two-fronts"}
    first = await serve(handler, **place)
    await platform.say("m1")
    await platform.until(lambda: platform.messages)
    await front(bot.url, bot.call, "second", **place)
    await bot.die()
    gate.set()
    await bot.start()
    assert (await first.outcome("m1"), platform.messages) == ("answered", ["Thinking…"])
    assert len(bot.runs) == 2


async def test_a_call_that_is_refused_for_now_is_repeated_in_place(serve, bot, platform, gate):
    async def handler(text):
        await bot.call("post", text="Hello")

    platform.script.extend([429, 502, 502, gate])
    gateway = await serve(handler)
    await platform.say("m1")
    report = await gateway.health(lambda report: report["status"] != "ok")
    assert report["agents"]["default"]["status"] == "ok"
    gate.set()

    assert await gateway.outcome("m1") == "answered"
    assert (bot.runs, platform.messages) == (["hello"], ["Hello"])
    assert (await gateway.health())["status"] == "ok"


async def test_a_send_that_never_gets_a_response_is_repeated_four_times(serve, bot, platform):
    async def handler(text):
        await bot.call("post", text="Hello")

    platform.script.extend(["drop"] * 9)
    gateway = await serve(handler)
    await platform.say("m1")
    assert (await gateway.outcome("m1"), len(platform.messages)) == ("failed", 5)


async def test_a_first_edit_that_changes_nothing_fails_as_it_would_have(serve, bot, platform):
    async def handler(text):
        await bot.call("post", text="Same")
        await bot.call("edit", id=0, text="Same")

    gateway = await serve(handler)
    await platform.say("m1")
    assert await gateway.outcome("m1") == "failed"
    assert (await steps_of(gateway, "m1"))[-1]["failure"] == "it answered 400"


async def test_a_handler_that_raises_earns_a_notice_and_the_operator_can_retry(
    serve, bot, platform
):
    async def handler(text):
        await bot.call("post", text="Thinking…")
        if len(bot.runs) == 1:
            raise KeyError(f"no {TOKEN}")
        await bot.call("edit", id=0, text="Done")

    gateway = await serve(handler)
    await platform.say("m1")
    [notice] = await platform.until(lambda: platform.notices)
    assert (notice.text, notice.buttons) == (NOTICES["failed"], ())
    assert "/retry" not in notice.text
    timeline = repr(await gateway.timeline("m1"))
    assert ("raised KeyError" in timeline, TOKEN in timeline) == (True, False)

    await gateway.admin("POST", "/retries", json={"key": "toy//c1/m1"})
    await platform.until(lambda: platform.messages == ["Done"])


async def test_what_addresses_nobody_passes_and_gets_no_notice(serve, bot, platform):
    async def handler(text):
        if text != "quiet":
            raise KeyError

    gateway = await serve(handler, adapters={"toy": {"allow": ["ann"]}})
    await platform.say("m1", "", addressed=False, in_group=True, from_bot=True)
    await platform.say("m2", "quiet")
    await platform.say("m3", "stranger", user="bob")
    outcomes = [await gateway.outcome(id) for id in ("m1", "m2", "m3")]
    assert (outcomes, bot.runs) == (["failed", "silent", "refused"], ["", "quiet"])
    assert not platform.notices


@pytest.mark.parametrize("ordered", [True, False])
async def test_only_presses_overtake_unless_the_bot_is_unordered(
    serve, bot, platform, gate, ordered
):
    async def handler(text):
        if text == "slow":
            await gate.wait()

    gateway = await serve(handler, agents={"default": {"ordered": ordered}})
    await platform.say("m1", "slow")
    await platform.say("m2", "next")
    await platform.say("m3", "press", expires_in=600, is_press=True)
    await gateway.outcome("m3" if ordered else "m2")
    assert ("next" in bot.runs) != ordered
    gate.set()
    await gateway.idle()
    assert sorted(bot.runs) == ["next", "press", "slow"]
    assert (
        await gateway.admin("DELETE", "/chats", params={"adapter": "toy", "chat": "c1"})
    ).data == {"messages": 3}


async def test_a_press_that_expires_is_not_delivered_and_its_sender_is_told(front, bot, platform):
    gateway = await front(bot.url)
    await platform.say("m1", expires_in=0.2, is_press=True, thread="t")
    [notice] = await platform.until(lambda: platform.notices)
    assert (notice.text, notice.route.thread, notice.reply_to) == (NOTICES["expired"], "t", None)
    refusal = await gateway.admin("POST", "/retries", json={"key": "toy//c1/m1"})
    assert (refusal.status, "deadline" in refusal.data["error"]) == (409, True)


async def test_a_stopping_bot_ends_its_handlers_and_the_rest_waits(serve, bot, platform, gate):
    async def handler(text):
        await bot.call("post", text=f"{text} began")
        await gate.wait()

    gateway = await serve(handler)
    await platform.say("m1", "one")
    await platform.until(lambda: platform.messages)
    bot.server.stop()
    await platform.say("m2", "two", chat="c2")
    await gateway.timeline("m2", lambda entries: entries[-1].event == "deferred")
    gate.set()
    await bot.serving
    await bot.start()
    await gateway.idle()
    assert (bot.runs, platform.notices) == (["one", "two"], [])


async def test_a_wrong_secret_starts_nothing_and_shows_in_health(front, bot, platform):
    await bot.start("another-token")
    gateway = await front(bot.url)
    await platform.say("m1")
    report = await gateway.health(lambda report: report["status"] != "ok")
    assert ("refused the secret" in report["causes"][0], bot.runs) == (True, [])


async def test_a_step_of_serves_own_keeps_its_first_value(serve, bot, platform, http, gate):
    values = []

    async def handler(text):
        values.append(await kept(http, bot.call.root, TOKEN, "state", f"run {len(values)}"))
        if len(values) == 1:
            gate.set()
            await asyncio.Event().wait()

    gateway = await serve(handler)
    await platform.say("m1")
    await gate.wait()
    await bot.die()
    await bot.start()
    assert (await gateway.outcome("m1"), values) == ("silent", ["run 0"] * 2)


async def test_calls_past_the_limit_of_steps_just_pass(serve, bot, platform, either_store):
    async def handler(text):
        for _ in range(5):
            await bot.call("post", text="Again")

    gateway = await serve(handler, limits={"steps": 3})
    await platform.say("m1")
    assert await gateway.outcome("m1") == "answered"
    assert (len(platform.messages), len(await steps_of(gateway, "m1"))) == (5, 3)


async def test_handlers_that_leave_their_work_to_a_task_show_in_health(serve, bot, platform, gate):
    tasks = []

    async def later():
        await gate.wait()
        await bot.call("typing")
        await bot.call("post", text="Late")

    async def handler(text):
        await bot.call("typing")
        tasks.append(asyncio.create_task(later()))

    gateway = await serve(handler)
    for id in "abc":
        await platform.say(id)
    await gateway.idle()
    gate.set()
    await asyncio.gather(*tasks)
    assert "before its handler has run" in (await gateway.health())["causes"][0]


async def test_a_handler_that_hangs_is_given_up_though_it_keeps_typing(
    serve, bot, platform, monkeypatch
):
    async def handler(text):
        while text == "hang":
            await bot.call("typing")
            await asyncio.sleep(0.01)

    monkeypatch.setattr("turnkeeper.bots.server._FIRST_PING", 0.05)
    monkeypatch.setattr("turnkeeper.bots.server._PING_INTERVAL", 0.05)
    gateway = await serve(handler, turns={"idle_timeout": 0.5, "work_timeout": 0.5})
    await platform.say("m1", "hang")
    [notice] = await platform.until(lambda: platform.notices)
    assert (await gateway.outcome("m1"), notice.text) == ("failed", NOTICES["timed_out"])

    async def is_cancelled():
        return not bot.server._running

    await eventually(is_cancelled)


async def test_a_handler_that_gives_up_on_its_only_send_earns_a_notice(serve, bot, platform):
    async def handler(text):
        sending = asyncio.create_task(bot.call("post", text="Hello"))
        await eventually(has_been_refused)
        sending.cancel()

    async def has_been_refused():
        return any(step["failure"] for step in await steps_of(gateway, "m1"))

    platform.script.extend([502] * 100)
    bot.call.longest_pause = 60
    gateway = await serve(handler)
    await platform.say("m1")
    [notice] = await platform.until(lambda: platform.notices)
    assert (await gateway.outcome("m1"), notice.text) == ("failed", NOTICES["failed"])


async def test_serve_reads_no_body_that_is_not_signed_and_takes_none_that_was_changed(bot, http):
    await bot.start()
    reader, writer = await asyncio.open_connection("127.0.0.1", bot.port)
    writer.write(b"POST / HTTP/1.1\r\nHost: bot\r\nContent-Length: 1000\r\n\r\n")
    assert b" 401 " in await asyncio.wait_for(reader.readline(), STALL)
    writer.close()
    headers = protocol.signed(protocol.derived_secret(TOKEN), "t", "", b'{"text": "a"}')
    async with http.post(bot.url, data=b'{"text": "b"}', headers=headers) as response:
        assert (response.status, bot.runs) == (401, [])


def test_what_a_bots_users_are_told_speaks_of_no_agent_unless_the_operator_does():
    told = ("agent_unavailable", "failed", "timed_out", "parked_unreachable", "parked_attempts")
    assert not [name for name in told if "agent" in NOTICES[name] or "/" in NOTICES[name]]
    assert for_a_bot({"timed_out": "Our agent hung."}) == {"timed_out": "Our agent hung."}


def test_serve_imports_nothing_of_the_engine_and_a_plain_gateway_nothing_of_the_relay():
    def imported(module):
        code = f"import sys, {module}; print(*sys.modules)"
        return subprocess.check_output([sys.executable, "-c", code], text=True).split()

    assert not {"turnkeeper.engine", "turnkeeper.store"} & {*imported("turnkeeper.bots.server")}
    assert not {"turnkeeper.relay", "turnkeeper.bots"} & {*imported("turnkeeper.app")}
