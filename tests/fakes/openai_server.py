"""OpenAI's Chat Completions API on loopback, scripted like the fake http agent.

async def stalls_mid_answer(call):
    await call.delta(content="Half")
    if await call.hang():
        await call.finish()
"""

from functools import cached_property
from uuid import uuid4

from aiohttp import web

from tests.fakes.http_agent import Call, ScriptedServer

TOKENS_IN, TOKENS_OUT = 100, 7
_USAGE = {"prompt_tokens": TOKENS_IN, "completion_tokens": TOKENS_OUT, "total_tokens": 107}


class CompletionCall(Call):
    @cached_property
    def _id(self):
        return uuid4().hex

    @property
    def text(self):
        """The text of the last message."""
        content = self.body["messages"][-1]["content"]
        if isinstance(content, str):
            return content
        return "".join(part["text"] for part in content if part["type"] == "text")

    async def answer(self, text, finish_reason="stop"):
        """A whole answer, streamed word by word if the request asks for a stream."""
        if not self.body.get("stream"):
            await self.unstreamed(text, finish_reason)
            return
        await self.delta(role="assistant", content="")
        first, *others = text.split(" ")
        for piece in [first, *(f" {word}" for word in others)]:
            await self.delta(content=piece)
        await self.finish(finish_reason)

    async def unstreamed(self, text, finish_reason="stop", **fields):
        message = {"role": "assistant", "content": text, "refusal": None, **fields}
        whole = self._object("chat.completion", [_choice(finish_reason, message=message)])
        await self.json(whole | {"usage": _USAGE})

    async def delta(self, **delta):
        await self._chunk([_choice(None, delta=delta)])

    async def finish(self, reason="stop", done=True):
        await self._chunk([_choice(reason, delta={})])
        if (self.body.get("stream_options") or {}).get("include_usage"):
            await self._chunk([], usage=_USAGE)
        if done:
            await self.done()

    async def done(self):
        await self.write(b"data: [DONE]\n\n")

    async def error(self, status, message, code=None, type="invalid_request_error", headers=None):
        """An error object: with `status`, or as an event where the stream has begun."""
        body = {"error": {"message": message, "type": type, "param": None, "code": code}}
        await (self.json(body, status, headers) if self.response is None else self.stream(body))

    async def overflow(self):
        message = "This model's maximum context length is 8192 tokens."
        await self.error(400, message, "context_length_exceeded")

    async def _chunk(self, choices, **fields):
        await self.stream(self._object("chat.completion.chunk", choices) | fields)

    def _object(self, kind, choices):
        model = self.body["model"]
        return {
            "id": f"chatcmpl-{self._id}",
            "object": kind,
            "created": 1,
            "model": model,
            "choices": choices,
        }


def _choice(finish_reason, **fields):
    return {"index": 0, "logprobs": None, "finish_reason": finish_reason, **fields}


async def reply(call):
    """The default behaviour."""
    await call.answer("re: " + call.text)


class FakeOpenAI(ScriptedServer):
    """With an `api_key`, it refuses requests that lack it."""

    path = "/v1/chat/completions"
    call_type = CompletionCall

    def __init__(self, behaviour=reply, api_key=None):
        super().__init__(behaviour)
        self.api_key = api_key
        self.models = ["test-model"]
        """What `GET /models` lists. With None, there is no such route."""

    @property
    def base_url(self):
        return self.origin + "/v1"

    def _other_routes(self):
        return [web.get("/v1/models", self._list_models)]

    def _refuses(self, headers):
        return self.api_key and headers.get("Authorization") != f"Bearer {self.api_key}"

    async def _list_models(self, request):
        if self.models is None:
            raise web.HTTPNotFound
        if self._refuses(request.headers):
            error = {"message": "Incorrect API key provided.", "code": "invalid_api_key"}
            return web.json_response({"error": error}, status=401)
        data = [{"id": id, "object": "model", "created": 1, "owned_by": "x"} for id in self.models]
        return web.json_response({"object": "list", "data": data})

    async def _behave(self, behaviour, call):
        if self._refuses(call.headers):
            await call.error(401, "Incorrect API key provided.", "invalid_api_key")
        elif not (call.body.get("model") and call.body.get("messages")):
            await call.error(
                400, "A model and messages are required.", "missing_required_parameter"
            )
        else:
            await super()._behave(behaviour, call)


class FakeAzure(FakeOpenAI):
    """One deployment, "prod". The list of models is of those that could be deployed."""

    def __init__(self, root, api_key):
        super().__init__(api_key=api_key)
        self.path = f"{root}/chat/completions"
        self.models = ["gpt-4o", "gpt-4o-mini"]

    def _other_routes(self):
        return [web.get(f"/openai{version}/models", self._list_models) for version in ("", "/v1")]

    def _refuses(self, headers):
        return headers.get("api-key") != self.api_key

    async def _behave(self, behaviour, call):
        if "/deployments/" in self.path or call.body["model"] == "prod":
            await super()._behave(behaviour, call)
        else:
            await call.error(404, "The API deployment does not exist.", "DeploymentNotFound")
