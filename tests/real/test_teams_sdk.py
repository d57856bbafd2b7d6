"""The Teams fake, and what the adapter sends to it, before Microsoft's own SDK."""

import socket
import ssl

import aiohttp
import pytest

from tests.fakes.redis.tls import Certificates
from tests.fakes.teams import TeamsDriver, rules
from tests.fakes.teams.activities import BOT
from tests.real.programs import teams_sdk
from turnkeeper import Buttons, Choice, File
from turnkeeper.testing import DrivenTests
from turnkeeper.testing.receiving import DOCUMENT, PICTURE


@pytest.fixture
async def sdk(driver, tmp_path):
    """A client of the SDK's bot, which the fake now delivers to."""
    teams_sdk.install()
    folder = Certificates(tmp_path / "tls").directory
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(folder / "server.crt", folder / "server.key")
    urls = {"login": await driver.serve_tls(context), "service_url": driver.service_url}
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        bot = teams_sdk.start(listener, driver.table | urls, folder)
    driver.endpoint = f"{url}/api/messages"
    try:
        async with aiohttp.ClientSession(url, raise_for_status=True) as client:
            yield client
    finally:
        bot.kill()
        bot.wait()


class TestTeamsSdk(DrivenTests):
    driver_class = TeamsDriver

    async def test_it_believes_the_fakes_tokens_and_no_others(self, driver, sdk):
        message, signed = driver.message(driver.open(), "hello"), driver.identity.signed
        assert await driver.deliver(message) == 200
        for claims in (
            {"aud": "another"},
            {"serviceurl": driver.url},
            {"key": "x", "kid": "first"},
        ):
            assert await driver.deliver(message, signed(driver.service_url, **claims)) == 401

    async def test_it_reads_every_kind_of_delivery(self, driver, sdk):
        async def read(activity):
            assert await driver.deliver(activity) == 200
            return (await (await sdk.get("/seen")).json())[-1]

        ann, group = driver.open(), driver.open("groupChat")
        files = [DOCUMENT, File("", "image/png", b"a picture")]
        first = await read(driver.message(ann, "look", files=files))
        assert (first["user"], first["text"]) == (ann.member["aadObjectId"], "look")
        assert (first["files"], first["pictures"]) == ([DOCUMENT.name], ["a picture"])
        asked = await read(driver.message(group, "why", mention=True))
        assert (asked["mentioned"], asked["text"]) == (True, "why")
        assert (await read(driver.message(group, "so", reply_to=asked["id"])))["quotes"] == ["why"]
        assert (await read(driver.pressed(ann, first["id"], {"a": "b"})))["value"] == {"a": "b"}
        edit = await read(driver.edited(ann, first["id"], "see"))
        assert (edit["class"], edit["text"]) == ("MessageUpdateActivity", "see")
        assert (await read(driver.deleted(ann, first["id"])))["class"] == "MessageDeleteActivity"
        card = {"name": "a.pdf", "content": {"acceptContext": {}}}
        ann.messages["1"] = {"from": BOT, "attachments": [card]}
        consent = await read(driver.consent(ann, "1"))
        assert consent["class"] == "FileConsentInvokeActivity"
        assert consent["upload"].startswith(driver.drive.url)

    async def test_it_logs_in_sends_edits_and_deletes(self, driver, sdk):
        for chat in (await driver.private_chat(), await driver.group(thread=True)):
            await driver.say(chat, "answer me")
            shown = [(it.text, it.thread) for it in await driver.shown(chat)]
            assert shown == [("better words", chat.thread)]
        assert len(driver.identity.issued) == 1

    async def test_it_knows_every_field_that_the_adapter_sends(self, driver, sdk, stage):
        ann, group = await driver.private_chat(), await driver.group()
        await stage.start()
        for chat, answer in (
            (ann, ("**here**", PICTURE, DOCUMENT)),
            (group, ("here", PICTURE, Buttons((Choice("More", "m"),)))),
        ):
            stage.answer_with(*answer)
            await driver.say(chat, "hello", mention=chat is group)
            await stage.ends_with(chat, "here")
        sent = [call["activity"] for call in driver.calls_to("send")]
        kinds = {each["contentType"] for it in sent for each in it.get("attachments", ())}
        assert kinds == {"image/png", rules.ADAPTIVE, rules.CONSENT, rules.FILE_INFO}
        assert any("entities" in it for it in sent)
        for activity in sent:
            assert await (await sdk.post("/parse", json=activity)).json() == activity
        misspelt = {"type": "message", "txt": "hello"}
        assert await (await sdk.post("/parse", json=misspelt)).json() == {"type": "message"}
