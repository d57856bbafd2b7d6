"""A python agent's steps, across kills, stops and retries."""

import asyncio
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass

import pytest

from tests.e2e.harness import merged
from tests.unit.engine.clock import passes, settle
from turnkeeper import (
    AgentInterrupted,
    AgentSettings,
    AgentUnavailable,
    Checkpoint,
    MaybeDone,
    Rejected,
    Say,
    Step,
    Text,
    TryLater,
    current_steps,
    durable,
    idempotency_key,
)
from turnkeeper.core.text.notices import DEFAULT_NOTICES as NOTICES
from turnkeeper.engine.session import long_replies


class Shop:
    """Its steps count their starts, and hang where the test has put a hold."""

    def __init__(self):
        self.started = Counter()
        self.keys = []
        self.holds = set()

    async def reach(self, point):
        if point in self.holds:
            self.holds.remove(point)
            await asyncio.Event().wait()

    async def _work(self, name):
        self.started[name] += 1
        self.keys.append(idempotency_key())
        await self.reach(name)

    async def weigh(self):
        return 7

    @durable
    async def look_up(self, order: str) -> "Order":
        await self._work(f"look up {order}")
        return Order(order, self.started.total())

    @durable(once=True)
    async def refund(self, order: str) -> str:
        await self._work(f"refund {order}")
        return f"refunded {order}"

    @durable(once=True, key=lambda self, order, words: order)
    async def mail(self, order, words):
        await self._work(f"mail {order}")
        return words


@dataclass
class Order:
    id: str
    serial: int


@pytest.fixture
def shop():
    return Shop()


@pytest.fixture
def serve(rig):
    def start(function, **settings):
        agents = {"default": {"type": "python", "target": function}}
        recovery = {"announce": False, "max_attempts": 9}
        return rig.start(**merged({"agents": agents, "recovery": recovery}, settings))

    return start


async def test_a_finished_step_is_not_run_again_and_a_cut_one_is(rig, chat, shop, serve):
    async def answer(request):
        return repr([await shop.look_up(order) for order in "aab"])

    shop.holds.add("look up b")
    await serve(answer)
    message = await rig.say()
    await rig.crash()

    assert chat.texts == [repr([Order("a", 1), Order("a", 2), Order("b", 4)])]
    assert shop.started == {"look up a": 2, "look up b": 2}
    first, second, cut, again = shop.keys
    assert first != second != cut == again
    steps = (await rig.why(message)).steps
    assert [(it.name.rpartition(".")[2], it.attempt) for it in steps] == [
        *[("look_up", 1)] * 2,
        ("look_up", 2),
    ]


async def test_a_once_step_that_was_cut_fails_the_turn_and_any_retry(rig, chat, shop, serve):
    async def answer(request):
        return await shop.refund("a")

    shop.holds.add("refund a")
    await serve(answer)
    message = await rig.say()
    await rig.crash()
    await rig.say("/retry")

    assert chat.texts == [NOTICES["maybe_done"], NOTICES["retrying"], NOTICES["maybe_done"]]
    assert shop.started == {"refund a": 1}
    assert [step.done for step in (await rig.why(message)).steps] == [False]


async def test_a_task_group_hides_no_doubt(rig, chat, shop, serve):
    async def fails():
        raise OSError

    async def answer(request):
        async with asyncio.TaskGroup() as group:
            if request.attempt > 1:
                group.create_task(fails())
            group.create_task(shop.refund("a"))

    shop.holds.add("refund a")
    await serve(answer)
    await rig.say()
    await rig.crash()
    assert chat.texts == [NOTICES["maybe_done"]]


@pytest.mark.parametrize(
    ("result", "words"), [(object, "that the step odd returned"), (lambda: 1 / 0, "ZeroDivision")]
)
async def test_a_task_group_hides_no_cause(rig, serve, result, words):
    @durable(name="odd")
    async def odd():
        return result()

    async def answer(request):
        async with asyncio.TaskGroup() as group:
            group.create_task(odd())

    await serve(answer)
    assert words in (await rig.why(await rig.say())).model_dump_json()


async def test_a_once_step_waits_until_its_start_is_stored(rig, shop, serve):
    go = asyncio.Event()

    async def answer(request):
        await go.wait()
        return await shop.refund("a")

    await serve(answer)
    await rig.say()
    release = rig.replica.store.hold("commit")
    go.set()
    await passes(3)
    assert not shop.started
    await release()
    assert shop.started == {"refund a": 1}


async def test_a_reworded_call_is_told_of_the_earlier_one(rig, chat, shop, serve):
    async def answer(request):
        try:
            await shop.refund(f"a, as attempt {request.attempt} puts it")
        except MaybeDone as doubt:
            return repr((doubt.arguments, doubt.finished, doubt.result))
        return await shop.reach("after")

    shop.holds.add("after")
    await serve(answer)
    await rig.say()
    await rig.crash()

    order = "a, as attempt 1 puts it"
    assert chat.texts == [repr(({"self": "<Shop>", "order": order}, True, f"refunded {order}"))]
    assert shop.started.total() == 1


async def test_other_calls_run_once_the_earlier_are_matched_or_have_keys(rig, chat, shop, serve):
    async def answer(request):
        orders = "ba" if request.attempt > 1 else "a"
        refunds = await asyncio.gather(*map(shop.refund, orders))
        mails = [await shop.mail(order, f"words {request.attempt}") for order in orders]
        await shop.reach("after")
        return repr(refunds + mails)

    shop.holds.add("after")
    await serve(answer)
    await rig.say()
    await rig.crash()

    assert chat.texts == [repr(["refunded b", "refunded a", "words 2", "words 1"])]
    assert set(shop.started.values()) == {1}


async def test_the_calls_within_a_finished_step_are_matched_with_it(rig, chat, shop, serve):
    @durable
    async def settle_up(order):
        return await shop.refund(order)

    async def answer(request):
        first = await settle_up("a")
        await shop.reach("between")
        return f"{first}, {await settle_up('b')}"

    shop.holds.add("between")
    await serve(answer)
    await rig.say()
    await rig.crash()
    assert chat.texts == ["refunded a, refunded b"]


async def test_a_key_holds_from_within_another_step(rig, chat, shop, serve):
    @durable
    async def write(words):
        return await shop.mail("a", words)

    async def answer(request):
        return await write(f"words {request.attempt}")

    shop.holds.add("mail a")
    await serve(answer)
    await rig.say()
    await rig.crash()
    assert (chat.texts, shop.started) == ([NOTICES["maybe_done"]], {"mail a": 1})


async def test_trying_a_call_again_after_an_error_is_the_same_step(rig, chat, shop, serve):
    keys, errors = [], []

    async def flaky():
        keys.append(idempotency_key())
        if len(keys) in (1, 3):
            raise OSError
        return len(keys)

    async def answer(request):
        for step in (durable(flaky), durable(once=True, name="once")(flaky)):
            for _ in range(2):
                try:
                    await step()
                    break
                except (OSError, MaybeDone) as error:
                    errors.append(type(error))
        await shop.reach("after")
        return "done"

    shop.holds.add("after")
    await serve(answer)
    await rig.say()
    await rig.crash()

    assert (len(keys), keys[0] == keys[1], chat.texts) == (3, True, ["done"])
    assert errors == [OSError, OSError, MaybeDone, MaybeDone, MaybeDone]


@pytest.mark.parametrize("by", ["user", "operator"])
async def test_a_retry_inherits_the_steps_and_their_keys(rig, chat, shop, serve, by):
    tries = []

    async def answer(request):
        tries.append(request)
        await shop.refund("a")
        if len(tries) == 1:
            await asyncio.wait_for(shop.look_up("a"), timeout=1)
        return (await shop.look_up("a")).id

    shop.holds.add("look up a")
    await serve(answer, turns={"when_busy": "collect"})
    release = rig.replica.store.hold("commit")
    await rig.replica.host.accept([first := rig.message("one"), rig.message("two")])
    await release()
    await passes(2)
    if by == "user":
        await rig.say("/retry")
    else:
        await rig.operator.retry((await rig.why(first)).key)
        await settle()

    assert (tries[0].text, chat.answers) == ("one\n\ntwo", ["a"])
    assert shop.started == {"refund a": 1, "look up a": 2}
    assert shop.keys[1] == shop.keys[2]
    assert tries[1].note is None


async def test_a_new_message_has_steps_of_its_own(rig, shop, serve):
    async def answer(request):
        return await shop.refund("a")

    await serve(answer)
    await rig.say()
    await rig.say()
    assert (shop.started["refund a"], len(set(shop.keys))) == (2, 2)


async def test_results_go_with_the_answer_and_names_stay(rig, shop, serve):
    async def answer(request):
        return await shop.refund("a")

    await serve(answer)
    found = await rig.why(await rig.say())
    [record] = await rig.replica.store.steps(found.key, bodies=True)
    assert (record.body, [step.done for step in found.steps]) == (None, [True])
    assert b"refunded" not in record.head


async def test_the_turn_after_a_stop_is_told_what_had_been_done(rig, shop, serve):
    notes = []

    async def answer(request):
        notes.append(request.note)
        if request.text == "refund both":
            await current_steps().run("weigh", 1, shop.weigh, summary='{"parcel": 1}')
            await shop.refund("b")
        return "done"

    shop.holds.add("refund b")
    await serve(answer)
    for text in ("refund both", "/stop", "and?", "well?"):
        await rig.say(text)

    before, told, after = notes
    assert (before, after) == (None, None)
    assert 'Its request was "refund both". It had done: "weigh {\\"parcel\\": 1} -> 7".' in told
    assert told.endswith(f'may have taken effect: "{__name__}.Shop.refund".')


@pytest.mark.parametrize(
    ("end", "outcome"), [("/stop", AgentInterrupted), ("answer", "refunded a")]
)
async def test_a_task_that_outlives_its_turn_acts_only_if_that_was_answered(
    rig, shop, serve, end, outcome
):
    go, tasks = asyncio.Event(), []

    async def later():
        await go.wait()
        return await shop.refund("a")

    async def answer(request):
        tasks.append(asyncio.create_task(later()))
        await shop.reach(request.text)
        return "done"

    shop.holds.add("hang")
    await serve(answer)
    for text in ("hang", end) if end == "/stop" else (end,):
        await rig.say(text)
    go.set()
    [result] = await asyncio.gather(*tasks, return_exceptions=True)
    assert outcome in (result, type(result))


async def test_a_task_is_not_left_waiting_for_a_write_that_will_never_come(rig, shop, serve):
    go, tasks = asyncio.Event(), []

    async def later():
        await go.wait()
        return await shop.refund("a")

    async def answer(request):
        tasks.append(asyncio.create_task(later()))
        await asyncio.Event().wait()

    await serve(answer)
    await rig.say()
    rig.replica.store.hold("commit")
    go.set()
    await settle()
    await rig.replica.kill()
    with pytest.raises(AgentInterrupted):
        await tasks[0]
    assert not shop.started


@pytest.mark.parametrize(
    ("limits", "named"),
    [({"steps": 3}, "limits.steps (3)"), ({"step_data": 500}, "limits.step_data")],
)
async def test_a_turn_past_a_limit_fails_even_if_it_catches_errors(rig, shop, serve, limits, named):
    async def answer(request):
        for order in "abcdefgh":
            with suppress(Exception):
                await shop.look_up(order)
            await shop.reach(order)
        return "done"

    shop.holds.add("b")
    await serve(answer, limits=limits)
    message = await rig.say()
    await rig.crash()

    found = await rig.why(message)
    assert (found.outcome, named in found.reason) == ("failed", True)
    assert shop.started.total() == len(found.steps) + 1 == 4


async def test_steps_are_signs_of_life(rig, chat, shop, serve):
    async def answer(request):
        for order in "abcdefgh":
            await shop.look_up(order)
            if request.attempt == 1:
                await asyncio.sleep(5)
        return "done"

    await serve(answer, turns={"idle_timeout": 6}, recovery={"max_age": 36})
    await rig.say()
    await passes(39)
    await rig.crash()
    assert chat.texts == ["done"]


async def test_a_step_does_not_write_the_session_record(rig, shop, serve, monkeypatch):
    written = []
    monkeypatch.setattr(long_replies, "cut", lambda session: written.append(session) or session)

    async def answer(request):
        await shop.look_up("first")
        written.clear()
        for number in range(20):
            await shop.look_up(str(number))
        return str(len(written))

    await serve(answer)
    await rig.say()
    await passes(1)
    assert (rig.chat.texts, rig.replica.store.calls["steps"]) == (["0"], 0)


async def test_what_is_said_along_the_way_is_said_at_once_and_once(rig, chat, shop, serve):
    requests = []

    async def answer(request):
        requests.append(request)
        yield Say("Looking…")
        yield Say("Looking…")
        yield Say(f"Attempt {request.attempt}", key="progress")
        await shop.reach("after")
        yield Say("Nearly")
        yield "done"

    shop.holds.add("after")
    await serve(answer)
    await rig.say()
    assert chat.texts == ["Looking…", "Looking…", "Attempt 1"]
    await rig.crash()
    assert chat.texts == ["Looking…", "Looking…", "Attempt 1", "Nearly", "done"]
    await rig.say()
    assert requests[-1].history[-1].text.endswith("Nearly\n\ndone")


async def test_none_of_much_that_is_said_is_lost_behind_a_slow_chat(rig, chat, serve):
    async def answer(request):
        for number in range(250):
            yield Say(str(number))

    chat.before_send.append(TryLater("slow down", retry_after=9))
    await serve(answer, turns={"idle_timeout": 6})
    message = await rig.say()
    await passes(15)
    assert chat.texts == list(map(str, range(250)))
    assert await rig.outcome(message) == "silent"


async def test_words_that_the_chat_refuses_earn_an_apology(rig, chat, serve):
    async def answer(request):
        return Say("all that I have")

    chat.before_send.append(Rejected("no"))
    await serve(answer)
    await rig.say()
    assert chat.texts == [NOTICES["undeliverable"]]


@pytest.mark.parametrize("text", [" \u200b", "x" * 200_001])
async def test_blank_or_endless_words_fail_the_turn(rig, chat, serve, text):
    async def answer(request):
        return Say(text)

    await serve(answer)
    await rig.say()
    assert chat.texts == [NOTICES["failed"]]


async def test_a_checkpoint_comes_back_with_the_history_that_it_lacks(rig, agent):
    await rig.start()
    for text, events in [("one", []), ("two", [Checkpoint(b"1 2")]), ("three", [])]:
        await rig.say(text)
        await agent.call.emits(*events, Text("ok"), None)
    await rig.say("four")
    await agent.call.emits(Checkpoint(b"never answered"))
    await rig.crash()
    await agent.call.answers()
    await rig.say("/new five")

    seen = [
        (it.request.checkpoint, [e.text for e in it.request.history][::2]) for it in agent.calls
    ]
    assert seen == [
        (None, []),
        (None, ["one"]),
        (b"1 2", []),
        *[(b"1 2", ["three"])] * 2,
        (None, []),
    ]
    assert await rig.replica.store.checkpoint("chat/c1") is None


async def test_a_damaged_checkpoint_gives_way_to_the_whole_history(rig, agent):
    await rig.start()
    await rig.say("one")
    await agent.call.emits(Checkpoint(b"whole"), Text("ok"), None)

    async def damaged(session):
        return b"wh0le"

    rig.replica.store.checkpoint = damaged
    await rig.say("two")
    assert (agent.call.request.checkpoint, len(agent.call.request.history)) == (None, 2)


async def test_an_agent_can_keep_its_requests_in_a_set(rig, agent):
    await rig.start()
    for _ in range(2):
        await rig.say()
        await agent.call.emits(Step("a", [1]), Checkpoint(b"kept"), Text("ok"), None)
    assert len({call.request for call in agent.calls}) == 2


async def test_a_checkpoint_past_the_limit_says_to_start_afresh(rig, agent, chat):
    await rig.start(limits={"step_data": 10})
    await rig.say()
    await agent.call.emits(Checkpoint(b"x" * 11))
    assert chat.texts == [NOTICES["too_large"]]


@pytest.mark.parametrize("is_yielded", [False, True])
async def test_an_agents_bookkeeping_does_not_show_that_an_outage_is_over(rig, is_yielded):
    async def run(self, request):
        if request.text == "first":
            raise AgentUnavailable("no model", retry_after=600)
        if is_yielded:  # As from a host.
            yield Step("graph", kind="state")
        else:
            await current_steps().keep(Step("graph", kind="state"))
        await asyncio.Event().wait()

    own = {"Settings": AgentSettings, "__init__": lambda *_: None, "run": run}
    await rig.start(agents={"default": {"type": type("Graph", (), own)}})
    await rig.say("first")
    await rig.say("second", chat="another")
    assert (await rig.replica.gateway.health())["agents"]["default"]["cause"] == "no model"
