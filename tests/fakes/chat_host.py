"""A ChatHost that keeps everything in memory, for testing an adapter without the engine."""

import aiohttp
import pytest
from aiohttp import web

from tests.fakes.platform import PATIENCE, Changes, FakePlatform
from turnkeeper import (
    BadInput,
    Bounced,
    Deleted,
    Edited,
    Inbound,
    Limits,
    Receipt,
    Refusal,
    Settled,
    Status,
    StoreUnavailable,
)


class FakeChatHost:
    """It drops repeats as the store does, and applies none of the engine's other rules."""

    def __init__(self, name="chat", limits=None):
        self.name = name
        self.limits = limits or Limits()
        self.items = []
        """Everything that was stored, in order."""
        self.beats = 0
        self.state = {}
        self.allow = {"*"}
        """Whom `allows` says yes to."""
        self.warnings = []
        """(event, fields) for each `warn`."""
        self.fixes = []
        """What health would advise, for each `report`."""
        self.failure = None
        """Set it to an exception, and every write raises that."""
        self._keys = set()
        self._changes = Changes()

    async def __aenter__(self):
        self.http = aiohttp.ClientSession(cookie_jar=aiohttp.DummyCookieJar())
        return self

    async def __aexit__(self, *exc_info):
        await self.http.close()

    @property
    def messages(self):
        return [item for item in self.items if isinstance(item, Inbound)]

    async def until(self, predicate, timeout=PATIENCE):
        """Wait until `predicate()` is true. It is asked again after each write and each beat."""
        await self._changes.until(predicate, timeout)

    async def accept(self, items, *, cursor=None):
        if self.failure:
            raise self.failure
        receipts = [self._store(item) for item in items]
        self.state.update(cursor or {})
        self._changes.announce()
        return receipts

    async def offer(self, item):
        return (await self.accept([item]))[0]

    async def settled(self, item, timeout):
        return Settled(None)

    async def recall(self, key):
        return self.state.get(key)

    async def remember(self, key, value, ttl=None):
        await self.accept([], cursor={key: value})
        if value is None:
            del self.state[key]

    async def recall_all(self):
        return dict(self.state)

    async def allows(self, user, group=None):
        return bool({"*", user, group} & set(self.allow))

    def warn(self, event, **fields):
        self.warnings.append((event, fields))
        self._changes.announce()

    def report(self, reason, fix):
        self.fixes.append(fix)
        self._changes.announce()

    def beat(self):
        self.beats += 1
        self._changes.announce()

    def _store(self, item):
        about = item.message if isinstance(item, Edited) else item
        key = (about.scope, about.chat, item.id, isinstance(item, Deleted))
        if key in self._keys:
            return Receipt(Status.DUPLICATE)
        self._keys.add(key)
        self.items.append(item)
        if isinstance(item, Inbound | Edited | Deleted | Bounced):
            return Receipt(Status.ACCEPTED)
        return Receipt(Status.REFUSED, Refusal.UNREADABLE)


class AdapterServer(FakePlatform):
    """Serves an adapter on loopback, and refuses as the gateway does."""

    def __init__(self, adapter=None):
        super().__init__()
        self.adapter = adapter

    def add_routes(self, router):
        router.add_route("*", "/", self._serve)

    async def _serve(self, request):
        try:
            return await self.adapter.serve(request)
        except BadInput as error:
            return web.Response(status=error.status)
        except StoreUnavailable:
            return web.Response(status=503)


@pytest.fixture
async def host():
    async with FakeChatHost() as host:
        yield host


@pytest.fixture
def heard(host):
    """Waits for a message with this text, and returns the texts of all that are stored."""

    async def heard(text):
        await host.until(lambda: any(message.text == text for message in host.messages))
        return [message.text for message in host.messages]

    return heard
