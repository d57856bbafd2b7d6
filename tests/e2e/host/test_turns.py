"""Turns behind a host, with both sides in the test's loop."""

import asyncio
import re
from base64 import b64encode

import pytest

from tests.e2e.behaviours import NOTICES
from tests.e2e.harness import STALL
from tests.e2e.host.hosts import python
from tests.unit.agents.acp.helpers import until
from turnkeeper import (
    AgentError,
    AgentSettings,
    AgentUnavailable,
    Alive,
    Ask,
    Bound,
    Buttons,
    Checkpoint,
    Choice,
    Committed,
    CutOff,
    Evidence,
    File,
    Handle,
    Say,
    Step,
    Text,
    Tool,
    Work,
    current_steps,
    durable,
)
from turnkeeper.host import wire


def plugin(**methods):
    own = {"Settings": AgentSettings, "__init__": lambda *_: None}
    return {"type": type("Plugin", (), own | methods)}


def jobs(host):
    return host.host._keeper.jobs


async def stop_gateway(gateway, host):
    await gateway.stop()
    await until(lambda: not any(job.follower for job in jobs(host)))


async def test_a_request_and_an_answer_pass_whole(hosts, embed, replies):
    requests = []

    async def run(self, request):
        requests.append(request)
        yield Bound("theirs")
        yield Step("big", result=2**80)
        yield Text("half \ud83d")
        yield Text("\ude00")
        yield Tool("1", "cut \ud83d")
        yield File("a.bin", "application/octet-stream", b"\x00\xff")
        yield Checkpoint(b"\xff state")

    host = await hosts(plugin(run=run))
    gateway = await embed()
    image = {"name": "cat.png", "media_type": "image/png", "data": b64encode(b"\xffcat").decode()}
    assert await gateway.ask("m1", "one", attachments=[image]) == ("answered", ["half 😀"])
    await gateway.ask("m2", "two")

    first, second = requests
    assert (first.text, first.mode, first.attachments[0].data) == ("one", "new", b"\xffcat")
    assert (second.binding, second.checkpoint) == ("theirs", b"\xff state")
    await replies.until(replies.answers)
    assert replies.requests[0]["attachments"][0]["data"] == b64encode(b"\x00\xff").decode()
    await until(lambda: not host.host._keeper._conversations)
    assert host.host._keeper._shared.room == gateway.gateway.config.limits.memory


async def test_the_conversation_and_buttons_pass_too(hosts, embed):
    requests = []

    async def run(self, request):
        requests.append(request)
        yield Text("Which?")
        yield CutOff()
        yield Buttons((Choice("Small \ud83d", "s"),))

    await hosts(plugin(run=run))
    gateway = await embed()
    image = {"name": "cat.png", "media_type": "image/png", "data": b64encode(b"\xffcat").decode()}
    fields = {"sender": {"name": "Ada"}, "metadata": {"order": [7]}}
    reply = {"kind": "reply", "author": "Bo", "text": "Look", "attachments": [image]}
    _, said = await gateway.ask("m1", "one", context=[reply], **fields)
    await gateway.ask("m2", "1")

    first, second = requests
    assert (first.sender.name, first.metadata, first.platform) == ("Ada", {"order": [7]}, "webhook")
    [quote] = first.context
    assert (quote.author, quote.text, quote.files[0].data) == ("Bo", "Look", b"\xffcat")
    assert "length limit" in "".join(said)
    assert (second.text, second.pressed) == ("Small \ufffd", "s")


async def test_work_goes_on_while_the_gateway_is_away_but_a_once_step_waits(hosts, embed, replies):
    ran, go_on = [], asyncio.Event()

    @durable
    async def look_up() -> str:
        ran.append("look up")
        return "order"

    @durable(once=True)
    async def refund(order: str) -> str:
        ran.append("refund")
        return f"refunded {order}"

    async def answer(request):
        ran.append((request.mode, request.attempt, request.note))
        yield Say("Looking")
        yield "So: "
        await go_on.wait()
        yield Say("Found")
        yield await refund(await look_up())

    host = await hosts(python(answer))
    gateway = await embed()
    await gateway.post("m1")
    await replies.until(lambda: replies.requests)
    await gateway.timeline("m1", lambda entries: "sent" in [it.event for it in entries])
    await stop_gateway(gateway, host)
    go_on.set()
    await until(lambda: "look up" in ran)
    await asyncio.sleep(0.05)
    assert "refund" not in ran

    await gateway.start()
    assert await gateway.outcome("m1") == "answered"
    assert ran == [("new", 1, None), "look up", "refund"]
    assert [sent["text"] for sent in replies.requests] == ["Looking", "Found", "So: refunded order"]
    assert [it.action for it in await gateway.timeline("m1") if it.action] == ["attach"]


@pytest.mark.parametrize(
    ("event", "needs_gateway"),
    [
        (Committed(), False),
        (Handle("h"), False),
        (Tool("1", "ls"), False),
        (Work("1", "make"), False),
        (Step("k", result=1), False),
        (Bound("b"), True),
    ],
    ids=lambda value: type(value).__name__,
)
async def test_the_agent_waits_for_the_store(hosts, embed, event, needs_gateway):
    is_open, held, passed = asyncio.Event(), asyncio.Event(), asyncio.Event()
    began, go_on = asyncio.Event(), asyncio.Event()

    async def run(self, request):
        yield Bound("first")
        began.set()
        await go_on.wait()
        yield event
        passed.set()
        yield Text("done")

    def slow(store):
        async def commit(*args, write=store.commit):
            if not is_open.is_set():
                held.set()
                await is_open.wait()
            return await write(*args)

        store.commit = commit
        return store

    host = await hosts(plugin(run=run))
    is_open.set()
    gateway = await embed(wrap_store=slow)
    await gateway.post("m1")
    await began.wait()
    is_open.clear()
    go_on.set()
    await held.wait()
    await asyncio.sleep(0.05)
    assert not passed.is_set()

    gateway.gateway.request_stop()
    gateway.gateway._engine.scheduler.runners[0].drop_attempt()
    await until(lambda: not jobs(host)[0].follower)
    if needs_gateway:
        await asyncio.sleep(0.05)
        assert not passed.is_set()
    else:
        await until(passed.is_set)
    is_open.set()
    await gateway.restart()
    assert await gateway.outcome("m1") == "answered"


async def test_an_approval_keeps_its_code_and_counts_once(hosts, embed, replies):
    async def answer(request):
        first = yield Ask("1", "Push?")
        second = yield Ask("1", "Push?")
        yield f"{first} {second}"

    def questions():
        return re.findall(r"/approve (\w+)", " ".join(replies.notices()))

    await hosts(python(answer))
    gateway = await embed()
    await gateway.post("m1")
    await gateway.notified("m1")
    await gateway.restart()
    await gateway.post("m2", f"/approve {questions()[0]}")
    await replies.until(lambda: len(questions()) == 2)
    await gateway.restart()
    await gateway.post("m3", f"/deny {questions()[1]}")
    assert await gateway.outcome("m1") == "answered"
    assert (replies.answers(), len(questions())) == (["True False"], 2)


@pytest.mark.parametrize(
    "error",
    [
        AgentError("no", retry=True, detail="why", declined="filtered"),
        AgentUnavailable("busy", retry_after=7, taken=True),
    ],
)
def test_an_error_keeps_its_kind_and_fields(error):
    passed = wire.TO_GATEWAY.decode(wire.encode(wire.Raised.of(error))).error()
    assert (type(passed), vars(passed)) == (type(error), vars(error))


async def test_an_error_that_is_worth_a_retry_starts_the_agent_again(hosts, embed):
    requests = []

    async def run(self, request):
        requests.append(request)
        yield Committed()
        if len(requests) == 1:
            yield Step("k", result=1)
            raise AgentError("a blip", retry=True)
        yield Text("done")

    await hosts(plugin(run=run))
    gateway = await embed()
    assert await gateway.ask("m1") == ("answered", ["done"])
    again = requests[1]
    assert (again.mode, again.attachable, list(again.steps)) == ("continue", False, ["k"])


async def test_a_step_does_not_wake_those_that_wait_for_the_store(hosts, embed, monkeypatch):
    count, waits, wait = 60, [], asyncio.Event.wait

    async def counted(event):
        waits.append(event)
        return await wait(event)

    async def step(number):
        for _ in range(number):
            await asyncio.sleep(0)
        await current_steps().keep(Step(str(number)))

    async def answer(request):
        with monkeypatch.context() as patch:
            patch.setattr(asyncio.Event, "wait", counted)
            await asyncio.gather(*map(step, range(count)))
        return "done"

    await hosts(python(answer))
    assert await (await embed()).ask("m1") == ("answered", ["done"])
    assert count <= len(waits) < 10 * count


async def test_an_error_after_a_question_is_not_attached_to_again(hosts, embed):
    async def answer(request):
        yield Ask("1", "Push?")
        if request.attempt == 1:
            raise AgentError("a blip", retry=True)
        yield "done"

    await hosts(python(answer) | {"approvals": "allow"})
    gateway = await embed()
    assert await gateway.ask("m1") == ("answered", ["done"])


async def test_a_failure_while_the_gateway_is_away_is_not_run_again(hosts, embed):
    calls, go_on = [], asyncio.Event()

    async def answer(request):
        calls.append(request)
        await go_on.wait()
        raise SystemExit("secret words")

    host = await hosts(python(answer))
    gateway = await embed()
    await gateway.post("m1")
    await until(lambda: calls)
    await stop_gateway(gateway, host)
    go_on.set()
    await gateway.start()
    assert (await gateway.outcome("m1"), len(calls)) == ("failed", 1)


async def test_an_agent_that_stays_unavailable_is_given_up_at_max_age(hosts, embed):
    async def run(self, request):
        yield Bound("theirs")
        raise AgentUnavailable("overloaded")

    await hosts(plugin(run=run))
    gateway = await embed(recovery={"max_age": 0.6})
    assert (await gateway.ask("m1"))[0] == "parked"


@pytest.mark.slow
async def test_only_the_agents_own_pings_keep_it_alive(hosts, embed, monkeypatch):
    async def answer(request):
        for _ in range(2 * STALL if request.text == "ping" else 0):
            yield Alive()
            await asyncio.sleep(0.75)
        if request.text != "ping":
            await asyncio.Event().wait()
        yield "done"

    monkeypatch.setattr(wire, "HEARTBEAT", STALL / 2)
    host = await hosts(python(answer))
    gateway = await embed(turns={"idle_timeout": STALL})
    assert await asyncio.gather(gateway.ask("m1", "ping"), gateway.ask("m2", "quiet", "c2")) == [
        ("answered", ["done"]),
        ("failed", [NOTICES["timed_out"]]),
    ]
    await until(lambda: not jobs(host))


@pytest.mark.parametrize("how", ["/stop", "forget"])
async def test_an_ended_turn_is_cancelled_and_dropped(hosts, embed, how):
    ended, told = asyncio.Event(), []

    async def run(self, request):
        try:
            yield Handle("task-1")
            await asyncio.Event().wait()
        finally:
            ended.set()

    async def cancel(self, request):
        told.append(request.handle)

    host = await hosts(plugin(run=run, cancel=cancel))
    gateway = await embed()
    await gateway.post("m1")
    await until(lambda: jobs(host) and jobs(host)[0].request.handle)
    if how == "forget":
        await gateway.admin("DELETE", "/chats", params={"adapter": "api", "chat": "c1"})
    else:
        await gateway.post("m2", how)
    await ended.wait()
    await until(lambda: told == ["task-1"] and not host.host._keeper._conversations)


async def test_when_the_host_is_replaced_the_agents_evidence_decides(hosts, embed, replies):
    modes = []

    async def run(self, request):
        modes.append(request.mode)
        yield Handle("task-1")
        if request.mode == "new":
            await asyncio.Event().wait()
        yield Text(request.handle)

    async def examine(self, request):
        return Evidence.RUNNING

    host = await hosts(plugin(run=run, examine=examine))
    gateway = await embed()
    await gateway.post("m1")
    await until(lambda: jobs(host) and jobs(host)[0]._stored)
    await host.stop()
    await host.start()
    assert await gateway.outcome("m1") == "answered"
    assert (modes, replies.answers()) == (["new", "attach"], ["task-1"])


async def test_a_draining_host_finishes_its_turns_and_makes_others_wait(hosts, embed):
    begun, go_on = [], asyncio.Event()

    async def answer(request):
        begun.append(request.text)
        await go_on.wait()
        return request.text

    host = await hosts(python(answer), recovery={"drain": 60})
    gateway = await embed()
    await gateway.post("m1", "first")
    await until(lambda: begun)
    stopping = asyncio.create_task(host.stop())
    await gateway.post("m2", "second", "c2")
    await gateway.timeline("m2", lambda entries: "shutting down" in (entries[-1].reason or ""))
    go_on.set()
    await stopping
    assert await gateway.outcome("m1") == "answered"

    report = await gateway.health(lambda it: "not running" in str(it["causes"]))
    assert report["status"] == "degraded"
    assert [it["fix"] for it in report["problems"]] == ["Start it with `turnkeeper host default`."]
    await host.start()
    assert await gateway.outcome("m2") == "answered"
    assert begun == ["first", "second"]
    await gateway.health(lambda it: it["status"] == "ok")


@pytest.mark.parametrize(
    "event", [Tool("1", "x" * 100_000), Ask("1", "x" * 600_000)], ids=["many", "one"]
)
async def test_a_turn_past_its_share_of_memory_fails_and_says_why(hosts, embed, event):
    async def answer(request):
        while request.text == "flood":
            yield event
        yield "fine"

    await hosts(python(answer), limits={"memory": "1MB"})
    gateway = await embed()
    assert (await gateway.ask("m1", "flood"))[0] == "failed"
    assert "half of limits.memory" in (await gateway.timeline("m1"))[2].reason
    assert await gateway.ask("m2") == ("answered", ["fine"])


async def test_a_full_host_makes_new_turns_wait(hosts, embed):
    go_on = asyncio.Event()

    async def answer(request):
        await go_on.wait()
        return "done"

    host = await hosts(python(answer), limits={"memory": "40KB"})
    gateway = await embed()
    for chat in ("a", "b"):
        await gateway.post(chat, chat=chat)
    await until(lambda: len(jobs(host)) == 2)
    await gateway.post("c", chat="c")
    await gateway.timeline("c", lambda entries: "limits.memory" in (entries[-1].reason or ""))
    go_on.set()
    assert [await gateway.outcome(chat) for chat in "abc"] == ["answered"] * 3


async def test_a_turn_that_nobody_comes_back_for_is_dropped_and_then_recovered(hosts, embed):
    modes = []

    async def answer(request):
        modes.append(request.mode)
        if request.mode == "new":
            await asyncio.Event().wait()
        return "done"

    host = await hosts(python(answer), turns={"work_timeout": 0.1})
    gateway = await embed()
    await gateway.post("m1")
    await until(lambda: modes)
    await gateway.stop()
    await until(lambda: not host.host._keeper._conversations)
    await gateway.start()
    assert (await gateway.outcome("m1"), modes) == ("answered", ["new", "replay"])


@pytest.mark.parametrize("has_it", [True, False])
async def test_an_agent_that_is_itself_attachable_is_asked_for_its_work_once(
    hosts, embed, agent, has_it
):
    async def is_cut(call):
        if call.body["mode"] == "new":
            await call.stream({"type": "attachable"})
        elif call.body["mode"] == "attach" and not has_it:
            await call.status(404)
        else:
            await call.stream({"type": "text", "text": "done"}, {"type": "done"})

    agent.behaviour = is_cut
    await hosts({"type": "http", "url": agent.url})
    gateway = await embed(recovery={"announce": False})
    assert await gateway.ask("m1") == ("answered", ["done"])
    modes = [request["mode"] for request in agent.requests]
    assert modes == ["new", "attach", *["replay"] * (not has_it)]


async def test_an_error_in_the_next_host_is_not_attached_to_again(hosts, embed):
    modes = []

    async def run(self, request):
        modes.append(request.mode)
        if len(modes) == 1:
            yield Ask("1", "Push?")
            await asyncio.Event().wait()
        if len(modes) == 2:
            raise AgentError("a blip", retry=True)
        yield Text("done")

    async def examine(self, request):
        return Evidence.RUNNING

    async def decide(self, request, ask_id, *, approved): ...

    host = await hosts(plugin(run=run, examine=examine, decide=decide))
    gateway = await embed()
    await gateway.post("m1")
    await gateway.notified("m1")
    await stop_gateway(gateway, host)
    await host.stop()
    await host.start()
    await gateway.start()
    assert (await gateway.outcome("m1"), modes) == ("answered", ["new", "attach", "attach"])
