"""The bodies and queries of the admin API. The OpenAPI document is made from these."""

from typing import Annotated, Literal

from pydantic import Base64Bytes, BaseModel, ConfigDict, Field, TypeAdapter

from turnkeeper.core.record.files import File
from turnkeeper.core.record.ids import Route
from turnkeeper.core.record.timeline import Label
from turnkeeper.operator.chats import ChatSummary, Line
from turnkeeper.operator.lookup import Ending
from turnkeeper.operator.reports import MessageReport
from turnkeeper.operator.unanswered import Retried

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


Key = Annotated[str, Field(min_length=1, max_length=8192)]
Moment = Annotated[float, Field(ge=0, le=1e11)]
CURSOR = TypeAdapter(tuple[tuple[Moment, str], Moment])


class Retry(Input):
    key: Key | None = Field(default=None, description="Either this, or `all` and its filter")
    all: bool = Field(default=False, description="A batch of the unanswered, oldest first")
    since: Moment | None = Field(default=None, description="By when they went unanswered")
    until: Moment | None = None
    adapter: Name | None = None
    state: Literal[Label.FAILED, Label.PARKED, Label.UNDELIVERABLE] | None = None
    reason: str | None = Field(default=None, description="As in `GET /v1/unanswered`")
    dry_run: bool = Field(default=False, description="Only count all that match")
    after: str | None = Field(default=None, description="The `next` of the batch before")


class RetriedBatch(Retried):
    until: float = Field(description="Give it again, to leave out what goes unanswered meanwhile")
    next: str | None = Field(description="Give it as `after`, with the same filter, until null")


class Stop(Input):
    key: Key


class Stored(BaseModel):
    status: Literal["accepted", "duplicate"]
    key: str = Field(description="Give it as `q` to follow what becomes of the message")


class Stopped(Stored):
    action: Literal["stop", "dismiss"]


class Paged(Input):
    limit: int = Field(default=20, ge=1, le=200)
    offset: int = Field(default=0, ge=0, le=100_000)


class MessageQuery(Paged):
    q: str | None = Field(default=None, description="A key, or a message, chat or user id")
    outcome: Ending | None = Field(default=None, description="With `q`: only those that ended so")
    state: Label | None = Field(default=None, description="Instead of `q`; longest there first")


class MessagePage(BaseModel):
    items: list[MessageReport]
    next_offset: int | None
    total: int | None = Field(default=None, description="With `state`: how many are in it")


class ChatQuery(Paged):
    adapter: Name | None = None


class ChatPage(BaseModel):
    items: list[ChatSummary]
    next_offset: int | None


class TranscriptQuery(Paged, Chat):
    offset: int = Field(default=0, ge=0, le=10**9, description="Messages back from the latest")


class Transcript(BaseModel):
    items: list[Line] = Field(description="Oldest first: `limit` messages, and their replies")
    next_offset: int | None = Field(description="Of the page that comes before this one in time")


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
