"""Which messages start a turn, and what the agent is given."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from time import time

import pytest

from turnkeeper import File
from turnkeeper.engine.receive import addressing
from turnkeeper.engine.replica.clock import StoreClock
from turnkeeper.testing.driver import Driver, Feature
from turnkeeper.testing.stage import DrivenTests, Stage, eventually, group_if_possible, needs

PICTURE = File("picture.png", "image/png", b"\x89PNG\r\n\x1a\n" + bytes(range(256)))
DOCUMENT = File("notes.pdf", "application/pdf", b"%PDF-1.7\n\xff\x00 some notes")


@contextmanager
def in_one_moment() -> Iterator[None]:
    """Stop the gateway's clock, so that no stall comes between the pieces of a message."""
    moment = time()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(StoreClock, "now", lambda _: moment)
        patch.setattr(addressing, "WIDEST_GAP", 600)  # The store's own clock counts this one.
        yield


class ReceivingTests(DrivenTests):
    async def test_messages_are_answered_once_in_order_and_in_their_own_chat(
        self, stage: Stage, driver: Driver
    ) -> None:
        ann, bob = await driver.private_chat(), await driver.private_chat()
        await stage.start()
        words = "Grüße 👋 1 < 2 & 3 > 2"
        await driver.say(ann, words)
        await driver.say(ann, "and then")
        await stage.sees(ann, "answer 2")
        await driver.say(bob, "hello")
        assert await stage.ends_with(bob, "answer 3") == ["answer 3"]
        assert await stage.ends_with(ann, "answer 2") == ["answer 1", "answer 2"]
        assert stage.prompts == [words, "and then", "hello"]
        assert [request.user for request in stage.requests] == [ann.user, ann.user, bob.user]
        assert [len(request.history) > 0 for request in stage.requests] == [False, True, False]

    async def test_only_those_who_are_allowed_are_heard(self, stage: Stage, driver: Driver) -> None:
        stranger, friend = await driver.private_chat(), await driver.private_chat()
        await stage.start(allow=[friend.user])
        await driver.say(stranger, "let me in")
        await driver.say(friend, "hello")
        await stage.ends_with(friend, "answer")
        assert stage.prompts == ["hello"]
        assert not await driver.shown(stranger)

    @needs(Feature.CREDENTIALS)
    async def test_nobody_is_allowed_by_default(self, stage: Stage, driver: Driver) -> None:
        chat = await driver.private_chat()
        await stage.start(allow=None, pairing=True)
        await driver.say(chat, "let me in")
        # The offer to pair shows that the message has been judged.
        await stage.ends_with(chat, "pair")
        assert not stage.requests

    async def test_a_message_delivered_again_is_one_turn_even_after_a_restart(
        self, stage: Stage, driver: Driver
    ) -> None:
        chat = await driver.private_chat()
        await stage.start()
        message = await driver.say(chat, "once")
        await driver.deliver_again(chat, message)
        await stage.ends_with(chat, "answer 1")
        await stage.stop()
        await stage.start()
        await driver.deliver_again(chat, message)
        await driver.say(chat, "next")
        assert await stage.ends_with(chat, "answer 2") == ["answer 1", "answer 2"]
        assert stage.prompts == ["once", "next"]

    @needs(Feature.USER_EDITS)
    async def test_an_edit_starts_no_turn(self, stage: Stage, driver: Driver) -> None:
        chat = await driver.private_chat()
        await stage.start()
        message = await driver.say(chat, "helo")
        await stage.sees(chat, "answer 1")
        await driver.edit(chat, message, "hello")
        await driver.say(chat, "next")
        assert await stage.ends_with(chat, "answer 2") == ["answer 1", "answer 2"]
        assert stage.prompts == ["helo", "next"]

    @needs(Feature.BACKLOG)
    async def test_what_was_written_while_the_gateway_was_down_is_answered(
        self, stage: Stage, driver: Driver
    ) -> None:
        chat = await driver.private_chat()
        await stage.start()
        await driver.say(chat, "before")
        await stage.ends_with(chat, "answer 1")
        await stage.stop()
        await driver.say(chat, "during")
        await driver.say(chat, "still during")
        await stage.start()
        assert await stage.ends_with(chat, "answer 3") == ["answer 1", "answer 2", "answer 3"]
        assert stage.prompts == ["before", "during", "still during"]

    @needs(Feature.GROUPS)
    async def test_in_an_allowed_group_only_what_addresses_the_bot_is_answered(
        self, stage: Stage, driver: Driver
    ) -> None:
        other, group = await driver.group(), await driver.group()
        await stage.start(allow=[group.id])
        await driver.say(other, "not allowed here", mention=True)
        await driver.say(group, "just chatting")
        await driver.say(group, "a question", mention=True)
        assert await stage.ends_with(group, "answer") == ["answer 1"]
        [request] = stage.requests
        assert request.text.endswith("a question")
        assert request.user == group.user
        assert not await driver.shown(other)

    @needs(Feature.GROUPS)
    async def test_a_command_may_follow_a_mention(self, stage: Stage, driver: Driver) -> None:
        group = await driver.group()
        await stage.start()
        await driver.say(group, "/help", mention=True)
        assert await stage.ends_with(group, "HELP") == ["HELP"]
        assert not stage.requests

    async def test_what_comes_with_new_starts_the_fresh_conversation(
        self, stage: Stage, driver: Driver
    ) -> None:
        chat = await driver.private_chat()
        await stage.start()
        await driver.say(chat, "hello")
        await stage.ends_with(chat, "answer 1")
        files = () if Feature.FILES in driver.lacks else (DOCUMENT,)
        say = partial(driver.say, files=files) if files else driver.say
        await say(chat, "/new order for 2 pizzas")
        await stage.sees(chat, "answer 2")
        notices = [each for each in await driver.shown(chat) if "fresh" in each.text]
        assert len(notices) == (0 if stage.adapter.traits.few_notices else 1)
        request = stage.requests[1]
        assert request.text.startswith("order for 2 pizzas")
        assert (request.attachments, len(request.history)) == (files, 0)

    @needs(Feature.GROUPS, Feature.THREADS)
    async def test_a_thread_is_answered_in_and_then_followed(
        self, stage: Stage, driver: Driver
    ) -> None:
        thread = await driver.group(thread=True)
        await stage.start()
        await driver.say(thread, "a question", mention=True)
        await stage.ends_with(thread, "answer 1")
        await driver.say(thread, "and another")
        assert await stage.ends_with(thread, "answer 2") == ["answer 1", "answer 2"]
        assert {message.thread for message in await driver.shown(thread)} == {thread.thread}
        assert stage.requests[0].session_id == stage.requests[1].session_id

    @needs(Feature.GROUPS, Feature.BOTS)
    async def test_other_bots_are_ignored(self, stage: Stage, driver: Driver) -> None:
        group = await driver.group()
        await stage.start()
        await driver.say(group, "beep", mention=True, as_bot=True)
        await driver.say(group, "a question", mention=True)
        assert await stage.ends_with(group, "answer") == ["answer 1"]
        [prompt] = stage.prompts
        assert prompt.endswith("a question")

    @needs(Feature.QUOTES)
    async def test_a_reply_to_the_bot_addresses_it_and_quotes_it(
        self, stage: Stage, driver: Driver
    ) -> None:
        chat, in_group = await group_if_possible(driver)
        await stage.start()
        await driver.say(chat, "a question", mention=in_group)
        answer = await stage.sees(chat, "answer 1")
        await stage.idle()  # An adapter may keep the text itself, once the send has returned.
        await driver.say(chat, "why so", reply_to=answer.id)
        await stage.sees(chat, "answer 2")
        assert [request.quoted for request in stage.requests] == [None, "answer 1"]

    @needs(Feature.FILES)
    async def test_a_file_without_words_reaches_the_agent(
        self, stage: Stage, driver: Driver
    ) -> None:
        chat = await driver.private_chat()
        await stage.start()
        await driver.say(chat, "", files=[DOCUMENT])
        assert await stage.ends_with(chat, "answer") == ["answer 1"]
        assert stage.requests[0].attachments == (DOCUMENT,)

    @needs(Feature.FILES)
    async def test_pictures_sent_together_are_one_turn(self, stage: Stage, driver: Driver) -> None:
        chat, in_group = await group_if_possible(driver)
        witness = await driver.private_chat()
        await stage.start()
        pictures = [File(f"{n}.png", "image/png", PICTURE.data + bytes([n])) for n in range(3)]
        with in_one_moment():
            await driver.say(chat, "compare these", files=pictures, mention=in_group)
            # Messages arrive in order, so by this reply every picture has.
            await driver.say(witness, "/help")
            await stage.sees(witness, "HELP")
        assert await stage.ends_with(chat, "answer") == ["answer 1"]
        [request] = stage.requests
        assert "compare these" in request.text
        assert [file.data for file in request.attachments] == [file.data for file in pictures]

    @needs(Feature.LONG_PASTES)
    async def test_a_paste_that_the_client_cut_is_one_turn(
        self, stage: Stage, driver: Driver
    ) -> None:
        chat = await driver.private_chat()
        await stage.start()
        with in_one_moment():
            await driver.say(chat, "x" * driver.paste_length)
            await driver.say(chat, "the rest")
            assert await stage.ends_with(chat, "answer") == ["answer 1"]
        [prompt] = stage.prompts
        assert prompt.startswith("x" * driver.paste_length)
        assert prompt.endswith("the rest")

    @needs(Feature.TYPING)
    async def test_typing_shows_while_the_agent_works(self, stage: Stage, driver: Driver) -> None:
        chat = await driver.private_chat()
        await stage.start()
        stage.answer_with("done", after=lambda: eventually(lambda: driver.saw_typing(chat), "it"))
        await driver.say(chat, "hello")
        assert await stage.ends_with(chat, "done") == ["done"]
