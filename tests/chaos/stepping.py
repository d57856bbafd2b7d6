"""A python agent whose steps tell the checker when they start, and what their calls return."""

import asyncio
import random
import secrets
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path

import aiohttp

from turnkeeper import MaybeDone, durable, idempotency_key

_WITNESS = Path(__file__).with_name("witness").read_text()
_LONGEST_WORK = 0.15
_HOST = secrets.token_hex(4) if sys.argv[1:2] == ["host"] else None
"""Tells one host from the next."""


@cache
def _http():
    return aiohttp.ClientSession()


async def _tell(event, request, **fields):
    word = {"event": event, "text": request.text, "attempt": request.attempt, **fields}
    async with _http().post(_WITNESS, json=word | {"host": _HOST}):
        pass


async def _work(request, step, *, once):
    await _tell("step_started", request, step=step, once=once, key=idempotency_key())
    await asyncio.sleep(random.uniform(0, _LONGEST_WORK))
    return secrets.token_hex(4)


@durable
async def look_up(request, step: str) -> str:
    return await _work(request, step, once=False)


@durable(once=True)
async def refund(request, step: str) -> str:
    return await _work(request, step, once=True)


async def _call(function, request, step):
    with suppress(MaybeDone):
        result = await function(request, step)
        return await _tell("step_returned", request, step=step, result=result)
    return await _tell("step_in_doubt", request, step=step)


async def answer(request):
    await _tell("prompted", request, turn_id=request.turn_id, mode=request.mode)
    await asyncio.gather(_call(look_up, request, "order"), _call(look_up, request, "customer"))
    await _call(refund, request, "refund")
    await asyncio.sleep(random.uniform(0, 2 * _LONGEST_WORK))
    return f"{request.text} #{_HOST or secrets.token_hex(4)}"
