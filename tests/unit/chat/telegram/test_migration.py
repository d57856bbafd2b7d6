"""A group that becomes a supergroup, through the whole gateway."""

import pytest

from tests.fakes.telegram.driver import PollingDriver
from turnkeeper import File, Outgoing, Route, StoreUnavailable
from turnkeeper.testing import Chat, DrivenTests

OLD, NEW = Chat("-5", "7"), Chat("-1005", "7")


class TestMigration(DrivenTests):
    driver_class = PollingDriver

    @pytest.mark.parametrize("allow", [[-5], [-5, -1005], [7], ["*"]], ids=str)
    async def test_the_conversation_carries_on_though_message_ids_repeat(
        self, stage, driver, allow
    ):
        await stage.start(allow=allow)
        await driver.say(OLD, "just chatting")
        before = await driver.say(OLD, "before", mention=True)
        await stage.ends_with(OLD, "answer 1")
        driver.telegram.migrate(-5, -1005)
        await driver.telegram.until(lambda: not driver.telegram.unconfirmed)
        await stage.stop()
        assert await driver.say(NEW, "after", mention=True) == before
        await stage.start(allow=allow)
        assert await stage.ends_with(NEW, "answer 2") == ["answer 2"]
        assert (stage.requests[1].chat, bool(stage.requests[1].history)) == ("-5", True)
        assert driver.telegram.sent[-1].reply_to == int(before)

    @pytest.mark.parametrize("settings", [{"allow": [-1005]}, {"routes": {-1005: "default"}}])
    async def test_a_config_that_names_only_the_new_id_works(self, stage, driver, settings):
        driver.telegram.migrate(-5, -1005)
        await stage.start(**settings)
        await driver.say(NEW, "hello", mention=True)
        await stage.sees(NEW, "answer 1")
        assert stage.requests[0].chat == "-1005"


def part(**fields):
    return Outgoing(id="p", route=Route("telegram", "-5"), kind="answer", **{"text": "hi"} | fields)


async def test_a_send_follows_the_group_and_touches_no_namesake_there(telegram, adapter):
    asked = telegram.user_says(-5, "hello")
    telegram.migrate(-5, -1005)
    assert (-1005, asked.id) in telegram.messages
    sent_id = await adapter.send(part(reply_to=str(asked.id)))
    await adapter.edit(sent_id, part(text="edited"))
    await adapter.send(part(text="next"))
    assert [raw["text"] for raw in telegram.shown(-1005)] == ["edited", "next"]
    assert telegram.sent[0].reply_to is None
    assert [call["chat_id"] for call in telegram.calls_to("sendMessage")] == [
        "-5",
        "-1005",
        "-1005",
    ]


async def test_a_file_follows_the_group_even_with_the_store_down(telegram, host, adapter):
    telegram.migrate(-5, -1005)
    host.failure = StoreUnavailable("down")
    await adapter.send(part(text="", files=(File("a.png", "image/png", b"\x89PNG"),)))
    assert [(sent.chat, sent.photo) for sent in telegram.sent] == [(-1005, b"\x89PNG")]
