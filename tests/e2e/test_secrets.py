"""Neither secrets nor chat text reach logs or health, and secrets reach no chat or record."""

import json

from tests.e2e.harness import ADMIN_TOKEN, SECRET
from tests.fakes.redis.server import RedisServer, free_port

LEAKY = """
import os

async def answer(request):
    raise RuntimeError(f"{request.text} failed with {os.environ['KEY']}")
"""


async def test_nothing_secret_or_private_gets_out(run, agent, replies, telegram, tmp_path):
    key, password, private = "sk-agent-key", "redis-p@ssword", "my private words"
    (tmp_path / "gateway").mkdir()
    (tmp_path / "gateway/leaky.py").write_text(LEAKY)
    agent.behaviour = lambda call: call.status(400, f"{call.headers} {private}".encode())
    telegram.drop("sendMessage", times=1)
    dead_end = f"http://user:url-password@127.0.0.1:{free_port()}/?token=query-token"

    with RedisServer(tmp_path / "redis", "--requirepass", password) as redis:
        gateway = await run(
            env={"KEY": key},
            store=f"redis://:redis-p%40ssword@127.0.0.1:{redis.port}",
            log={"level": "debug"},
            agents={
                "default": {"api_key": "${KEY}"},
                "leaky": {"type": "python", "target": "leaky:answer"},
            },
            adapters={"api": {"agent": "leaky", "reply_url": dead_end}},
        )
        question = telegram.user_says(7, private)
        await gateway.ask("m1", private)
        await telegram.until(lambda: telegram.sent)
        telegram.revoke_token()
        health = await gateway.health(lambda report: len(report["causes"]) == 2)
        metrics = (await gateway.request("GET", "/metrics")).data
        stored = repr([await gateway.timeline(each) for each in ("m1", question.id)])
        redis.kill()
        down = await gateway.health(lambda report: report["status"] == "down")
        await gateway.terminate()

    watched = gateway.output + json.dumps([health, down]) + metrics
    secrets = [key, password, "p%40ssword", "url-password", "query-token", SECRET, ADMIN_TOKEN]
    for secret in [*secrets, telegram.token.partition(":")[2]]:
        assert secret not in watched + stored + str(telegram.texts(7))
    assert private not in watched
    assert "failed with [redacted]" in stored
    assert len(gateway.logs) == len(gateway.output.splitlines()), "every line is JSON"
