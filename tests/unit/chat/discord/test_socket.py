import asyncio

import pytest

from turnkeeper import PlatformError, StoreUnavailable, TryLater
from turnkeeper_adapters.chat.discord import sessions

HEARTBEAT, IDENTIFY, RESUME = 1, 2, 6


async def test_a_new_process_resumes_and_gets_even_a_strangers_first_message(
    fake, world, listening, heard
):
    async with listening():
        pass
    world.say(world.dm(), "missed")
    async with listening():
        assert await heard("missed") == ["missed"]
    assert len(fake.gateway.sent(IDENTIFY)) == 1
    assert fake.gateway.close_codes == [4000, 4000]
    assert [call["path"] for call in fake.calls_to("socket")] == ["/socket", "/socket/resume"]


async def test_an_event_that_could_not_be_stored_is_replayed(
    fake, world, host, adapter, listening, heard
):
    fake.may_read_history = False
    listener = asyncio.create_task(adapter.listen())
    await host.until(lambda: host.beats >= 2)
    host.failure = StoreUnavailable("down")
    world.say(world.channel(), "hello")
    with pytest.raises(StoreUnavailable):
        await listener
    host.failure = None
    async with listening():
        assert await heard("hello") == ["hello"]


@pytest.mark.parametrize(
    ("end", "logins"),
    [
        (lambda link: link.put(7), 1),
        (lambda link: link.put(9, True), 1),
        (lambda link: link.close(4008), 1),
        (lambda link: link.put(9, False), 2),
        (lambda link: link.close(4007), 2),
        (lambda link: link.close(4009), 2),
    ],
    ids=["reconnect", "resumable", "rate limited", "invalid", "bad sequence", "timed out"],
)
async def test_a_routine_end_of_the_socket_loses_nothing(
    fake, world, listening, heard, end, logins
):
    dm = world.dm()
    async with listening():
        [link] = fake.gateway.links
        world.say(dm, "just before")
        end(link)
        link.silent = True
        world.say(dm, "just after")
        await fake.until(lambda: len(fake.gateway.sent(IDENTIFY) + fake.gateway.sent(RESUME)) == 2)
        assert await heard("just after") == ["just before", "just after"]
    assert len(fake.gateway.sent(IDENTIFY)) == logins


async def test_sockets_that_keep_ending_are_left_to_the_engines_backoff(fake, adapter):
    listener = asyncio.create_task(adapter.listen())
    for op in (IDENTIFY, RESUME):
        await fake.until(lambda op=op: fake.gateway.sent(op))
        fake.gateway.disconnect()
    with pytest.raises(PlatformError, match="closed the socket"):
        await listener


async def test_a_resume_address_that_is_gone_falls_back_on_the_usual_one(fake, listening):
    fake.gateway.resume_url = fake.url + "/nowhere"
    for _ in range(2):
        async with listening():
            pass
    assert (len(fake.gateway.sent(IDENTIFY)), len(fake.gateway.sent(RESUME))) == (1, 1)


async def test_heartbeats_go_on_behind_a_slow_event_and_report_only_what_is_stored(
    fake, world, host, listening, heard
):
    channel = world.channel()
    slow = fake.hold("channel")
    async with listening():
        await host.until(lambda: host.beats >= 2)
        world.say(channel, "hello")
        await slow.reached()
        beats = len(fake.gateway.sent(HEARTBEAT))
        fake.gateway.links[0].put(HEARTBEAT)
        await fake.until(lambda: len(fake.gateway.sent(HEARTBEAT)) > beats)
        assert fake.gateway.sent(HEARTBEAT)[-1] == 2
        slow.release()
        await heard("hello")


async def test_a_missing_intent_is_named_with_its_fix_and_not_tried_again_soon(fake, adapter):
    fake.may_read_content = False
    with pytest.raises(TryLater, match=r"4014.*Message Content Intent") as failure:
        await adapter.listen()
    assert failure.value.retry_after >= 24 * 3600 / 1000


@pytest.mark.parametrize("code", [4004, 4010, 4011, 4012, 4013])
async def test_a_fatal_close_is_named_with_its_fix(fake, host, adapter, code):
    listener = asyncio.create_task(adapter.listen())
    await host.until(lambda: host.beats)
    fake.gateway.disconnect(code)
    with pytest.raises(TryLater, match=rf"\({code}\); \w+"):
        await listener


async def test_the_login_budget_holds_across_a_crash_loop(fake, boot, monkeypatch):
    monkeypatch.setattr(sessions, "BURST", 3)
    fake.may_read_content = False
    for reason in ["4014"] * 3 + ["login budget is spent"] * 2:
        with pytest.raises(TryLater, match=reason):
            await boot().listen()
    assert len(fake.gateway.sent(IDENTIFY)) == 3


async def test_a_day_of_crashing_stays_under_discords_limit_and_never_locks_out(host, monkeypatch):
    logins = []
    for now in range(0, 24 * 3600, 10):
        monkeypatch.setattr(sessions, "time", lambda now=now: now)
        try:
            await sessions.spend_login(host, "1", {})
        except TryLater:
            continue
        logins.append(now)
    assert len(logins) <= 820
    assert logins[-1] >= 24 * 3600 - 120


async def test_no_login_is_made_that_cannot_be_counted(fake, host, adapter):
    host.failure = StoreUnavailable("down")
    with pytest.raises(StoreUnavailable):
        await adapter.listen()
    assert not fake.gateway.sent(IDENTIFY)


async def test_the_last_logins_by_discords_own_count_are_saved(fake, adapter):
    fake.gateway.logins_left = 5
    with pytest.raises(TryLater, match="only 5 more logins"):
        await adapter.listen()
    assert not fake.gateway.sent(IDENTIFY)


async def test_check_names_the_bot_or_the_fix_and_spends_no_login(fake, host, boot):
    as_pasted = boot(base_url=fake.url, token=f"Bot {fake.token}")
    assert await as_pasted.check() == "keeper, with 1000 logins left today"
    fake.may_read_content = False
    with pytest.raises(TryLater, match="Message Content Intent"):
        await boot().check()
    with pytest.raises(TryLater, match="refused the token"):
        await boot(token="wrong").check()
    with pytest.raises(TryLater, match="check base_url"):
        await boot(base_url=f"{fake.url}/elsewhere").check()
    assert not fake.calls_to("socket")
    assert not host.state
