"""The real gateway, with real kills, in front of the real servers of Pydantic AI and LangGraph."""

import json
import secrets
import tomllib
from base64 import b64encode

import pytest

from tests.e2e.agents.ag_ui.conftest import ROOT, served
from tests.e2e.agents.frameworks.matrix import Scene, answer_of, approval_codes, stored
from tests.e2e.behaviours import NOTICES
from tests.e2e.harness import STALL
from tests.unit.agents.helpers import Host
from turnkeeper_adapters.agents.ag_ui import AgUiAgent
from turnkeeper_adapters.agents.prompts import MAY_HAVE_TAKEN_EFFECT

slow = pytest.mark.slow
PNG = {"name": "a.png", "media_type": "image/png", "data": b64encode(b"\x89PNG").decode()}
# "langgraph" asks with `on_interrupt`, for all calls at once, and the other with the outcome.
KINDS = ("pydantic-ai", "langgraph", "langgraph-outcome")


def on(*kinds, quick=()):
    params = [pytest.param(kind, marks=() if kind in quick else slow) for kind in kinds]
    return pytest.mark.parametrize("kind", params)


@pytest.fixture
def table(servers, model, kind):
    return {"default": {"type": "ag-ui", "url": f"{servers}/{model.port}/{kind}"}}


@pytest.fixture
def scene(run, table, model, replies):
    return Scene(lambda name: run(name, agents=table, recovery={"drain": 0}), False, model, replies)


async def answered(scene, *results, acted):
    """The user gets one answer, and the model's next turn has each message once."""
    assert await scene.gateway.outcome("m1") == "answered"
    assert scene.replies.answers() == [answer_of(*results)]
    assert sorted(scene.model.acted) == sorted(acted)
    seen = await scene.next_turn()
    assert seen.prompts == [scene.text, "Thanks"]
    assert [it["content"] for it in seen.messages if it["role"] == "tool"] == list(results)


async def decide(gateway, replies, **verdicts):
    """By a word of each question."""
    await approval_codes(replies, len(verdicts))
    for word, verdict in verdicts.items():
        question = next(it for it in replies.notices() if word in it and "/approve" in it)
        code = question.split("/approve ")[1].split()[0]
        await gateway.post(secrets.token_hex(4), f"/{verdict} {code}")


@on(*KINDS[:2], quick=KINDS)
async def test_the_model_sees_each_message_and_each_file_once(embed, table, model):
    gateway = await embed(agents=table)
    assert await gateway.ask("m1", "Do refund") == ("answered", [answer_of("refund ok 1")])
    assert await gateway.ask("m2", "Look", attachments=[PNG]) == ("answered", ["Noted."])
    assert f"data:image/png;base64,{PNG['data']}" in json.dumps(model.requests[-1])
    await gateway.restart()
    for id in ("m3", "m4"):
        assert await gateway.ask(id, id) == ("answered", ["Noted."])
    seen = model.calls[-1]
    *kept, latest = seen.prompts
    assert [prompt.split("\n")[0] for prompt in kept] == ["Do refund", "Look", "m3"]
    assert latest.endswith("m4")
    assert json.dumps(seen.body).count(PNG["data"]) == 1
    roles = ["user", "assistant", "tool", "assistant", *["user", "assistant"] * 2, "user"]
    assert [message["role"] for message in seen.messages] == roles


@on(*KINDS)
async def test_check_starts_no_run(table, model, embed, tmp_path):
    host = Host((await embed()).http, tmp_path)
    assert "HTTP 405" in await host.build(AgUiAgent, url=table["default"]["url"]).check()
    assert not model.calls


@on(*KINDS, quick=["langgraph"])
async def test_two_questions_outlast_a_kill_and_one_is_denied(scene, model, replies):
    await scene.begin("Do refund, erase+wipe")
    codes = await approval_codes(replies, 2)
    await scene.crash()
    await decide(scene.gateway, replies, erase="approve", wipe="deny")
    assert await scene.gateway.outcome("m1") == "answered"
    assert (model.acted, len(model.calls)) == (["refund", "erase"], 3)
    [denial] = set(model.calls[-1].results) - {"refund ok 1", "erase ok 1"}
    assert "denied" in denial or "rejected" in denial
    assert replies.answers() == [answer_of(*model.calls[-1].results)]
    assert await approval_codes(replies) == codes
    assert (await scene.next_turn()).prompts == [scene.text, "Thanks"]


@on(*KINDS, quick=["pydantic-ai"])
async def test_killed_inside_an_approved_tool(scene, model, replies):
    model.held_tools = {"erase"}
    await scene.begin("Do erase")
    await decide(scene.gateway, replies, erase="approve")
    await model.until(lambda: model.acts)
    await scene.crash()
    await answered(scene, MAY_HAVE_TAKEN_EFFECT, acted=["erase"])
    assert len(await approval_codes(replies)) == 1


@on(*KINDS)
async def test_killed_after_an_approved_tool(scene, model, replies):
    model.holds = lambda call: call.number == 1
    await scene.begin("Do erase")
    await decide(scene.gateway, replies, erase="approve")
    await stored(scene.gateway, "erase")
    await model.until(lambda: len(model.calls) == 2)
    await scene.crash()
    await answered(scene, "erase ok 1", acted=["erase"])


@on(*KINDS[:2])
@pytest.mark.parametrize("stop", ["kill", "terminate"])
async def test_cut_after_a_tool(scene, model, stop):
    model.holds = lambda call: call.number == 1
    await scene.begin("Do refund, notify")
    await stored(scene.gateway, "refund")
    await model.until(lambda: len(model.calls) == 2)
    await scene.crash(stop)
    await answered(scene, "refund ok 1", "notify ok 1", acted=["refund", "notify"])


@on(*KINDS[:2])
async def test_killed_with_one_of_two_tools_finished(scene, model):
    model.held_tools = {"refund"}
    await scene.begin("Do refund+notify")
    await stored(scene.gateway, "notify")
    await model.until(lambda: len(model.acts) == 2)
    await scene.crash()
    await answered(scene, MAY_HAVE_TAKEN_EFFECT, "notify ok 1", acted=["refund", "notify"])


@on(*KINDS[:2])
async def test_killed_during_the_first_model_call_of_a_later_turn(scene, model):
    await scene.begin("Hello")
    await scene.gateway.outcome("m1")
    model.holds = lambda call: True
    await scene.gateway.post("m2", "Do refund")
    await model.until(lambda: len(model.calls) == 2)
    await scene.crash()
    assert await scene.gateway.outcome("m2") == "answered"
    assert scene.replies.answers() == ["Noted.", answer_of("refund ok 1")]
    first, second = model.calls[-1].prompts
    assert (first, "partly done" in second, second.count("Do refund")) == ("Hello", True, 1)


@on(*KINDS[:2])
async def test_another_replica_takes_the_answer_to_a_question(
    run, table, model, replies, shared_redis
):
    place = {"store": shared_redis.url, "namespace": secrets.token_hex(6)}
    recovery = {"drain": 0, "lease": STALL + 1}
    scene = Scene(
        lambda name: run(name, agents=table, recovery=recovery, **place), True, model, replies
    )
    await scene.begin("Do refund, erase")
    await approval_codes(replies)
    await scene.crash()
    await decide(scene.gateway, replies, erase="approve")
    await answered(scene, "refund ok 1", "erase ok 1", acted=["refund", "erase"])


@on(*KINDS, quick=["langgraph"])
@pytest.mark.parametrize("where", ["at a question", "inside a tool"])
async def test_stop_leaves_a_thread_that_takes_the_next_turn(embed, table, model, replies, where):
    gateway = await embed(agents=table)
    await gateway.ask("m0", "I am Ada")
    model.held_tools = {"notify"}
    await gateway.post(
        "m1", "Do refund, erase" if where == "at a question" else "Do refund, notify"
    )
    if where == "at a question":
        await approval_codes(replies)
    else:
        await model.until(lambda: len(model.acts) == 2)
        await stored(gateway, "notify", done=False)
    await gateway.ask("s", "/stop")
    model.let_go()
    for id in ("m2", "m3"):
        assert await gateway.ask(id, "Thanks") == ("answered", ["Noted."])
    first, second, third = model.calls[-1].prompts
    assert (first, third, "erase" in model.acted) == ("I am Ada", "Thanks", False)
    assert "refund ok 1" in second
    assert ("may have taken effect" in second) is (where == "inside a tool")


@on(*KINDS[:2])
async def test_a_stopped_run_starts_no_further_tool(embed, table, model):
    async def calls_late(call):
        model.behaviour = model.follow_plan
        await call.begin("Half a thought")
        await call.hang()
        await call.call_tools([model.worded("refund")])

    model.behaviour, gateway = calls_late, await embed(agents=table)
    await gateway.post("m1")
    await model.until(lambda: model.running)
    await gateway.ask("s", "/stop")
    await gateway.ask("m2")  # By now the server has seen the hang-up.
    model.release()
    await gateway.ask("m3", "Do notify")
    assert model.acted == ["notify"]


@on(*KINDS[:2])
@pytest.mark.parametrize("media_type", ["audio/ogg", "video/mp4"])
async def test_a_recording_that_the_model_cannot_take_still_gets_an_answer(
    embed, table, media_type
):
    gateway, file = await embed(agents=table), {**PNG, "media_type": media_type}
    assert await gateway.ask("m1", "Listen", attachments=[file]) == ("answered", ["Noted."])


@on("pydantic-ai")
async def test_state_is_carried_across_turns_and_a_kill(scene, model):
    await scene.begin("Do count")
    await scene.gateway.outcome("m1")
    model.holds = lambda call: call.number == 2
    await scene.gateway.post("m2", "Do count, refund, count")
    await stored(scene.gateway, "refund", "m2")
    await scene.crash()
    await scene.gateway.outcome("m2")
    assert model.calls[-1].results == ["count 2", "refund ok 1", "count 3"]


@on("graph", quick=["graph"])
async def test_a_graphs_own_questions_get_booleans_and_its_lists_do_not_double(
    embed, table, model, replies
):
    gateway = await embed(agents=table)
    await gateway.post("m1", "erase and wipe")
    await decide(gateway, replies, erase="approve", wipe="deny")
    await gateway.outcome("m1")
    notes = "Notes: erase ok 1, no wipe."
    assert (replies.answers(), model.acted) == ([notes], ["erase"])
    assert await gateway.ask("m2", "Again") == ("answered", [notes])
    await gateway.post("m3", "wipe")
    await approval_codes(replies, 3)
    await gateway.ask("s", "/stop")
    assert await gateway.ask("m4", "Again") == ("answered", [notes])


@on("graph")
async def test_killed_inside_an_approved_node_the_user_is_told(scene, model, replies):
    model.held_tools = {"erase"}
    await scene.begin("erase")
    await decide(scene.gateway, replies, erase="approve")
    await model.until(lambda: model.acts)
    await scene.crash()
    assert await scene.gateway.outcome("m1") == "failed"
    await replies.until(lambda: any(NOTICES["maybe_done"] in it for it in replies.notices()))
    assert await scene.gateway.ask("m2", "Hello") == ("answered", ["Notes: ."])
    assert model.acted == ["erase"]


@on(*KINDS[:2])
async def test_a_history_that_outgrows_the_model_is_trimmed(embed, table, model):
    async def short_memory(call):
        if len(call.prompts) > 2:
            words = "This model's maximum context length is 8 tokens."
            await call.error(400, words, code="context_length_exceeded")
        else:
            await call.answer("Noted.")

    model.behaviour, gateway = short_memory, await embed(agents=table)
    for id in ("m1", "m2", "m3"):
        assert await gateway.ask(id, id) == ("answered", ["Noted."])
    assert model.calls[-1].prompts == ["m2", "m3"]


@slow
async def test_the_example_works(embed, model, replies):
    folder = ROOT / "examples" / "ag_ui"
    env = {"MODEL": "m", "OPENAI_BASE_URL": model.base_url, "OPENAI_API_KEY": "not-a-key"}
    table = tomllib.loads((folder / "turnkeeper.toml").read_text())["agents"]["default"]
    with served("server:app", folder, PYTHONDONTWRITEBYTECODE="1", **env) as url:
        gateway = await embed(agents={"default": {**table, "url": url}})
        await gateway.post("m1", "Do refund")
        await decide(gateway, replies, refund="approve")
        await gateway.outcome("m1")
    assert replies.answers() == [answer_of("Refunded, because of wording 1.")]
