import json

import pytest

from tests.fakes import chat_host
from tests.fakes.whatsapp import FakeWhatsApp, payloads, signed
from turnkeeper import Outgoing, Route
from turnkeeper_adapters.chat.whatsapp import WhatsAppAdapter

host = chat_host.host


@pytest.fixture
async def fake():
    async with FakeWhatsApp() as fake:
        yield fake


@pytest.fixture
def build(fake, host):
    """Adapters from here share one store, as replicas do."""

    def build(**settings):
        table = {**fake.table, "status_wait": 0, **settings}
        return WhatsAppAdapter(WhatsAppAdapter.Settings(**table), host)

    return build


@pytest.fixture
def adapter(build):
    return build()


@pytest.fixture
def ann(fake):
    person = fake.person()
    person.window_open = True
    return person


@pytest.fixture
def part(ann):
    def part(text="hello", chat=ann.user_id, **fields):
        route = Route("whatsapp", chat)
        return Outgoing(id="p1", route=route, kind="answer", text=text, receipt="p1 key", **fields)

    return part


class Endpoint(chat_host.AdapterServer):
    def __init__(self, fake, host, adapter):
        super().__init__(adapter)
        self._fake = fake
        self._http = host.http

    async def post(self, body, headers=None):
        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        headers = signed(data) if headers is None else headers
        async with self._http.post(self.url, data=data, headers=headers) as response:
            return response.status

    async def deliver(self, *entries):
        """These entries, or else all that the fake has waiting."""
        if not entries:
            entries, self._fake.webhooks.pending = self._fake.webhooks.pending, []
        assert await self.post(payloads.delivery(*entries)) == 200


@pytest.fixture
async def endpoint(fake, host, adapter):
    async with Endpoint(fake, host, adapter) as endpoint:
        yield endpoint
