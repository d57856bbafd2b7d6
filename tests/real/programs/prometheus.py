"""A real Prometheus on loopback, with one target and no Alertmanager."""

import asyncio
import json
from contextlib import asynccontextmanager

import aiohttp

from tests.e2e.harness import eventually
from tests.fakes.redis.server import free_port
from tests.real.programs.debian import debian_program


def program(name):
    """conda-forge's package has no promtool, and since Debian 13 that is a package of its own."""
    return debian_program(name, "prometheus", "promtool")


class Prometheus:
    def __init__(self, http):
        self._http = http

    async def api(self, path, **params):
        async with self._http.get(f"/api/v1/{path}", params=params) as answer:
            assert answer.status == 200, (params, await answer.text())
            return (await answer.json())["data"]

    async def query(self, expression):
        return (await self.api("query", query=expression))["result"]

    async def until(self, expression):
        return await eventually(lambda: self.query(expression), expression)

    async def rules(self):
        return [rule for group in (await self.api("rules"))["groups"] for rule in group["rules"]]


@asynccontextmanager
async def scraping(port, rules, folder):
    config = {
        "global": {"scrape_interval": "250ms", "evaluation_interval": "250ms"},
        "rule_files": [str(rules)],
        "scrape_configs": [
            {"job_name": "turnkeeper", "static_configs": [{"targets": [f"127.0.0.1:{port}"]}]}
        ],
    }
    folder.mkdir()
    (folder / "prometheus.yaml").write_text(json.dumps(config))
    address = f"127.0.0.1:{free_port()}"
    process = await asyncio.create_subprocess_exec(
        program("prometheus"),
        "--config.file=prometheus.yaml",
        "--storage.tsdb.path=data",
        f"--web.listen-address={address}",
        f"--web.external-url=http://{address}",
        cwd=folder,
        env={},
    )
    try:
        async with aiohttp.ClientSession(f"http://{address}") as http:

            async def is_ready():
                assert process.returncode is None, "Prometheus exited"
                try:
                    async with http.get("/-/ready") as answer:
                        return answer.ok
                except aiohttp.ClientError:
                    return False

            await eventually(is_ready, "Prometheus to start")
            yield Prometheus(http)
    finally:
        if process.returncode is None:
            process.kill()
        await process.wait()
