"""A model on loopback that calls tools as the user's message tells it to.

"Do look_up+refund, notify" makes two calls side by side, then a third, and then answers with
their results. Any other message is answered at once. Like a real model it never words a call the
same way twice, and like the real API it refuses a history with a call that has no result.

The tools of an agent under test report to `/acts/NAME`, so that they can be counted and held too.
"""

import asyncio
import json
import re
from itertools import count

from aiohttp import web

from tests.fakes.http_agent import ScriptedServer
from tests.fakes.openai_server import TOKENS_IN, TOKENS_OUT, CompletionCall, FakeOpenAI

PREAMBLE = "One moment."
_USAGE = {
    "input_tokens": TOKENS_IN,
    "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
    "output_tokens": TOKENS_OUT,
    "output_tokens_details": {"reasoning_tokens": 0},
    "total_tokens": TOKENS_IN + TOKENS_OUT,
}


class ModelCall(CompletionCall):
    has_finished = False

    @property
    def messages(self):
        """In the form of Chat Completions, each with its content as text."""
        return [{**each, "content": _text(each.get("content"))} for each in self.body["messages"]]

    @property
    def prompts(self):
        return [message["content"] for message in self.messages if message["role"] == "user"]

    @property
    def this_turn(self):
        """The messages after the user's latest."""
        roles = [message["role"] for message in self.messages]
        return self.messages[len(roles) - roles[::-1].index("user") :]

    @property
    def results(self):
        return [message["content"] for message in self.this_turn if message["role"] == "tool"]

    @property
    def number(self):
        """How many responses with calls this turn has had."""
        return sum(bool(message.get("tool_calls")) for message in self.this_turn)

    async def call_tools(self, calls, text=None):
        """Each call is its id, its name, and its arguments as JSON."""
        made = [
            {"id": id, "type": "function", "function": {"name": name, "arguments": arguments}}
            for id, name, arguments in calls
        ]
        if not self.body.get("stream"):
            await self.unstreamed(text, "tool_calls", tool_calls=made)
            return
        await self.delta(role="assistant", content=text)
        for index, call in enumerate(made):
            name, arguments = call["function"].values()
            opening = {**call, "function": {"name": name, "arguments": arguments[:5]}}
            await self.delta(tool_calls=[{"index": index, **opening}])
            await self.delta(
                tool_calls=[{"index": index, "function": {"arguments": arguments[5:]}}]
            )
        await self.finish("tool_calls")

    async def begin(self, text):
        """Send the first words of a response that may never end."""
        if self.body.get("stream"):
            await self.delta(role="assistant", content=text)


class ResponsesCall(ModelCall):
    """The same, in the Responses API."""

    @property
    def messages(self):
        messages = []
        for item in self.body["input"]:
            if item.get("type") == "function_call":
                if not messages[-1].get("tool_calls"):
                    messages.append({"role": "assistant", "content": "", "tool_calls": []})
                messages[-1]["tool_calls"].append({"id": item["call_id"]})
            elif item.get("type") == "function_call_output":
                content = _text(item["output"])
                messages.append(
                    {"role": "tool", "tool_call_id": item["call_id"], "content": content}
                )
            else:
                messages.append({"role": item["role"], "content": _text(item["content"])})
        return messages

    async def answer(self, text):
        await self.call_tools([], text)

    async def call_tools(self, calls, text=None):
        items = [self._message(text)] if text else []
        for id, name, arguments in calls:
            call = {"call_id": id, "name": name, "arguments": arguments}
            items.append({"type": "function_call", "id": f"fc_{id}", "status": "completed", **call})
        if not self.body.get("stream"):
            await self.json(self._response("completed", items))
            return
        await self.begin(text)
        for index, item in enumerate(items):
            if item["type"] == "function_call":
                await self._event("output_item.added", output_index=index, item=item)
            await self._event("output_item.done", output_index=index, item=item)
        await self._event("completed", response=self._response("completed", items))

    async def begin(self, text):
        if not self.body.get("stream"):
            return
        await self._event("created", response=self._response("in_progress", []))
        if text:
            item = {**self._message(text), "status": "in_progress", "content": []}
            await self._event("output_item.added", output_index=0, item=item)
            place = {"item_id": item["id"], "output_index": 0, "content_index": 0, "logprobs": []}
            for word in re.findall(r"\s*\S+", text):
                await self._event("output_text.delta", delta=word, **place)

    def _message(self, text):
        content = [{"type": "output_text", "text": text, "annotations": []}]
        fields = {"role": "assistant", "status": "completed", "content": content}
        return {"type": "message", "id": f"msg_{self._id}", **fields}

    def _response(self, status, output):
        return {
            "id": f"resp_{self._id}",
            "object": "response",
            "created_at": 1,
            "model": self.body["model"],
            "status": status,
            "output": output,
            "parallel_tool_calls": True,
            "tool_choice": "auto",
            "tools": [],
            "usage": _USAGE if status == "completed" else None,
        }

    async def _event(self, kind, **fields):
        self._events = number = getattr(self, "_events", -1) + 1
        await self.stream({"type": f"response.{kind}", "sequence_number": number, **fields})


class ScriptedModel(FakeOpenAI):
    @staticmethod
    def call_type(request, body, changed):
        return (ResponsesCall if "input" in body else ModelCall)(request, body, changed)

    def __init__(self):
        super().__init__(self.follow_plan)
        self.holds = lambda call: False
        """Which calls hang after their first words, until their client has gone."""
        self.held_tools = set()
        """The names of the tools that hang once they have acted, until they are `let_go`."""
        self.acts = []
        """Of each run of a tool: its name, and what it reported."""
        self.refused = []
        self._wordings = count(1)
        self._let_go = asyncio.Event()

    @property
    def acted(self):
        return [name for name, _ in self.acts]

    @property
    def finished(self):
        return [call for call in self.calls if call.has_finished]

    def let_go(self):
        self.held_tools.clear()
        self._let_go.set()
        self._let_go = asyncio.Event()

    def worded(self, name):
        number = next(self._wordings)
        return f"call_{number}", name, json.dumps({"reason": f"wording {number}"})

    async def follow_plan(self, call):
        plans = re.findall(r"^Do ([\w+, ]+)", call.prompts[-1], re.MULTILINE)
        plan = plans[-1].split(",") if plans else []
        if self.holds(call):
            await call.begin("Half a thought")
            await call.hang()
            return
        call.has_finished = True
        if call.number < len(plan):
            calls = [self.worded(name.strip()) for name in plan[call.number].split("+")]
            await call.call_tools(calls, None if call.number else PREAMBLE)
        else:
            await call.answer(f"Done: {' | '.join(call.results)}" if plan else "Noted.")

    async def _behave(self, behaviour, call):
        if fault := _fault(call.messages):
            self.refused.append(fault)
            await call.error(400, fault)
        else:
            await ScriptedServer._behave(self, behaviour, call)

    def _other_routes(self):
        return [
            *super()._other_routes(),
            web.post("/v1/responses", self._handle),
            web.post("/acts/{name}", self._act),
        ]

    async def _act(self, request):
        name = request.match_info["name"]
        self.acts.append((name, await request.json()))
        result = f"{name} ok {self.acted.count(name)}"
        self._changed()
        if name in self.held_tools:
            await self._let_go.wait()
        return web.Response(text=result)


def _text(content):
    if isinstance(content, list):
        return "".join(part.get("text", "") for part in content)
    return content or ""


def _fault(messages):
    waiting = set()
    for message in messages:
        if message["role"] == "tool":
            if message["tool_call_id"] not in waiting:
                return "A message with role 'tool' must answer a preceding one with 'tool_calls'."
            waiting.remove(message["tool_call_id"])
        elif waiting:
            break
        else:
            waiting = {call["id"] for call in message.get("tool_calls") or ()}
    return f"These tool_call_ids did not have response messages: {waiting}" if waiting else None
