"""The points in a turn's life at which the crash matrix strikes, and how a chat gets to each."""

import re

from tests.e2e.agents.acp import pausing
from tests.fakes.acp_agent.session import files_of, words_of
from turnkeeper import is_blank

REPEAT = "(may be a repeat)"


class Point:
    """One chat, whose request carries a file. Subclasses hold it somewhere on its way."""

    name = ""

    def __init__(self, chat, gateway, fake, telegram):
        self.chat, self.gateway, self.fake, self.telegram = chat, gateway, fake, telegram
        self.request = f"{self.name} {chat}"
        self.file = b"\0\xff" + self.request.encode()
        self.answer = [f"done: {self.request}"]
        self.is_struck = False

    @property
    def prompts(self):
        return [prompt for prompt in self.fake.prompts if self.owns(prompt)]

    def owns(self, prompt):
        return prompt.subject == self.request

    async def reach(self):
        self.write()
        await self.fake.until(lambda: any(prompt.is_held for prompt in self.prompts))

    def write(self):
        """An image goes inline, and a document by a link."""
        file = {"photo": self.file} if self.chat % 2 else {"document": ("data.bin", self.file)}
        self.telegram.user_says(self.chat, self.request, **file)

    async def behave(self, prompt):
        if not self.is_struck:
            return await self.before_strike(prompt)
        prompt.keep()
        return await self.finish(prompt)

    async def before_strike(self, prompt):
        prompt.keep()
        return await prompt.hang()

    async def finish(self, prompt):
        await prompt.say("\n\n".join(self.answer))

    def release(self):
        """Called when the strike is over."""

    async def answered(self):
        await self.telegram.until(lambda: self.shown(self.answer[-1]))

    def shown(self, part):
        return [text for text in self.telegram.texts(self.chat) if part in text]

    def check(self):
        for part in self.answer:
            assert self.shown(part), "lost turn"
            assert all(REPEAT in text for text in self.shown(part)[1:]), "doubled answer"
        kept = [block for id in {it.id for it in self.prompts} for block in self.fake.kept(id)]
        assert words_of(kept).count(self.request) == 1, "lost or doubled prompt"
        assert files_of(kept).count(self.file) == 1, "lost or doubled attachment"
        for prompt in self.prompts:
            assert len(prompt.texts) > 1, "blank prompt"  # One is the marker.
            assert not any(map(is_blank, prompt.texts)), "blank prompt"


class Queued(Point):
    name = "queued"

    def owns(self, prompt):
        return prompt.subject in (self.request, f"ahead of {self.request}")

    async def reach(self):
        self.telegram.user_says(self.chat, f"ahead of {self.request}")
        await self.fake.until(lambda: self.prompts)
        before = (await self.gateway.health())["turns"]["queued"]
        self.write()
        await self.gateway.health(lambda report: report["turns"]["queued"] > before)

    async def finish(self, prompt):
        await prompt.say(f"done: {prompt.subject}")

    def check(self):
        super().check()
        answers = [text for text in self.telegram.texts(self.chat) if "done" in text]
        assert f"done: ahead of {self.request}" in answers[0]


class Marked(Point):
    name = pausing.MARKED

    async def reach(self):
        self.write()
        await self.gateway.logged(f"paused: {self.request}")

    def release(self):
        (self.gateway.folder / "go").touch()


class Bound(Marked):
    name = pausing.BOUND


class Opening(Point):
    name = "agent session being opened"

    async def reach(self):
        self.fake.hold("new")
        self.write()
        await self.fake.until(lambda: "new" not in self.fake.before)


class Sent(Point):
    name = "prompt sent but not kept"

    async def before_strike(self, prompt):
        return await prompt.hang()


class Kept(Point):
    name = "prompt kept"

    def check(self):
        super().check()
        assert self.prompts[-1].is_continuation


class ToolRunning(Kept):
    name = "tool running"

    async def start_tool(self, prompt):
        prompt.keep()
        await prompt.process.spawn_tool()
        await prompt.start_tool("1", "the long job")

    async def before_strike(self, prompt):
        await self.start_tool(prompt)
        return await prompt.hang()

    async def reach(self):
        await super().reach()
        await self.gateway.logged(f"stored a tool: {self.request}")

    def check(self):
        super().check()
        assert "the long job" in self.prompts[-1].text


class BackgroundWork(ToolRunning):
    name = "waiting on background work"

    async def before_strike(self, prompt):
        await self.start_tool(prompt)
        await prompt.say("Started.")

    async def reach(self):
        self.write()
        await self.telegram.until(lambda: self.shown("Started."))


class Approval(Kept):
    name = "waiting for approval"

    async def before_strike(self, prompt):
        prompt.keep()
        await prompt.ask("1", title="first question")
        return await prompt.hang()

    async def reach(self):
        self.write()
        await self.telegram.until(lambda: self.shown("first question"))

    async def finish(self, prompt):
        if await prompt.ask("1", title=f"question {prompt.process.body.pid}.") != "allow_once":
            return "cancelled"
        return await super().finish(prompt)

    async def answered(self):
        def live_question():
            asker = self.prompts[-1].process.body
            return asker in self.fake.alive() and self.shown(f"question {asker.pid}.")

        question, *_ = await self.telegram.until(live_question)
        self.telegram.user_says(self.chat, re.search(r"/approve \w+", question)[0])
        await super().answered()


class Unsent(Point):
    name = "answered but not sent"

    async def before_strike(self, prompt):
        prompt.keep()
        await self.finish(prompt)

    async def reach(self):
        self.refusal = self.telegram.fail(
            "sendMessage", 429, retry_after=1, times=None, when=self.is_last_part
        )
        self.write()
        await self.refusal.reached()

    def is_last_part(self, params):
        return self.answer[-1] in params["text"]

    def release(self):
        self.refusal.release()

    def check(self):
        super().check()
        assert len(self.prompts) == 1, "a stored answer was computed again"


class BetweenParts(Unsent):
    name = "between two parts"

    async def reach(self):
        self.answer = ["a" * 3000, f"{'b' * 3000} {self.chat}."]
        await super().reach()
        assert self.shown(self.answer[0])

    def check(self):
        super().check()
        assert len(self.shown(self.answer[0])) == 1


POINTS = (
    Queued, Marked, Opening, Bound, Sent, Kept, ToolRunning, Approval, BackgroundWork, Unsent,
    BetweenParts,
)  # fmt: skip
