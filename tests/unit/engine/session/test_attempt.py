"""What a turn waits for before its mark: a slot, and its files."""

from tests.unit.engine.clock import passes
from turnkeeper import Committed, File, Rejected, RemoteFile, TryLater, Unconfirmed

PHOTO = RemoteFile("photo.png", "image/png", ref="p1")
FETCHED = File("photo.png", "image/png", b"bytes of p1")


async def test_turns_beyond_the_limit_wait_unmarked_for_a_slot(rig, agent):
    await rig.start(turns={"max_concurrent": 2})
    *_, third = [await rig.say(name, chat=name) for name in "abc"]
    assert (agent.running, (await rig.why(third)).state) == (["a", "b"], "queued")

    await agent.calls[0].answers()
    assert agent.running == ["b", "c"]


async def test_a_stopped_turn_frees_its_slot_or_its_place_in_the_queue(rig, agent):
    await rig.start(agents={"default": {"max_concurrent": 1}})
    for name in "abc":
        await rig.say(name, chat=name)
    await rig.say("/stop", chat="b")
    await rig.say("/stop", chat="a")
    assert agent.prompts == ["a", "c"]


async def test_last_attempts_start_one_at_a_time_and_hold_up_no_new_turn(rig, agent):
    await rig.start(recovery={"max_attempts": 2})
    for name in "ab":
        await rig.say(name, chat=name)
    await rig.crash()
    await rig.say("new", chat="new")
    assert agent.running == ["a", "new"]

    await passes(5)
    assert agent.running == ["a", "new", "b"]


async def test_a_file_is_downloaded_once_and_replayed_from_the_store(rig, agent, chat):
    await rig.start()
    chat.before_download.append(TryLater("not now"))
    await rig.say(attachments=(PHOTO,))
    await passes(1)
    await rig.crash()

    assert [call.request.attachments for call in agent.calls] == [(FETCHED,)] * 2
    assert chat.downloads == 2


async def test_a_continuation_carries_no_files(rig, agent):
    await rig.start()
    await rig.say(attachments=(PHOTO,))
    await agent.call.emits(Committed())
    await rig.crash()
    assert (agent.call.request.mode, agent.call.request.attachments) == ("continue", ())


async def test_a_file_that_cannot_be_had_is_named_to_both_sides(rig, agent, chat):
    await rig.start()
    chat.before_download.append(Rejected("it was deleted"))
    await rig.say(attachments=(PHOTO,))

    assert agent.call.request.attachments == ()
    assert '"photo.png" (it was deleted)' in agent.call.request.note
    assert '"photo.png" (it was deleted)' in chat.texts[0]


async def test_a_file_that_has_left_the_store_is_named_to_both_sides(rig, agent, chat):
    await rig.start(limits={"stored_files": len(FETCHED.data)})
    await rig.say(attachments=(FETCHED,))
    await agent.call.emits(KeyError())
    await rig.say("this takes its room", chat="other", attachments=(FETCHED,))
    await rig.say("/retry")

    assert agent.call.request.attachments == ()
    assert "it is no longer stored" in agent.call.request.note
    assert "it is no longer stored" in chat.texts[-1]


async def test_an_album_is_one_turn(rig, agent):
    await rig.start()
    for _ in range(3):
        await rig.say("", album="a1", attachments=(PHOTO,))
    assert agent.calls == []

    await passes(1)
    assert [call.request.attachments for call in agent.calls] == [(FETCHED,) * 3]


async def test_a_file_is_read_once_in_a_turn_and_only_once_it_has_a_slot(rig, agent):
    store = (await rig.start(turns={"max_concurrent": 1})).store
    await rig.say(chat="other")
    await rig.say(attachments=(FETCHED, RemoteFile("more.png", "image/png", ref="p2")))
    assert store.calls["get_file"] == 0

    await agent.call.answers()
    assert (len(agent.call.request.attachments), store.calls["get_file"]) == (2, 2)


async def test_downloads_outlast_a_short_outage_which_health_shows(rig, agent, chat):
    gateway = (await rig.start()).gateway
    chat.before_download += [Unconfirmed("it hung up")] * 18
    for name in "abc":
        await rig.say(chat=name, attachments=(RemoteFile("a.png", "image/png", ref=name),))
    assert "it hung up" in (await gateway.health())["adapters"]["chat"]["cause"]

    await passes(60)
    assert [len(call.request.attachments) for call in agent.calls] == [1, 1, 1]
    assert (await gateway.health())["adapters"]["chat"]["cause"] is None


async def test_a_download_that_keeps_failing_is_given_up(rig, agent, chat):
    await rig.start()
    chat.before_download += [Unconfirmed("it hung up")] * 99
    await rig.say(attachments=(PHOTO,))
    await passes(80)
    assert '"photo.png" (it hung up)' in agent.call.request.note


async def test_a_download_that_is_told_to_wait_does_so_for_ten_minutes(rig, agent, chat):
    await rig.start()
    chat.before_download += [TryLater("not now")] * 99
    await rig.say(attachments=(PHOTO,))
    await passes(590)
    assert not agent.calls

    await passes(30)
    assert '"photo.png" (not now)' in agent.call.request.note
