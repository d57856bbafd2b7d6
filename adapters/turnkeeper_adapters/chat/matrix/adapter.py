"""The adapter as the gateway sees it: its settings, traits and methods."""

from pydantic import Field

from turnkeeper import (
    AdapterSettings,
    BaseUrl,
    ChatHost,
    Cited,
    Duration,
    Pace,
    Route,
    Secret,
    Traits,
)
from turnkeeper_adapters.chat.matrix.api import ClientApi
from turnkeeper_adapters.chat.matrix.sending import MAX_TEXT, Sender, json_size
from turnkeeper_adapters.chat.matrix.sync import Syncer, beat_within
from turnkeeper_adapters.chat.matrix.threads import thread_before
from turnkeeper_adapters.chat.matrix.tokens import AwaitsRefresh

_BURST = 10
"""Synapse's default, in events."""


class MatrixSettings(AdapterSettings):
    base_url: BaseUrl
    """The homeserver."""
    token: Secret
    refresh_token: Secret | None = None
    """For a token that expires."""
    poll_timeout: Duration = Field(default=25, gt=0, le=50)
    """How long the homeserver holds a sync open."""
    edit_interval: Duration = Field(default=6, gt=0)
    """By default Synapse gives an account one event in five seconds, and an edit is an event."""


class MatrixAdapter(Sender):
    Settings = MatrixSettings

    def __init__(self, settings: MatrixSettings, host: ChatHost) -> None:
        # Events count against the whole account, and typing is not one.
        pace = Pace("account", settings.edit_interval, burst=_BURST, counts_typing=False)
        self.traits = Traits(
            max_text=MAX_TEXT,
            measure=json_size,
            dialect="matrix",
            idempotent=True,
            previews_at_once=1,
            pace_of=lambda _: pace,
            replies=True,
            edits=True,
            deletions=True,
        )
        self.beat_within = beat_within(settings.poll_timeout)
        self.edit_interval = settings.edit_interval
        self._poll_timeout = settings.poll_timeout
        self._host = host
        self._syncer: Syncer | None = None
        token, refresh = settings.token.get_secret_value(), settings.refresh_token
        refresh_token = refresh.get_secret_value() if refresh else ""
        super().__init__(ClientApi(host, settings.base_url, token, refresh_token))

    async def check(self) -> str:
        try:
            return f"logged in as {await self._api.whoami()}"
        except AwaitsRefresh:  # A refresh from here could void the running gateway's.
            return "its token has expired; the gateway will try refresh_token when it runs"

    async def listen(self) -> None:
        with self._api.tokens.receiving():
            me = await self._api.whoami()
            self._syncer = Syncer(self._api, self._host, me, self._poll_timeout)
            await self._syncer.run()

    def take_reloaded_settings(self, _: MatrixSettings) -> None:
        if self._syncer:
            self._syncer.may_welcome_more = True

    async def thread_before(self, route: Route, message_id: str, limit: int) -> list[Cited]:
        return await thread_before(self._api, route, message_id, limit)

    async def download(self, ref: str, max_bytes: int) -> bytes:
        return await self._api.download(ref, max_bytes)
