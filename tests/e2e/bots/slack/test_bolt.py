"""Bolt on `serve`, in a process that gets real signals."""

import asyncio
import signal

import pytest

from tests.e2e.harness import eventually
from tests.fakes.slack import APP_TOKEN, BOT_TOKEN
from tests.fakes.slack.deliveries import VERIFICATION_TOKEN

slow = pytest.mark.slow
pytestmark = pytest.mark.usefixtures("patient")
both = pytest.mark.parametrize("script", ["sync_app.py", "async_app.py"])
mostly_sync = pytest.mark.parametrize(
    "script", ["sync_app.py", pytest.param("async_app.py", marks=slow)]
)
SORRY = "Please try again."


async def midway(scene, action):
    """Act, and return once the listener waits for the call that is then held."""
    held = scene.slack.hold("users.info")
    action()
    await held.reached()
    return held


async def open_form(scene):
    scene.workspace.shortcut(scene.ann, "form")
    await scene.slack.until(lambda: scene.workspace.views)


@mostly_sync
async def test_a_killed_bot_repeats_no_message_file_or_response(scene, script):
    bot, _ = await scene.start(script)
    first = await midway(scene, lambda: scene.say("upload"))
    second = await midway(scene, lambda: scene.workspace.slash(scene.dm, scene.ann, "it", "/lazy"))
    await bot.kill()
    first.release()
    second.release()
    await bot.start()
    await scene.at_rest()
    assert scene.texts() == ["", "upload!"]
    assert len(scene.slack.calls_to("files.completeUploadExternal")) == 1
    assert scene.asides == ["Working.", "Working.", "Done."]
    assert (bot.output.count("began upload"), bot.output.count("began it")) == (2, 2)


@mostly_sync
async def test_a_listener_runs_once_though_the_gateway_is_killed(scene, script):
    bot, gateway = await scene.start(script, real=True, log={"level": "debug"})
    held = await midway(scene, lambda: scene.say("hello"))
    await gateway.kill()
    held.release()
    await gateway.start()
    await scene.at_rest()
    assert scene.texts() == ["hello!"]
    assert bot.output.count("began hello") == 1
    for token in (BOT_TOKEN, APP_TOKEN, VERIFICATION_TOKEN):
        assert token not in gateway.output


@both
@pytest.mark.parametrize("env", [{}, pytest.param({"BEFORE_RESPONSE": "1"}, marks=slow)], ids=str)
async def test_responses_failures_and_sigterm(scene, script, env):
    bot, gateway = await scene.start(script, env)
    workspace, ann, channel = scene.workspace, scene.ann, scene.workspace.conversation()
    await open_form(scene)
    for _ in range(2):
        options = await scene.reply_to(workspace.suggest(ann, "menu", "ca"))
        assert options == {"options": [{"value": "ca"}]}
    refusal = await scene.reply_to(workspace.submit(ann, name=""))
    assert refusal["errors"] == {"name": "Give a name."}

    unhandled = {"type": "pin_added", "user": ann, "channel_id": channel}
    pin = scene.slack.deliveries.event("pin_added", unhandled)
    assert await gateway.outcome(pin.payload["event_id"]) == "silent"

    assert await gateway.outcome(scene.say("raise")) == "failed"
    await bot.printed("handled KeyError('on purpose')")
    await scene.slack.until(lambda: scene.texts()[-1].endswith(SORRY))
    assert await scene.reply_to(workspace.slash(channel, ann, "raise", "/lazy")) == {
        "text": "Soon."
    }
    await scene.slack.until(lambda: scene.asides and scene.asides[-1].endswith(SORRY))
    workspace.ephemeral.clear()
    workspace.slash(channel, ann, "", "/unknown")
    await scene.slack.until(lambda: scene.asides and scene.asides[-1].endswith(SORRY))
    assert not scene.texts(channel)

    held = await midway(scene, lambda: workspace.slash(channel, ann, "last", "/lazy"))
    bot.send_signal(signal.SIGTERM)
    await asyncio.sleep(0.2)  # For the signal to come first, which nothing shows.
    held.release()
    assert await bot.exited() == 0
    assert scene.asides[-1] == "Done."


@slow
@both
async def test_a_call_with_another_token_goes_straight_to_slack(scene, script):
    bot, _ = await scene.start(script)
    scene.say("as another")
    await bot.printed("'error': 'invalid_auth'")


@slow
async def test_a_replay_that_is_too_late_for_its_modal_ends_in_a_notice(scene):
    bot, _ = await scene.start("sync_app.py")
    lost = scene.slack.answer("views.open", b"", 502, times=None)
    scene.workspace.shortcut(scene.ann, "form")
    await lost.reached()
    await bot.kill()
    scene.workspace.triggers.clear()
    lost.release()
    await bot.start()
    assert (await scene.slack.until(scene.texts))[0].endswith(SORRY)


@slow
@both
async def test_both_are_killed(scene, script):
    bot, gateway = await scene.start(script, real=True)
    await midway(scene, lambda: scene.say("hello"))
    await asyncio.gather(gateway.kill(), bot.kill())
    await asyncio.gather(gateway.start(), bot.start())
    await scene.at_rest()
    assert scene.texts() == ["hello!"]


@slow
async def test_what_comes_while_the_bot_is_down_waits_and_its_senders_are_told(scene):
    bot, _ = await scene.start("sync_app.py", real=True)
    await open_form(scene)
    await scene.at_rest()
    await bot.kill()
    workspace, bob = scene.workspace, scene.workspace.user("Bob")
    for text in ("one", "two"):
        workspace.write(his := workspace.direct(bob), bob, text)
    command = workspace.slash(workspace.conversation(), bob, "it", "/lazy")
    form = workspace.submit(scene.ann, name="")
    workspace.shortcut(eve := workspace.user("Eve"), "form")
    assert [await scene.reply_to(each) for each in (command, form)] == [None, None]
    await scene.slack.until(lambda: scene.texts(his) and scene.asides and scene.texts())
    assert scene.texts(workspace.direct(eve))[0].startswith("Sorry, I couldn't get to that in time")
    await bot.start()
    await scene.at_rest()
    assert scene.texts(his)[1:] == ["one!", "two!"]
    assert sorted(scene.asides[1:]) == ["Done.", "Soon.", "Working.", "Working."]
    assert scene.texts()[-1].endswith("it was not accepted:\n• Give a name.")


@slow
@both
async def test_a_deploy_lets_the_listener_end_and_the_next_message_wait(scene, script):
    bot, _ = await scene.start(script, real=True)
    held = await midway(scene, lambda: scene.say("one"))
    bot.send_signal(signal.SIGTERM)
    scene.say("two")
    await scene.slack.settled()
    held.release()
    assert await bot.exited() == 0
    await bot.start()
    await scene.at_rest()
    assert scene.texts() == ["one!", "two!"]
    assert bot.output.count("began one") == 1


@slow
@both
async def test_a_second_signal_cuts_the_listener_which_then_sends_nothing(scene, script):
    bot, _ = await scene.start(script)
    held = await midway(scene, lambda: scene.say("one"))
    bot.send_signal(signal.SIGTERM)
    bot.send_signal(signal.SIGINT)

    async def has_closed():
        try:
            (await asyncio.open_connection("127.0.0.1", bot.port))[1].close()
        except ConnectionError:
            return True

    await eventually(has_closed)
    held.release()
    await bot.exited()
    assert scene.texts() == ["Thinking…"]
    await bot.start()
    await scene.at_rest()
    assert scene.texts() == ["one!"]


@slow
@both
async def test_slack_answers_502_for_40_seconds_also_in_a_dialogues_last_step(scene, script):
    bot, _ = await scene.start(script, real=True)
    await open_form(scene)
    workspace, bob = scene.workspace, scene.workspace.user("Bob")
    methods = ("chat.postMessage", "chat.update", "users.info", "respond")
    faults = [scene.slack.answer(each, b"Bad Gateway", 502, times=None) for each in methods]
    workspace.write(his := workspace.direct(bob), bob, "hello")
    workspace.slash(his, bob, "it", "/lazy")
    workspace.submit(scene.ann, name="Ann")
    await asyncio.sleep(40)
    for fault in faults:
        fault.release()
    await scene.at_rest()
    assert (scene.texts(), scene.texts(his)) == (["Saved Ann."], ["hello!"])
    assert scene.asides == ["Working.", "Working.", "Done."]
    assert bot.output.count("began") == 3


@slow
@both
@pytest.mark.parametrize("victim", ["bot", "gateway"])
async def test_a_kill_in_a_dialogues_last_step(scene, script, victim):
    await scene.start(script, real=True)
    await open_form(scene)
    await midway(scene, lambda: scene.workspace.submit(scene.ann, name="Ann"))
    await scene.slack.settled()
    await getattr(scene, victim).kill()
    await asyncio.sleep(4)  # Past Slack's three seconds.
    await getattr(scene, victim).start()
    await scene.at_rest()
    assert scene.texts() == ["Saved Ann."]
    assert scene.bot.output.count("began Ann") == (2 if victim == "bot" else 1)


@slow
async def test_a_listener_that_kills_its_process_is_given_up_and_other_chats_go_on(scene):
    bot, gateway = await scene.start("sync_app.py", real=True)
    supervising = asyncio.create_task(bot.supervise())
    try:
        poison, bob = scene.say("die"), scene.workspace.user("Bob")
        await bot.printed("began die")
        scene.workspace.write(his := scene.workspace.direct(bob), bob, "hello")
        scene.say("after")
        assert await gateway.outcome(poison) == "parked"
        await scene.shows("hello!", his)
        await scene.shows("after!")
    finally:
        supervising.cancel()
    thinking, notice, _ = scene.texts()
    assert (thinking, notice.endswith(SORRY)) == ("Thinking…", True)
    assert scene.texts(his) == ["hello!"]


@mostly_sync
async def test_an_ack_and_a_respond_are_answers_and_are_listed(scene, script):
    _, gateway = await scene.start(script)
    scene.workspace.slash(scene.dm, scene.ann, "it", "/lazy")
    await scene.at_rest()
    [found] = (await gateway.admin("GET", "/messages", params={"q": scene.dm})).data["items"]
    assert await gateway.outcome(found["key"].rpartition("/")[2]) == "answered"
    assert sorted((it["name"], it["summary"]) for it in found["steps"] if it["summary"]) == [
        ("ack", "Soon."),
        ("respond", "Done."),
        *[("respond", "Working.")] * 2,
    ]


@slow
async def test_a_response_that_slack_refuses_is_listed_with_its_cause(scene):
    _, gateway = await scene.start("sync_app.py")
    scene.slack.answer("respond", b"used_url", 404, times=None)
    scene.workspace.slash(scene.dm, scene.ann, "it", "/lazy")
    await scene.at_rest()
    [found] = (await gateway.admin("GET", "/messages", params={"q": scene.dm})).data["items"]
    failures = {step["failure"] for step in found["steps"] if step["name"] == "respond"}
    assert failures == {"Slack refused it (404)"}


@slow
async def test_a_response_crosses_two_real_replicas(scene, shared_redis):
    """Slack's request comes to one whose only slot and every seat are taken."""
    place = {"store": shared_redis.url, "namespace": "two-slack-fronts"}
    bot, channel = await scene.make_bot("sync_app.py"), scene.workspace.conversation()
    options = {"way": "events", "real": True, **place}
    full = await scene.make_gateway(bot.url, name="a", turns={"max_concurrent": 1}, **options)
    await bot.start(GATEWAY=f"{full.url}/bots/slack")
    held = await midway(scene, lambda: scene.say("slow"))
    for _ in range(70):
        scene.workspace.write(channel, scene.ann, "filler")
    await scene.slack.settled()
    await scene.make_gateway(bot.url, name="b", **options)
    scene.slack.deliveries.request_url = f"{full.url}/adapters/slack"
    command = scene.workspace.slash(scene.dm, scene.ann, "it", "/lazy")
    assert await scene.reply_to(command) == {"text": "Soon."}
    held.release()
    await scene.at_rest()
    assert scene.asides == ["Working.", "Working.", "Done."]
