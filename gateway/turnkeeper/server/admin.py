"""The admin API, under `/v1`. Every route needs the admin token."""

import asyncio
import json
import time
from base64 import b64encode
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial
from math import inf
from typing import Any

from aiohttp import web
from pydantic import BaseModel, ValidationError

from turnkeeper.engine.engine import Engine
from turnkeeper.engine.metrics import SLICE, SLICES
from turnkeeper.operator import chats, lookup, unanswered
from turnkeeper.operator.actions import Operator
from turnkeeper.operator.unanswered import Causes, Place, Selection
from turnkeeper.operator.waits import Waits
from turnkeeper.ports.web import BadInput, json_response, parse_request, read_body
from turnkeeper.server import models


class Admin:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._context = engine.context
        self._operator = Operator(engine)

    async def send(self, body: models.NewMessage) -> models.Stored:
        """Send a message to a chat."""
        return _stored(await self._operator.send(body.route, _key(body), body.text, body.files))

    async def start_turn(self, body: models.NewTurn) -> models.Stored:
        """Start a turn in a chat: the agent is prompted, and its answer goes to the chat."""
        arguments = (body.route, _key(body), body.text, body.files, body.ends_work)
        return _stored(await self._operator.start_turn(*arguments))

    async def retry(self, body: models.Retry) -> models.Stored | models.RetriedBatch:
        """Run parked or failed turns again, or send undeliverable answers again."""
        if body.all and body.key is None:
            return await self._retry_batch(body)
        if body.key is None or body.model_dump(exclude_defaults=True).keys() != {"key"}:
            raise BadInput('give either "key", or "all": true and any filter')
        return _stored(await self._operator.retry(body.key))

    async def _retry_batch(self, body: models.Retry) -> models.RetriedBatch:
        store, start = self._context.store, Place(body.since or 0)
        until = inf if body.until is None else body.until
        wanted = Selection(start, until, body.adapter, body.state, body.reason)
        if body.after:
            after, until = _cursor(body.after)
            wanted = wanted._replace(after=after, until=until)
        else:
            wanted = await unanswered.as_of_now(store, wanted)
        done = models.RetriedBatch(until=wanted.until, next=None)
        if body.dry_run:
            done.matched = await unanswered.count(store, wanted)
            return done
        found, last = await unanswered.batch(store, wanted)
        await self._operator.retry_each(found, done)
        done.next = json.dumps([last, wanted.until]) if last else None
        return done

    async def stop(self, body: models.Stop) -> models.Stopped:
        """End an open turn and tell its sender, or dismiss an unanswered one."""
        action, is_new = await self._operator.stop(body.key)
        return models.Stopped(**dict(_stored((body.key, is_new))), action=action)

    async def messages(self, query: models.MessageQuery) -> models.MessagePage:
        """Find messages, with their timelines and outcomes."""
        store, end, total = self._context.store, query.offset + query.limit, None
        if query.q and not query.state:
            found = (await lookup.search(store, query.q, end + 1, query.outcome))[query.offset :]
        elif query.state and not (query.q or query.outcome):
            found = await store.labelled(query.state, query.limit + 1, query.offset)
            total = (await store.tally([query.state.value]))[query.state].count
        else:
            raise BadInput('give either "q" or "state"; "outcome" goes with "q"')
        page = found[: query.limit]
        items = await lookup.explained(store, page, self._waits(), steps=bool(query.q))
        next_offset = _next(query, len(found) > len(page))
        return models.MessagePage(items=items, next_offset=next_offset, total=total)

    def _waits(self) -> Waits:
        # These limits are the same for every adapter.
        policy = next(iter(self._engine.channels.values())).policy
        now = self._context.replica.clock.now()
        return Waits(policy.idle_timeout, policy.work_timeout, policy.max_age, now)

    async def causes(self, _: models.Input) -> Causes:
        """The messages that went unanswered, grouped by cause."""
        return await unanswered.causes(self._context.store)

    async def chats(self, query: models.ChatQuery) -> models.ChatPage:
        """List chats, the latest first."""
        store = self._context.store
        items, has_more = await chats.latest_chats(store, query.adapter, query.limit, query.offset)
        return models.ChatPage(items=items, next_offset=_next(query, has_more))

    async def transcript(self, query: models.TranscriptQuery) -> models.Transcript:
        """What was said in a chat, from its latest messages back."""
        place = (query.adapter, query.chat, query.limit, query.offset)
        items, has_more = await chats.transcript_page(self._context.store, *place)
        return models.Transcript(items=items, next_offset=_next(query, has_more))

    async def forget(self, chat: models.Chat) -> models.Erased:
        """Erase a chat's sessions, history, messages and files."""
        return models.Erased(messages=await self._operator.forget(chat.adapter, chat.chat))

    async def set_aside(self, _: models.Input) -> models.SetAside:
        """Session records that could not be read, kept for inspection."""
        records = await self._context.store.set_aside_records()
        return models.SetAside(
            records={name: b64encode(data).decode() for name, data in records.items()}
        )

    async def activity(self, _: models.Input) -> models.Activity:
        """Throughput and agent latency on this replica, over the last ten minutes."""
        slices = {each.start: each for each in self._context.metrics.recent}
        latest = int(time.time()) // SLICE * SLICE
        samples = []
        for at in range(latest - (SLICES - 1) * SLICE, latest + 1, SLICE):
            found = slices.get(at)
            samples.append(
                models.Sample(
                    at=at,
                    turns=found.turns if found else 0,
                    mean_seconds=found.seconds / found.turns if found else None,
                    max_seconds=found.slowest if found else None,
                )
            )
        return models.Activity(interval=SLICE, samples=samples)


def _next(query: models.Paged, has_more: bool) -> int | None:
    return query.offset + query.limit if has_more else None


def _cursor(text: str) -> tuple[Place, float]:
    try:
        (at, key), until = models.CURSOR.validate_json(text)
    except ValidationError:
        raise BadInput('after: give the "next" of an earlier answer') from None
    return Place(at, key), until


def _key(body: models.NewMessage) -> str:
    if body.idempotency_key is None:
        raise BadInput('give an "idempotency_key", or an Idempotency-Key header')
    return body.idempotency_key


def _stored(result: tuple[str, bool]) -> models.Stored:
    key, is_new = result
    return models.Stored(status="accepted" if is_new else "duplicate", key=key)


@dataclass(frozen=True)
class Operation:
    method: str
    path: str
    handler: Callable[[Admin, Any], Awaitable[BaseModel]]
    takes: type[BaseModel]
    """The body of a POST, and otherwise the query."""
    gives: type[BaseModel]
    or_gives: type[BaseModel] | None = None


OPERATIONS = (
    Operation("POST", "/v1/messages", Admin.send, models.NewMessage, models.Stored),
    Operation("POST", "/v1/turns", Admin.start_turn, models.NewTurn, models.Stored),
    Operation("POST", "/v1/retries", Admin.retry, models.Retry, models.Stored, models.RetriedBatch),
    Operation("POST", "/v1/stops", Admin.stop, models.Stop, models.Stopped),
    Operation("GET", "/v1/messages", Admin.messages, models.MessageQuery, models.MessagePage),
    Operation("GET", "/v1/unanswered", Admin.causes, models.Input, Causes),
    Operation("GET", "/v1/chats", Admin.chats, models.ChatQuery, models.ChatPage),
    Operation(
        "GET", "/v1/transcripts", Admin.transcript, models.TranscriptQuery, models.Transcript
    ),
    Operation("DELETE", "/v1/chats", Admin.forget, models.Chat, models.Erased),
    Operation("GET", "/v1/set-aside", Admin.set_aside, models.Input, models.SetAside),
    Operation("GET", "/v1/activity", Admin.activity, models.Input, models.Activity),
)


def require_operator(engine: Engine, request: web.BaseRequest) -> None:
    if not engine.is_operator(request):
        raise BadInput("send the admin token as: Authorization: Bearer <token>", 401)


async def serve(engine: Engine, operation: Operation, request: web.Request) -> web.Response:
    require_operator(engine, request)
    if operation.method == "POST":
        body = await read_body(request, engine.limits.body)
        read = partial(_read, operation.takes, request.headers.get("Idempotency-Key"))
        given = await asyncio.to_thread(read, body, engine.limits.json_depth)
    else:
        given = _validated(operation.takes, json.dumps(dict(request.query)))
    result = await operation.handler(Admin(engine), given)
    is_new = isinstance(result, models.Stored) and result.status == "accepted"
    headers = {"Cache-Control": "no-store"}
    return json_response(result.model_dump(mode="json"), 202 if is_new else 200, headers)


def _read(model: type[BaseModel], key: str | None, body: bytes, max_depth: int) -> BaseModel:
    given = parse_request(body, max_depth)
    if key and isinstance(given, dict) and "idempotency_key" in model.model_fields:
        given["idempotency_key"] = key
    given = json.dumps(given)  # In its place, since each is as large as the body.
    return _validated(model, given)


def _validated(model: type[BaseModel], given: str) -> BaseModel:
    try:
        # By way of JSON, whose parser refuses halves of surrogate pairs.
        return model.model_validate_json(given)
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"])) or "the body"
        raise BadInput(f"{place}: {first['msg']}") from None
