"""The adapter as the gateway sees it."""

from collections.abc import AsyncGenerator, Iterable, Iterator

import msgspec
from pydantic import Field, SecretStr

from turnkeeper import AgentEvent, AgentHost, AgentSettings, TurnRequest, Url, parse_json
from turnkeeper_adapters.agents.ag_ui.attempt import Attempt
from turnkeeper_adapters.agents.ag_ui.run import Run
from turnkeeper_adapters.agents.ag_ui.wire import Json, usage_of
from turnkeeper_adapters.agents.decisions import Decisions
from turnkeeper_adapters.agents.endpoint import ApiKey, Endpoint, Headers
from turnkeeper_adapters.agents.failures import cut_short, raise_for_status, unusable
from turnkeeper_adapters.agents.sse import EVENT_STREAM, EventFramer


class AgUiAgent:
    class Settings(AgentSettings):
        url: Url
        api_key: ApiKey = None
        """Sent as a bearer token."""
        headers: Headers = Field(default_factory=dict)
        binding_has_history = False

    def __init__(self, settings: Settings, host: AgentHost) -> None:
        headers = {"accept": SecretStr(EVENT_STREAM), **settings.headers}
        self._endpoint = Endpoint(host, settings.url, settings.api_key, headers)
        self._host = host
        self._history = settings.history
        self._decisions = Decisions()
        self._latest_status = 0

    def run(self, request: TurnRequest) -> AsyncGenerator[AgentEvent, None]:
        limits = self._host.limits
        return Attempt(request, self._post, self._decisions, limits, self._history).events()

    async def decide(self, request: TurnRequest, ask_id: str, *, approved: bool) -> None:
        self._decisions.give(ask_id, approved=approved)

    async def check(self) -> str:
        return await self._endpoint.try_options(self._latest_status)

    async def _post(self, run_input: Json, run: Run) -> AsyncGenerator[AgentEvent, None]:
        async with self._endpoint.post(msgspec.json.encode(run_input)) as response:
            self._latest_status = response.status
            await raise_for_status(response)
            if response.content_type != EVENT_STREAM:
                raise unusable("it is not a stream of events: check `url`")
            framer = EventFramer(self._host.limits.body)
            while not run.is_over:
                if not (chunk := await response.content.readany()):
                    raise cut_short()
                for event in self._read(framer.feed(chunk), run):
                    yield event
        if run.has_lost_changes:
            self._host.warn("a change to the agent's state did not fit it, and was left out")

    def _read(self, events: Iterable[bytes], run: Run) -> Iterator[AgentEvent]:
        for data in filter(None, events):  # A comment shows no work.
            event = parse_json(data, self._host.limits.json_depth)
            yield from usage_of(event)
            yield from run.take(event, len(data))
            if run.is_over:
                return
        yield from run.pause()
