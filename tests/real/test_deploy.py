"""The files of `deploy/`, each read by its own tool. Nothing here needs an engine or a cluster."""

import json
import re
import shlex
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
import yaml
from yarl import URL

from tests.e2e.harness import ADMIN_TOKEN, SECRET, TURNKEEPER, GatewayProcess, merged
from tests.e2e.host.hosts import TOKEN, HostProcess
from tests.fakes.redis.server import RedisServer, installed
from tests.real.programs.conda import conda_bin
from turnkeeper import Config

pytestmark = pytest.mark.timeout(900)  # A test may have to install its tool.

ROOT = Path(__file__).parents[2]
DEPLOY = ROOT / "deploy"
DOCKERFILE = (DEPLOY / "Dockerfile").read_text()
UNIT = (DEPLOY / "systemd" / "turnkeeper.service").read_text()
HOST_UNIT = (DEPLOY / "systemd" / "turnkeeper-host@.service").read_text()
VARIABLES = {
    "HOST_TOKEN": TOKEN,
    "TURNKEEPER_ADMIN_TOKEN": ADMIN_TOKEN,
    "WEBHOOK_SECRET": SECRET,
    "REDIS_URL": "redis://127.0.0.1:6379/0",
}
AFTER_DRAIN = 10
"""The seconds that a supervisor must allow on top of `recovery.drain`."""


@pytest.fixture(autouse=True)
def variables(monkeypatch):
    for name, value in VARIABLES.items():
        monkeypatch.setenv(name, value)


def config_of(target):
    return Config.load(DEPLOY / target / "turnkeeper.toml")


def output(*command, **env):
    done = subprocess.run(command, capture_output=True, text=True, env=env)
    assert (done.returncode, done.stderr) == (0, ""), done.stdout
    return done.stdout


def in_image(instruction):
    return re.findall(rf"^{instruction} (.+)$", DOCKERFILE, re.MULTILINE)


def in_unit(key, unit=UNIT):
    [value] = re.findall(rf"^{key}=(.*)$", unit, re.MULTILINE)
    return value


def config_path_in_image():
    return re.search(r"TURNKEEPER_CONFIG=(\S+)", DOCKERFILE)[1]


def local(file, store=None, host=None):
    """A config as it is written, but on loopback and in the test's own folder."""
    here = {"store": store, "state_dir": None, "server": {"host": "127.0.0.1"}}
    agent = {"agents": {"default": {"delay": 0, "host": host}}}
    return merged(tomllib.loads(file.read_text()), here | agent)


def local_gateway(file, folder, store=None):
    """Its agent has no host."""
    settings = merged(local(file, store), {"agents": {"default": {"host_token": None}}})
    return GatewayProcess(folder, settings, VARIABLES)


class HostWithArguments(HostProcess):
    def __init__(self, file, folder, arguments):
        super().__init__(folder, local(file), {"HOST_TOKEN": TOKEN})
        here = f"127.0.0.1:{self.port}"
        self._arguments = [
            it.replace(f"0.0.0.0:{host_url(file.parent.name).port}", here) for it in arguments
        ]

    def command(self):
        return [super().command()[0], *self._arguments]


def host_url(target):
    return URL(config_of(target).agents["default"].hosting.host)


@pytest.fixture(scope="module")
def compose(tmp_path_factory):
    home = tmp_path_factory.mktemp("compose")
    folder = shutil.copytree(DEPLOY / "compose", home / "deploy" / "compose")
    (folder / ".env").write_text(f"WEBHOOK_SECRET={SECRET}\n")
    command = [conda_bin("docker-compose", "5.5.1") / "docker-compose", "-f"]
    no_engine = {"HOME": str(home), "DOCKER_HOST": f"unix://{home}/none"}
    found = output(*command, folder / "compose.yaml", "config", "--format", "json", **no_engine)
    return json.loads(found)["services"]


@pytest.fixture(scope="module")
def manifests(tmp_path_factory):
    kubectl = conda_bin("kubernetes-client", "1.34.3") / "kubectl"
    no_cluster = {"HOME": str(tmp_path_factory.mktemp("kubectl"))}
    found = output(kubectl, "kustomize", DEPLOY / "kubernetes", **no_cluster)
    return list(yaml.safe_load_all(found))


def by_kind(documents, *, of_host):
    is_hosts = [it["metadata"]["name"] == "turnkeeper-host" for it in documents]
    return {it["kind"]: it for it, its in zip(documents, is_hosts, strict=True) if its == of_host}


@pytest.fixture
def kubernetes(manifests):
    return by_kind(manifests, of_host=False)


@pytest.fixture
def kubernetes_host(manifests):
    return by_kind(manifests, of_host=True)


@pytest.mark.parametrize("file", sorted(DEPLOY.rglob("*.toml")), ids=lambda file: file.parent.name)
async def test_every_config_loads_and_answers(file, tmp_path):
    assert Config.load(file).state_dir == Path(*in_image("VOLUME"))
    async with (
        HostProcess(tmp_path, local(file), {"HOST_TOKEN": TOKEN}) as host,
        GatewayProcess(tmp_path, local(file, host=host.url), VARIABLES) as gateway,
    ):
        assert await gateway.ask("m1", "hi") == ("answered", ["You said: hi"])


def test_the_build_context_holds_what_the_image_copies_and_no_more():
    copies = [line.split()[:-1] for line in in_image("COPY") if not line.startswith("--from")]
    sources = {source for copy in copies for source in copy}
    patterns = (ROOT / ".dockerignore").read_text().splitlines()

    assert "*" in patterns
    assert {pattern[1:] for pattern in patterns if pattern.startswith("!")} == sources
    assert [source for source in sources if not (ROOT / source).exists()] == []


async def test_the_images_health_check_follows_readiness(tmp_path):
    [check] = in_image("HEALTHCHECK")
    _, flag, script = json.loads(check.partition(" CMD ")[2])
    with RedisServer(tmp_path / "redis") as redis:
        config = DEPLOY / "compose" / "turnkeeper.toml"
        async with local_gateway(config, tmp_path, redis.url) as gateway:

            def exit_code():
                aimed = script.replace(*in_image("EXPOSE"), str(gateway.port))
                return subprocess.run([sys.executable, flag, aimed]).returncode

            assert exit_code() == 0
            redis.kill()
            await gateway.until_status("/readyz", 503)
            assert exit_code() == 1


def test_compose_fits_the_image_and_the_config(compose):
    gateway, config = compose["gateway"], config_of("compose")
    mounts = {volume["target"]: volume["type"] for volume in gateway["volumes"]}

    assert mounts == {in_image("VOLUME")[0]: "volume", config_path_in_image(): "bind"}
    assert gateway["hostname"]
    assert gateway["environment"] == {"WEBHOOK_SECRET": SECRET}
    assert [port["target"] for port in gateway["ports"]] == [config.server.port]
    assert int(gateway["stop_grace_period"][:-1]) >= config.recovery.drain + AFTER_DRAIN
    assert "ports" not in compose["redis"]


async def test_composes_redis_is_found_durable(compose, tmp_path):
    command = compose["redis"]["command"]
    with RedisServer(tmp_path / "redis", "--appendonly", "no", *command[1:]) as redis:
        config = DEPLOY / "compose" / "turnkeeper.toml"
        async with local_gateway(config, tmp_path, redis.url) as gateway:
            report = await gateway.health(lambda it: it["store"]["durability"] != "unknown")

    assert (report["store"]["durability"], report["store"]["findings"]) == ("durable", [])


@pytest.mark.parametrize(
    ("name", "text"),
    [("turnkeeper", UNIT), ("turnkeeper-host@default", HOST_UNIT)],
    ids=["gateway", "host"],
)
def test_systemd_accepts_the_unit_and_rates_it_as_confined(tmp_path, name, text):
    unit = tmp_path / f"{name}.service"
    unit.write_text(text.replace(shlex.split(in_unit("ExecStart"))[0], TURNKEEPER))
    analyze = installed("systemd-analyze")

    assert output(analyze, "verify", unit) == ""
    output(analyze, "security", "--offline=true", "--threshold=20", unit)


def test_the_unit_fits_the_config():
    assert config_of("systemd").state_dir == Path("/var/lib", in_unit("StateDirectory"))
    assert (in_unit("Type"), in_unit("KillMode")) == ("notify", "mixed")
    assert int(in_unit("TimeoutStopSec")) >= config_of("systemd").recovery.drain + AFTER_DRAIN


def test_kubernetes_fits_the_image_and_the_config(kubernetes):
    deployment, config = kubernetes["Deployment"]["spec"], config_of("kubernetes")
    labels, pod = deployment["template"]["metadata"]["labels"], deployment["template"]["spec"]
    [container] = pod["containers"]
    volumes = {volume["name"]: volume for volume in pod["volumes"]}
    mounts = {mount["mountPath"]: volumes[mount["name"]] for mount in container["volumeMounts"]}
    config_map, config_path = kubernetes["ConfigMap"], Path(config_path_in_image())
    pause = int(container["lifecycle"]["preStop"]["exec"]["command"][1])

    assert mounts[str(config_path.parent)]["configMap"]["name"] == config_map["metadata"]["name"]
    assert list(config_map["data"]) == [config_path.name]
    assert "emptyDir" in mounts[in_image("VOLUME")[0]]
    assert [str(pod["securityContext"]["runAsUser"])] == in_image("USER")
    assert container["ports"] == [{"name": "http", "containerPort": config.server.port}]
    assert pod["terminationGracePeriodSeconds"] >= pause + config.recovery.drain + AFTER_DRAIN
    assert kubernetes["Service"]["spec"]["selector"] == labels
    budget = kubernetes["PodDisruptionBudget"]["spec"]
    assert budget["selector"]["matchLabels"] == labels
    assert budget["maxUnavailable"] < deployment["replicas"]


async def test_an_outage_of_redis_fails_only_the_readiness_probe(kubernetes, tmp_path):
    [container] = kubernetes["Deployment"]["spec"]["template"]["spec"]["containers"]
    kinds = ("startupProbe", "livenessProbe", "readinessProbe")
    paths = [container[kind]["httpGet"]["path"] for kind in kinds]
    with RedisServer(tmp_path / "redis") as redis:
        config = DEPLOY / "kubernetes" / "turnkeeper.toml"
        async with local_gateway(config, tmp_path, redis.url) as gateway:
            assert [await gateway.status_of(path) for path in paths] == [200, 200, 200]
            redis.kill()
            await gateway.until_status("/readyz", 503)
            assert [await gateway.status_of(path) for path in paths] == [200, 200, 503]


def test_the_hosts_unit_is_the_gateways_but_for_its_command_and_outlives_it():
    def settings(unit):
        return set(re.findall(r"^\w+=.*", unit, re.MULTILINE))

    differing = {line.partition("=")[0] for line in settings(UNIT) ^ settings(HOST_UNIT)}
    assert differing == {"Description", "After", "ExecStart", "ExecReload"}
    assert in_unit("ExecStart", HOST_UNIT) == in_unit("ExecStart").replace(" run ", " host %i ")
    assert "turnkeeper" not in in_unit("After", HOST_UNIT)


async def test_composes_host_runs_beside_the_gateway_without_its_secrets(compose, tmp_path):
    service, config = compose[host_url("compose").host], config_of("compose")
    assert service["volumes"] == compose["gateway"]["volumes"]
    assert [service.get(key) for key in ("environment", "ports", "depends_on")] == [None] * 3
    assert int(service["stop_grace_period"][:-1]) >= config.recovery.drain + AFTER_DRAIN
    file = DEPLOY / "compose" / "turnkeeper.toml"
    async with HostWithArguments(file, tmp_path, service["command"]) as host:
        *_, flag, script = service["healthcheck"]["test"]
        output(sys.executable, flag, script.replace(str(host_url("compose").port), str(host.port)))


async def test_kubernetes_runs_one_host_that_a_change_of_config_leaves_alone(
    kubernetes, kubernetes_host, tmp_path
):
    deployment, service = kubernetes_host["Deployment"]["spec"], kubernetes_host["Service"]
    pod, url = deployment["template"]["spec"], host_url("kubernetes")
    [container] = pod["containers"]
    [gateway] = kubernetes["Deployment"]["spec"]["template"]["spec"]["containers"]

    assert (deployment["replicas"], deployment["strategy"]) == (1, {"type": "Recreate"})
    assert (service["metadata"]["name"], service["spec"]["ports"][0]["port"]) == (
        url.host,
        url.port,
    )
    assert service["spec"]["selector"] == deployment["template"]["metadata"]["labels"]
    assert container["ports"] == [{"name": "http", "containerPort": url.port}]
    assert (container["image"], container["envFrom"]) == (gateway["image"], gateway["envFrom"][1:])
    assert pod["volumes"][0]["configMap"] == {"name": "turnkeeper-host"}
    assert kubernetes_host["ConfigMap"]["data"] == kubernetes["ConfigMap"]["data"]
    drain = config_of("kubernetes").recovery.drain
    assert pod["terminationGracePeriodSeconds"] >= drain + AFTER_DRAIN
    file = DEPLOY / "kubernetes" / "turnkeeper.toml"
    async with HostWithArguments(file, tmp_path, container["args"]) as host:
        for probe in ("startupProbe", "livenessProbe"):
            assert await host.status_of(container[probe]["httpGet"]["path"]) == 200
