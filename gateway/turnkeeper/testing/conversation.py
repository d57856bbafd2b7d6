"""The agent sees the conversation that the user sees, as far as the adapter's traits say.

A trait that is declared is tested. One that is not is tested for what happens in its place.
"""

import asyncio
from collections.abc import AsyncGenerator

from turnkeeper import Buttons, Choice, Reacts, ReadsThreads, Say, TurnRequest
from turnkeeper.testing.driver import Chat, Driver, Feature, Forwards, SeesReactions
from turnkeeper.testing.receiving import PICTURE, in_one_moment
from turnkeeper.testing.stage import DrivenTests, Stage, eventually, needs

SIZES = (Choice("Small", "s"), Choice("/stop", "x" * 200))


async def _keep_busy(stage: Stage, driver: Driver, chat: Chat) -> tuple[str, asyncio.Event]:
    """Start a turn that lasts until the event is set. Every turn is answered with its own text."""
    done = asyncio.Event()

    async def script(request: TurnRequest) -> AsyncGenerator[str, None]:
        if request.text == "first":
            await done.wait()
        yield f"got {request.text}"

    stage.script = script
    first = await driver.say(chat, "first")
    await eventually(lambda: stage.requests, "the first turn")
    return first, done


async def _all_has_come(stage: Stage, driver: Driver, chat: Chat) -> None:
    await driver.say(chat, "/help")
    await stage.sees(chat, "HELP")


class ConversationTests(DrivenTests):
    async def test_the_agent_is_told_who_wrote_and_where(
        self, stage: Stage, driver: Driver
    ) -> None:
        chat = await driver.private_chat()
        await stage.start()
        await driver.say(chat, "hello")
        await stage.sees(chat, "answer 1")
        [request] = stage.requests
        assert (request.sender.id, request.chat_kind, request.context) == (chat.user, "private", ())
        assert request.message_id
        assert request.platform

    @needs(Feature.QUOTES, Feature.FILES)
    async def test_a_reply_brings_its_message_and_its_file(
        self, stage: Stage, driver: Driver
    ) -> None:
        chat = await driver.private_chat()
        await stage.start()
        photo = await driver.say(chat, "/deny the caption", files=[PICTURE])
        await stage.sees(chat, "/deny")
        await driver.say(chat, "what is this?", reply_to=photo)
        await stage.sees(chat, "answer 1")
        [request] = stage.requests
        assert (request.text, request.attachments) == ("what is this?", ())
        if stage.adapter.traits.replies:
            [quote] = request.context
            assert (quote.kind, quote.text) == ("reply", "/deny the caption")
            assert [file.data for file in quote.files] == [PICTURE.data] * self.quotes_files

    async def test_a_forward_is_quoted_and_with_its_comment_is_one_turn(
        self, stage: Stage, driver: Driver
    ) -> None:
        chat = await driver.private_chat()
        await stage.start()
        if not stage.adapter.traits.forwards:
            assert not isinstance(driver, Forwards), "its platform has forwards: declare them"
            return
        assert isinstance(driver, Forwards), "its driver needs `forward`"
        with in_one_moment():
            await driver.forward(chat, "/new", files=[PICTURE], comment="is this a scam?")
            await _all_has_come(stage, driver, chat)
        await stage.ends_with(chat, "answer 1")
        [request] = stage.requests
        assert request.text == "is this a scam?"
        assert [(quote.kind, quote.text) for quote in request.context] == [("forward", "/new")]
        assert [file.data for file in request.attachments] == [PICTURE.data]

        await stage.stop()
        other = await driver.private_chat()
        await stage.start()
        await driver.forward(other, "/stop")
        assert await stage.ends_with(other, "answer 2") == ["answer 2"]
        assert "/stop" not in stage.requests[1].text
        assert stage.requests[1].quoted == "/stop"

    @needs(Feature.USER_EDITS)
    async def test_a_waiting_message_runs_as_it_was_edited_also_after_a_restart(
        self, stage: Stage, driver: Driver
    ) -> None:
        chat = await driver.private_chat()
        await stage.start()
        _, done = await _keep_busy(stage, driver, chat)
        message = await driver.say(chat, "order 17")
        await driver.say(chat, "last")
        await driver.edit(chat, message, "order 18")
        await driver.edit(chat, message, "order 19")
        await _all_has_come(stage, driver, chat)
        await stage.stop()
        done.set()
        await stage.start()
        await stage.ends_with(chat, "got last")
        expected = "order 19" if stage.adapter.traits.edits else "order 17"
        assert stage.prompts == ["first", "first", expected, "last"]

    @needs(Feature.USER_DELETES)
    async def test_a_deleted_message_does_not_run_and_its_turn_stops(
        self, stage: Stage, driver: Driver
    ) -> None:
        chat = await driver.private_chat()
        await stage.start()
        running, done = await _keep_busy(stage, driver, chat)
        waiting = await driver.say(chat, "second")
        await driver.say(chat, "last")
        await _all_has_come(stage, driver, chat)
        await driver.delete(chat, waiting)
        await driver.delete(chat, running)
        if stage.adapter.traits.deletions:
            assert await stage.ends_with(chat, "got last") == ["HELP", "got last"]
            assert stage.prompts == ["first", "last"]
        else:
            done.set()
            await stage.ends_with(chat, "got last")
            assert stage.prompts == ["first", "second", "last"]

    async def test_an_agents_button_is_chosen_after_a_restart(
        self, stage: Stage, driver: Driver
    ) -> None:
        chat = await driver.private_chat()
        await stage.start()
        stage.answer_with("Which size?", Buttons(SIZES))
        await driver.say(chat, "a shirt")
        await stage.ends_with(chat, "Which size?")
        await stage.stop()
        await stage.start()
        stage.answer_with("noted")
        await _choose_second(stage, driver, chat)
        await stage.ends_with(chat, "noted")
        assert (stage.requests[1].text, stage.requests[1].pressed) == ("/stop", "x" * 200)

    async def test_buttons_come_with_words_along_the_way(
        self, stage: Stage, driver: Driver
    ) -> None:
        chat = await driver.private_chat()
        await stage.start()
        stage.answer_with(Say("Which size?", buttons=SIZES))
        await driver.say(chat, "a shirt")
        await stage.ends_with(chat, "Which size?")
        stage.answer_with("noted")
        await _choose_second(stage, driver, chat)
        await stage.ends_with(chat, "noted")
        assert stage.requests[1].pressed == "x" * 200

    async def test_as_many_buttons_show_as_are_declared_and_more_are_a_list(
        self, stage: Stage, driver: Driver
    ) -> None:
        chat = await driver.private_chat()
        await stage.start()
        traits = stage.adapter.traits
        labels = [f"{n}".ljust(traits.label_length, "x") for n in range(min(traits.buttons, 49))]
        stage.answer_with("Which?", Buttons(tuple(Choice(label, "v") for label in labels)))
        await driver.say(chat, "some")
        await stage.ends_with(chat, "Which?")
        assert list((await driver.shown(chat))[-1].labels) == labels
        if traits.buttons == len(labels):
            stage.answer_with(Buttons(tuple(Choice(label, "v") for label in [*labels, "last"])))
            await driver.say(chat, "more")
            assert not (await stage.sees(chat, f"{len(labels) + 1}. last")).buttons

    @needs(Feature.PREVIEWS, Feature.BUTTONS)
    async def test_a_preview_that_becomes_the_answer_gets_its_buttons(
        self, stage: Stage, driver: Driver
    ) -> None:
        chat = await driver.private_chat()
        await stage.start(stream=True)

        async def script(_: TurnRequest) -> AsyncGenerator[object, None]:
            yield "Which"
            await stage.sees(chat, "Which")
            yield " size?"
            yield Buttons(SIZES)

        stage.script = script
        await driver.say(chat, "a shirt")
        await stage.ends_with(chat, "Which size?")
        last = (await driver.shown(chat))[-1]
        assert len(last.buttons) == 2 if stage.adapter.traits.buttons else "1. Small" in last.text

    async def test_a_message_that_has_to_wait_gets_a_reaction_and_no_other(
        self, stage: Stage, driver: Driver
    ) -> None:
        chat = await driver.private_chat()
        await stage.start()
        if not isinstance(stage.adapter, Reacts):
            assert not isinstance(driver, SeesReactions), "it has reactions: add `show_waiting`"
            return
        assert isinstance(driver, SeesReactions), "its driver needs `reactions`"
        running, done = await _keep_busy(stage, driver, chat)
        waiting = await driver.say(chat, "second")
        await eventually(lambda: driver.reactions(chat, waiting), "the reaction")
        done.set()
        await stage.ends_with(chat, "got second")
        assert len(await driver.reactions(chat, waiting)) == 1
        assert not await driver.reactions(chat, running)

    @needs(Feature.THREADS)
    async def test_a_mention_deep_in_a_thread_brings_the_thread(
        self, stage: Stage, driver: Driver
    ) -> None:
        chat = await driver.group(thread=True)
        can_read = await _reads_threads(stage)
        await stage.start(group_context=None if can_read else 5)
        await driver.say(chat, "the deploy failed")
        await driver.say(chat, "it is the cache")
        await driver.say(chat, "is that right?", mention=True)
        await stage.sees(chat, "answer 1")
        # Where a thread's first message is what the mention replies to, that comes last.
        said = [quote.text for quote in stage.requests[0].context if quote.kind != "reply"]
        assert said[-2:] == ["the deploy failed", "it is the cache"]
        if can_read:
            await driver.say(chat, "", mention=True)
            await stage.sees(chat, "answer 2")
            assert [quote.text for quote in stage.requests[1].context][-2:] == said[-2:]

    @needs(Feature.GROUPS)
    async def test_a_groups_talk_is_passed_on_only_where_that_is_asked_for(
        self, stage: Stage, driver: Driver
    ) -> None:
        chat = await driver.group()
        for number, kept in enumerate((None, 2), 1):
            await stage.start(group_context=kept)
            for words in ("one", "two", "three"):
                await driver.say(chat, words)
            await driver.say(chat, "is that right?", mention=True)
            await stage.ends_with(chat, f"answer {number}")
            await stage.stop()
        talk = [[(it.kind, it.text) for it in request.context] for request in stage.requests]
        assert talk == [[], [("talk", "two"), ("talk", "three")]]


async def _reads_threads(stage: Stage) -> bool:
    await stage.start()
    found = isinstance(stage.adapter, ReadsThreads)
    await stage.stop()
    return found


async def _choose_second(stage: Stage, driver: Driver, chat: Chat) -> None:
    if stage.adapter.traits.buttons:
        question = await stage.sees(chat, "Which size?")
        assert list(question.labels) == ["Small", "/stop"]
        await driver.press(chat, question, question.buttons[1])
    else:
        await stage.sees(chat, "1. Small")
        await driver.say(chat, "2")
