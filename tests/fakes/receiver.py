"""The far end of a webhook adapter's `reply_url`."""

from tests.fakes.http_agent import ScriptedServer


async def take(call):
    await call.status(204)


class Receiver(ScriptedServer):
    """`requests` holds every POST, whatever `behaviour` answered."""

    path = "/replies"

    def __init__(self):
        super().__init__(take)

    @property
    def url(self):
        return self.origin + self.path

    @property
    def distinct(self):
        """The replies in order of first appearance, as a receiver that dedupes sees them."""
        return list({reply["id"]: reply for reply in self.requests}.values())

    def texts(self):
        return [reply["text"] for reply in self.distinct]

    def of_kind(self, kind, chat=None):
        return [r for r in self.distinct if r["kind"] == kind and chat in (None, r["chat"])]

    def answers(self, chat=None):
        return [reply["text"] for reply in self.of_kind("answer", chat)]

    async def until_answers(self, count, chat=None):
        """Wait until there are at least that many, and return them all."""
        await self.until(lambda: len(self.answers(chat)) >= count)
        return self.answers(chat)

    def notices(self, chat=None):
        return [reply["text"] for reply in self.of_kind("notice", chat)]
