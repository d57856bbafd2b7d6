"""The adapter as the gateway sees it: its settings, traits and methods."""

from pydantic import Field

from turnkeeper import AdapterSettings, BaseUrl, ChatHost, Duration, Secret, Traits
from turnkeeper_adapters.chat.matrix.api import ClientApi
from turnkeeper_adapters.chat.matrix.sending import MAX_TEXT, Sender, json_size
from turnkeeper_adapters.chat.matrix.sync import Syncer, beat_within


class MatrixSettings(AdapterSettings):
    base_url: BaseUrl
    """The homeserver."""
    token: Secret
    poll_timeout: Duration = Field(default=25, gt=0, le=50)
    """How long the homeserver holds a sync open."""
    edit_interval: Duration = Field(default=6, gt=0)
    """By default Synapse gives an account one event in five seconds, and an edit is an event."""


class MatrixAdapter(Sender):
    Settings = MatrixSettings

    traits = Traits(
        max_text=MAX_TEXT, measure=json_size, dialect="matrix", idempotent=True, previews_at_once=1
    )

    def __init__(self, settings: MatrixSettings, host: ChatHost) -> None:
        self.beat_within = beat_within(settings.poll_timeout)
        self.edit_interval = settings.edit_interval
        self._poll_timeout = settings.poll_timeout
        self._host = host
        super().__init__(ClientApi(host, settings.base_url, settings.token.get_secret_value()))

    async def check(self) -> str:
        return f"logged in as {await self._api.whoami()}"

    async def listen(self) -> None:
        await Syncer(self._api, self._host, await self._api.whoami(), self._poll_timeout).run()

    async def download(self, ref: str, max_bytes: int) -> bytes:
        return await self._api.download(ref, max_bytes)
