"""What the gateway is compared with: `relay.py bare|arq|saq PORT AGENT_URL REPLY_URL [REDIS_URL]`.

It acknowledges a message, calls the agent and posts the reply. With a queue, it acknowledges once
the job is stored, dedupes by job id, and runs the worker in the same process, as the gateway does.
No variant logs a turn, signs a reply or keeps a chat in order. It imports nothing of the project,
since the queues run in a virtual environment of their own.
"""

import asyncio
import sys

import aiohttp
import uvloop
from aiohttp import web

CHATS = 100


async def bare(turn, _):
    running = set()

    async def enqueue(message):
        running.add(task := asyncio.create_task(turn(None, message)))
        task.add_done_callback(running.discard)

    return enqueue, asyncio.Event().wait


async def on_arq(turn, url):
    from arq import Worker, create_pool, func
    from arq.connections import RedisSettings

    pool = await create_pool(RedisSettings.from_dsn(url))
    # By default it would run 10 jobs at a time, and look for more every 500 ms.
    worker = Worker(
        [func(turn, name="turn")],
        redis_pool=pool,
        max_jobs=10 * CHATS,
        poll_delay=0.01,
        handle_signals=False,
        log_results=False,
    )

    async def enqueue(message):
        await pool.enqueue_job("turn", message, _job_id=message["id"])

    return enqueue, worker.async_run


async def on_saq(turn, url):
    from saq import Queue, Worker

    queue = Queue.from_url(url, max_concurrent_ops=CHATS)
    await queue.connect()

    async def enqueue(message):
        await queue.enqueue("turn", key=message["id"], message=message)

    return enqueue, Worker(queue, [("turn", turn)], concurrency=CHATS).start


async def main(kind, port, agent_url, reply_url, redis_url=None):
    http = aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0), cookie_jar=aiohttp.DummyCookieJar()
    )

    async def turn(_, message):
        call = {"turn_id": message["id"], "session_id": message["chat"], "text": message["text"]}
        async with http.post(agent_url, json=call) as response:
            text = (await response.json())["text"]
        reply = {"chat": message["chat"], "reply_to": message["id"], "kind": "answer", "text": text}
        async with http.post(reply_url, json=reply) as response:
            response.raise_for_status()

    enqueue, work = await {"bare": bare, "arq": on_arq, "saq": on_saq}[kind](turn, redis_url)

    async def receive(request):
        await enqueue(await request.json())
        return web.json_response({"status": "accepted"}, status=202)

    async def ready(_):
        return web.Response()

    app = web.Application()
    app.add_routes([web.post("/adapters/api", receive), web.get("/readyz", ready)])
    runner = web.AppRunner(app, access_log=None)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", int(port), backlog=2048).start()
    await work()


if __name__ == "__main__":
    uvloop.run(main(*sys.argv[1:]))
