"""The bodies and queries of the admin API. The OpenAPI document is made from these."""

from typing import Annotated, Literal

from pydantic import Base64Bytes, BaseModel, ConfigDict, Field

from turnkeeper.core.record.files import File
from turnkeeper.core.record.ids import Route
from turnkeeper.core.record.timeline import Label
from turnkeeper.operator.reports import MessageReport

Name = Annotated[str, Field(min_length=1, max_length=512)]


class Input(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)


class Upload(Input):
    name: Name
    media_type: Name = "application/octet-stream"
    data: Base64Bytes


class Chat(Input):
    adapter: Name
    chat: Name


class NewMessage(Chat):
    idempotency_key: Name | None = Field(
        default=None, description="Required here or as the Idempotency-Key header"
    )
    thread: Name | None = None
    text: str = ""
    attachments: list[Upload] = []

    @property
    def route(self) -> Route:
        return Route(self.adapter, self.chat, self.thread)

    @property
    def files(self) -> list[File]:
        return [File(each.name, each.media_type, each.data) for each in self.attachments]


class NewTurn(NewMessage):
    ends_work: Name | None = Field(
        default=None, description="The id of background work whose end this turn reports"
    )


class Retry(Input):
    key: str = Field(min_length=1, max_length=8192)


class Stored(BaseModel):
    status: Literal["accepted", "duplicate"]
    key: str = Field(description="Give it as `q` to follow what becomes of the message")


class MessageQuery(Input):
    q: str | None = Field(default=None, description="A key, or a message, chat or user id")
    state: Label | None = Field(default=None, description="Instead of `q`; longest there first")
    limit: int = Field(default=20, ge=1, le=200)
    offset: int = Field(default=0, ge=0, le=100_000)


class MessagePage(BaseModel):
    items: list[MessageReport]
    next_offset: int | None


class Erased(BaseModel):
    messages: int


class SetAside(BaseModel):
    records: dict[str, str] = Field(description='In base64, by "<session>@<revision>"')


class Sample(BaseModel):
    at: int = Field(description="The start of the interval, in seconds since the epoch")
    turns: int
    mean_seconds: float | None
    max_seconds: float | None


class Activity(BaseModel):
    interval: int
    samples: list[Sample] = Field(description="Agent answers on this replica, oldest first")


class Problem(BaseModel):
    error: str
