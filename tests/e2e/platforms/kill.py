"""SIGKILL at the worst moments, through the real command, on any platform that has a driver.

class TestKilledOnMyPlatform(KillTests):
    driver_class = MyDriver
"""

import re

import pytest

from tests.e2e.harness import GatewayProcess
from turnkeeper.testing import DrivenTests, Feature, eventually, needs
from turnkeeper.testing.faults import answer_in_parts, assert_shown_once_or_labelled
from turnkeeper.testing.stage import NOTICES, sees

AGENT = """
import asyncio
from pathlib import Path

from turnkeeper import Ask

async def answer(request):
    with Path("prompts").open("a") as prompts:
        print(request.text, file=prompts)
    if request.text == "write a lot":
        yield Path("long-answer").read_text()
        return
    if request.text == "ask":
        yield f"approved is {(yield Ask('q', f'question {request.attempt}'))}"
        return
    if request.attempt == 1 and request.text in ("think", "stream"):
        if request.text == "stream":
            yield "half an answer "
        await asyncio.Event().wait()
    yield f"the whole answer to {request.text}"
"""


def prompts(gateway):
    file = gateway.folder / "prompts"
    return file.read_text().splitlines() if file.exists() else []


async def start(gateway):
    await gateway.start()
    await gateway.health(lambda report: report["adapters"]["chat"]["status"] == "ok")


async def ends_with(gateway, driver, chat, words):
    await sees(driver, chat, words)
    await gateway.idle()
    return [message.text.strip() for message in await driver.shown(chat)]


class KillTests(DrivenTests):
    says_resumed = True

    @property
    def resumed(self):
        return ["RESUMED"] * self.says_resumed

    @pytest.fixture
    async def chat(self, driver):
        return await driver.private_chat()

    @pytest.fixture
    async def gateway(self, driver, chat, tmp_path):
        (tmp_path / "scripted.py").write_text(AGENT)
        agent = {"type": "python", "target": "scripted:answer"}
        gateway = GatewayProcess(tmp_path, {"notices": NOTICES, "agents": {"default": agent}})
        table = {"allow": [chat.user], **driver.settings(f"{gateway.url}/adapters/chat")}
        gateway.configure(adapters={"chat": table})
        try:
            yield gateway
        finally:
            await gateway.close()
        assert not [secret for secret in driver.secrets if secret in gateway.output]

    async def test_a_turn_that_was_cut_is_answered_once_and_so_is_what_came_after(
        self, gateway, driver, chat
    ):
        await start(gateway)
        await driver.say(chat, "think")
        await eventually(lambda: prompts(gateway), "the turn to start")
        await gateway.kill()
        if Feature.BACKLOG in driver.lacks:
            await start(gateway)
            await driver.say(chat, "more")
        else:
            await driver.say(chat, "more")
            await start(gateway)
        assert await ends_with(gateway, driver, chat, "to more") == [
            *self.resumed,
            "the whole answer to think",
            "the whole answer to more",
        ]
        assert prompts(gateway) == ["think", "think", "more"]

    @needs(Feature.PREVIEWS)
    async def test_a_preview_that_was_cut_gives_way_to_the_whole_answer(
        self, gateway, driver, chat
    ):
        await start(gateway)
        await driver.say(chat, "stream")
        preview = await sees(driver, chat, "half an")
        await gateway.kill_and_restart()

        async def is_deleted():
            return preview.id not in [message.id for message in await driver.shown(chat)]

        await eventually(is_deleted, "the preview to be deleted")
        texts = await ends_with(gateway, driver, chat, "the whole answer")
        assert texts == [*self.resumed, "the whole answer to stream"]

    async def test_a_part_that_the_platform_took_is_shown_once_or_labelled(
        self, gateway, driver, chat
    ):
        answer, skip = answer_in_parts(driver)
        (gateway.folder / "long-answer").write_text(answer)
        gateway.configure(adapters={"chat": {"stream": False}})
        await start(gateway)
        fault = driver.hold_send(skip)
        await driver.say(chat, "write a lot")
        await eventually(lambda: fault.hits, "the platform to take the part")
        await gateway.kill_and_restart()
        texts = await ends_with(gateway, driver, chat, "the end")
        assert_shown_once_or_labelled(driver, answer, texts)
        assert prompts(gateway) == ["write a lot"]

    @pytest.mark.slow
    async def test_a_message_that_was_on_its_way_in_is_answered_once(self, gateway, driver, chat):
        await start(gateway)
        message = await driver.say(chat, "hello")
        await gateway.kill_and_restart()
        await driver.deliver_again(chat, message)  # Whether or not it was acknowledged.
        await sees(driver, chat, "to hello")
        await driver.say(chat, "more")
        texts = await ends_with(gateway, driver, chat, "to more")
        assert texts.count("the whole answer to hello") <= 1  # The kill may have cut its send.
        assert texts[-1] == "the whole answer to more"
        assert prompts(gateway) in (["hello", "more"], ["hello", "hello", "more"])

    @pytest.mark.slow
    async def test_a_message_that_was_waiting_keeps_its_place(self, gateway, driver, chat):
        await start(gateway)
        await driver.say(chat, "think")
        await eventually(lambda: prompts(gateway), "the turn to start")
        await driver.say(chat, "more")
        await gateway.health(lambda report: report["turns"]["queued"])
        await gateway.kill_and_restart()
        texts = await ends_with(gateway, driver, chat, "to more")
        assert texts == [*self.resumed, "the whole answer to think", "the whole answer to more"]
        assert prompts(gateway) == ["think", "think", "more"]

    @pytest.mark.slow
    async def test_a_question_that_was_open_is_asked_again_and_can_be_answered(
        self, gateway, driver, chat
    ):
        gateway.configure(adapters={"chat": {"stream": False}})
        await start(gateway)
        await driver.say(chat, "ask")
        await sees(driver, chat, "question 1")
        await gateway.kill_and_restart()
        question = await sees(driver, chat, "question 2")
        await driver.say(chat, re.search(r"/approve \w+", question.text)[0])
        await ends_with(gateway, driver, chat, "approved is True")
        assert prompts(gateway) == ["ask", "ask"]

    @pytest.mark.slow
    async def test_an_answer_that_was_stored_is_sent_without_asking_the_agent_again(
        self, gateway, driver, chat
    ):
        gateway.configure(adapters={"chat": {"stream": False}})
        await start(gateway)
        fault = driver.break_sends()
        await driver.say(chat, "hello")
        await eventually(lambda: fault.hits, "the send to be refused")
        await gateway.kill()
        fault.release()
        await start(gateway)
        assert len(await ends_with(gateway, driver, chat, "to hello")) == 1
        assert prompts(gateway) == ["hello"]

    @pytest.mark.slow
    async def test_a_message_that_was_answered_is_not_answered_again(self, gateway, driver, chat):
        await start(gateway)
        message = await driver.say(chat, "hello")
        await ends_with(gateway, driver, chat, "to hello")
        await gateway.kill_and_restart()
        await driver.deliver_again(chat, message)
        await driver.say(chat, "more")
        texts = await ends_with(gateway, driver, chat, "to more")
        assert texts == ["the whole answer to hello", "the whole answer to more"]
        assert prompts(gateway) == ["hello", "more"]
