"""The web adapter under the conformance suite. Its platform is the store, so faults strike that."""

import math
from base64 import b64encode
from itertools import count

import aiohttp
import pytest

from turnkeeper import File, StoreUnavailable
from turnkeeper.engine.services import ChatServices
from turnkeeper.testing import Chat, ChatConformance, Feature, Shown


class WriteFault:
    """Fails the writing of replies, after `skip` of them: `times` times, or until released."""

    def __init__(self, *, times=math.inf, skip=0, written=False):
        self.hits = 0
        self.written = written
        self._times = times
        self._skip = skip

    def strikes(self):
        self._skip -= 1
        striking = self._skip < 0 and self.hits < self._times
        self.hits += striking
        return striking

    def release(self):
        self._times = 0


class WebDriver:
    lacks = frozenset(Feature) - {
        Feature.FILES,
        Feature.PREVIEWS,
        Feature.BUTTONS,
        Feature.SHOWN_ONCE,
    }

    def __init__(self, token_file):
        self.fault = WriteFault(times=0)
        self._token_file = token_file
        self._ids = map(str, count(1))
        self._messages = {}

    @property
    def secrets(self):
        return [self._token_file.read_text()]

    def settings(self, url):
        self._url = url
        return {"type": "web"}

    def _request(self, method, **options):
        headers = {"Authorization": f"Bearer {self.secrets[0]}"}
        return aiohttp.request(method, self._url, headers=headers, **options)

    async def private_chat(self):
        return Chat(next(self._ids), next(self._ids))

    async def say(self, chat, text, *, mention=False, files=(), **more):
        body = {"id": next(self._ids), "chat": chat.id, "user": chat.user, "text": text, **more}
        body["waited"] = 0
        body["attachments"] = [
            {"name": f.name, "media_type": f.media_type, "data": b64encode(f.data).decode()}
            for f in files
        ]
        self._messages[body["id"]] = body
        await self.deliver_again(chat, body["id"])
        return body["id"]

    async def deliver_again(self, chat, message_id):
        async with self._request("POST", json=self._messages[message_id]) as response:
            assert response.status in (200, 202, 403)

    async def press(self, chat, message, command):
        await self.say(chat, command, is_press=True)

    async def shown(self, chat):
        async with self._request("GET", params={"chat": chat.id}) as response:
            entries = (await response.json())["entries"]
        return [
            Shown(
                id=entry["id"],
                text=entry["text"],
                files=[await self._file(entry, name) for name in entry["files"]],
                buttons=[button["command"] for button in entry["buttons"]],
                labels=[button["label"] for button in entry["buttons"]],
            )
            for entry in entries
            if entry["kind"] != "user"
        ]

    async def _file(self, entry, name):
        query = {"chat": entry["chat"], "file": entry["id"]}
        async with self._request("GET", params=query) as response:
            return File(name, response.content_type, await response.read())

    def break_sends(self):
        self.fault = WriteFault()
        return self.fault

    def drop_send(self, skip):
        self.fault = WriteFault(times=1, skip=skip, written=True)
        return self.fault


@pytest.mark.usefixtures("eager")
class TestWeb(ChatConformance):
    driver_class = WebDriver
    tells_time = True
    test_a_rate_limit_is_waited_out = None  # It has no rate limit.
    test_a_broken_platform_holds_up_no_other = None  # Its platform is everybody's store.

    @pytest.fixture
    def driver(self, tmp_path, monkeypatch):
        driver, remember = WebDriver(tmp_path / ".turnkeeper/admin_token"), ChatServices.remember

        async def faulty(host, key, value, ttl=None):
            struck = key.startswith("bot:") and driver.fault.strikes()
            if not struck or driver.fault.written:
                await remember(host, key, value, ttl)
            if struck:
                raise StoreUnavailable("a fault of the test's")

        monkeypatch.setattr(ChatServices, "remember", faulty)
        return driver
