"""A framework's agent behind a gateway in the test's loop."""

import json

from openai import AsyncOpenAI

from tests.e2e.agents.frameworks.apps import act


async def look_up(reason: str) -> str:
    return await act("look_up")


async def refund(reason: str) -> str:
    return await act("refund")


async def erase(reason: str) -> str:
    return await act("erase")


class Shop:
    """`open` starts it. A cut is a restart with no time to drain."""

    def __init__(self, embed, model, replies):
        self.model, self.replies = model, replies
        self.client = AsyncOpenAI(base_url=model.base_url, api_key="not-a-key", max_retries=0)
        self._embed = embed
        self._sent = 0

    async def open(self, agent=None, limits=None, **settings):
        table = {"type": self.type, "url": None, "target": agent or self.agent(), **settings}
        self.gateway = await self._embed(agents={"default": table}, limits=limits)

    async def deploy(self, agent=None, **settings):
        await self.gateway.stop()
        self.model.holds = lambda call: False
        self.model.let_go()
        self.gateway.configure(
            agents={"default": {"target": agent, **settings} if agent else settings}
        )
        await self.gateway.start()

    async def post(self, text, **fields):
        self._sent += 1
        await self.gateway.post(id := f"m{self._sent}", text, **fields)
        return id

    async def say(self, text, chat="c1", **fields):
        return await self.end_of(await self.post(text, chat=chat, **fields), chat)

    async def end_of(self, id, chat="c1"):
        """The last reply to a message."""
        return (await self.gateway.ask(id, chat=chat))[1][-1]

    async def held_at(self, text, number):
        """Send a message, and wait until its model has been called after `number` tool rounds."""
        self.model.holds = lambda call: call.number == number
        id = await self.post(text)
        await self.model.until(lambda: any(call.number == number for call in self.model.running))
        return id

    async def steps(self, id="m1"):
        """The bodies of a message's steps."""
        async with self.gateway.store() as store:
            [message] = await store.find(f"id:{id}", 1)
            return [step.body or b"" for step in await store.steps(message.key, bodies=True)]

    async def goes_on_with_files(self, contents):
        """Two more turns each get them once, with their own message alone."""
        for text in ("Thanks", "Bye"):
            await self.say(text)
            *kept, latest = self.model.calls[-1].body["messages"]
            assert not any(content in json.dumps(kept) for content in contents)
            assert all(json.dumps(latest).count(content) == 1 for content in contents)

    async def retry(self):
        before = len(self.replies.answers())
        await self.post("/retry")
        return (await self.replies.until(lambda: self.replies.answers()[before:]))[0]


class PydanticShop(Shop):
    type = "pydantic-ai"

    def agent(self, *tools, responses=False, **options):
        from pydantic_ai import Agent, Tool
        from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
        from pydantic_ai.providers.openai import OpenAIProvider

        kind = OpenAIResponsesModel if responses else OpenAIChatModel
        model = kind("test-model", provider=OpenAIProvider(openai_client=self.client))
        tools = tools or [look_up, refund, Tool(erase, requires_approval=True)]
        return Agent(model, system_prompt="Be brief.", tools=tools, **options)


class AgentsShop(Shop):
    type = "openai-agents"

    def agent(self, *tools, responses=False, name="Shop", **options):
        from agents import Agent, OpenAIChatCompletionsModel, OpenAIResponsesModel, function_tool

        kind = OpenAIResponsesModel if responses else OpenAIChatCompletionsModel
        tools = tools or [look_up, refund, function_tool(erase, needs_approval=True)]
        tools = [function_tool(tool) if callable(tool) else tool for tool in tools]
        model = kind("test-model", self.client)
        return Agent(name, instructions="Be brief.", model=model, tools=tools, **options)


class GraphShop(Shop):
    type = "langgraph"

    async def cut_in(self, act, text, times=1):
        """Send a message, and cut its turn once that act has begun."""
        self.model.held_tools = {act}
        id = await self.post(text)
        await self.model.until(lambda: self.model.acted.count(act) == times)
        await self.deploy()
        return id
