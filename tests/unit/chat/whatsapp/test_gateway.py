"""What is particular to WhatsApp, through a real gateway."""

import re
import tomllib
from pathlib import Path

import pytest

from tests.e2e.harness import EmbeddedGateway
from turnkeeper import Config, ConfigError, File, Outcome
from turnkeeper.core.record.timeline import current_outcome
from turnkeeper_adapters.chat.whatsapp import adapter as adapter_module

PAGE = Path(__file__).parents[4] / "docs" / "platforms" / "whatsapp.md"
PHOTO = File("", "image/png", b"\x89PNG")


@pytest.fixture
def requests():
    return []


@pytest.fixture
async def gateway(fake, requests, tmp_path):
    async def agent(request):
        requests.append(request)
        return "the answer"

    settings = {
        "notices": {"repeat": "REPEAT"},
        "agents": {"default": {"type": "python", "target": agent}},
        "adapters": {"whatsapp": {**fake.table, "allow": ["*"]}},
    }
    gateway = EmbeddedGateway(tmp_path, settings)
    fake.webhooks.url = f"{gateway.url}/adapters/whatsapp"
    yield gateway
    await gateway.close()


def texts(fake):
    return [sent.params["text"]["body"] for sent in fake.sent]


async def undeliverable(gateway, message_id):
    def is_lost(entries):
        return (last := current_outcome(entries)) and last.outcome is Outcome.UNDELIVERABLE

    return current_outcome(await gateway.timeline(message_id, is_lost)).reason


@pytest.mark.parametrize("fails_late", [False, True])
async def test_a_closed_window_is_the_recorded_outcome(gateway, fake, ann, fails_late):
    message = fake.write_text(ann, "hello")
    ann.window_open, fake.fails_late = False, fails_late
    await gateway.start()
    assert "24-hour window" in await undeliverable(gateway, message)
    await gateway.idle()
    assert len(fake.calls_to("send")) == 1


async def test_a_failure_long_after_the_answer_changes_its_outcome(gateway, fake, ann):
    await gateway.start()
    message = fake.write_text(ann, "hello")
    assert await gateway.outcome(message) is Outcome.ANSWERED
    await gateway.restart()
    fake.report(fake.sent[0], "failed", 131026)
    assert "cannot be reached" in await undeliverable(gateway, message)


async def test_an_unpaid_bill_that_is_reported_late_shows_in_health(gateway, fake, ann):
    await gateway.start()
    assert await gateway.outcome(fake.write_text(ann, "hello")) is Outcome.ANSWERED
    fake.report(fake.sent[0], "failed", 131042)
    [problem] = (await gateway.health(lambda report: report["problems"]))["problems"]
    assert "payment" in problem["cause"]
    assert "turnkeeper retry" in problem["fix"]


async def test_a_failure_that_overtakes_the_response_is_kept(gateway, fake, ann):
    response = fake.hold("send", after=True)
    message = fake.write_text(ann, "hello")
    ann.window_open = False
    await gateway.start()
    await response.reached()
    await fake.until(lambda: not fake.webhooks.pending)
    response.release()
    await gateway.idle()
    assert await gateway.outcome(message) is Outcome.UNDELIVERABLE


@pytest.mark.parametrize(
    ("statuses", "wait", "shown"),
    [(True, 60, ["the answer"]), (False, 0, ["the answer", "REPEAT\nthe answer"])],
)
async def test_an_unknown_send_is_settled_by_its_status_or_else_labelled(
    gateway, fake, ann, statuses, wait, shown
):
    gateway.configure(adapters={"whatsapp": {"status_wait": wait}})
    fake.sends_statuses = statuses
    fake.drop("send", after=True)
    await gateway.start()
    assert await gateway.outcome(fake.write_text(ann, "hello")) is Outcome.ANSWERED
    assert texts(fake) == shown


async def test_someone_allowed_by_number_keeps_their_session_after_hiding_it(
    gateway, fake, ann, requests
):
    written = f"+1 ({ann.phone[1:4]}) {ann.phone[4:7]}-{ann.phone[7:]}"
    gateway.configure(adapters={"whatsapp": {"allow": [written]}})
    await gateway.start()
    assert await gateway.outcome(fake.write_text(ann, "hello")) is Outcome.ANSWERED
    await gateway.restart()
    ann.username = "ann"
    assert await gateway.outcome(fake.write_text(ann, "again")) is Outcome.ANSWERED
    assert requests[0].session_id == requests[1].session_id


async def test_a_strangers_words_and_number_are_not_kept(gateway, fake, ann):
    gateway.configure(adapters={"whatsapp": {"allow": []}})
    await gateway.start()
    message = fake.write_file(ann, PHOTO, "hello")
    assert await gateway.outcome(message) is Outcome.REFUSED
    fake.write_edit(ann, message, "hello again")
    await fake.until(lambda: not fake.webhooks.pending)
    async with gateway.store() as store:
        assert not await store.all_state("adapter:whatsapp")


async def test_a_forgotten_chat_keeps_no_text_even_if_meta_delivers_it_again(gateway, fake, ann):
    async def kept():
        await fake.until(lambda: not fake.webhooks.pending)
        async with gateway.store() as store:
            state = await store.all_state("adapter:whatsapp")
        files = {"a file" for key in state if key.startswith("file:")}
        return {"hello", "the answer", ann.phone} & set(state.values()) | files

    gateway.configure(adapters={"whatsapp": {"allow": [ann.phone]}})
    await gateway.start()
    message = fake.write_file(ann, PHOTO, "hello")
    assert await gateway.outcome(message) is Outcome.ANSWERED
    assert await kept() == {"hello", "the answer", ann.phone, "a file"}
    chat = {"adapter": "whatsapp", "chat": ann.user_id}
    assert (await gateway.admin("DELETE", "/chats", params=chat)).status == 200
    assert await kept() == set()
    fake.webhooks.push(fake.written[message])
    assert "hello" not in await kept()


async def test_what_the_cloud_api_does_not_pass_on_earns_a_notice(gateway, fake, ann, requests):
    await gateway.start()
    fake.write(ann, "unsupported", {"type": "poll_creation"})
    await fake.until(lambda: fake.sent)
    assert "nothing that I can read" in texts(fake)[0]
    assert not requests


async def test_health_names_a_revoked_token_before_anyone_writes(gateway, fake, monkeypatch):
    monkeypatch.setattr(adapter_module, "_PROBE_INTERVAL", 0.05)
    outage = fake.fail("number", 2, 503, times=None)
    await gateway.start()
    await gateway.health(lambda report: report["status"] == "ok")
    outage.release()
    fake.revoked = True
    report = await gateway.health(lambda report: report["status"] == "degraded")
    assert "token has expired or was revoked" in report["adapters"]["whatsapp"]["cause"]


def load(folder, table):
    return Config.from_dict({"agents": {"echo": {}}, "adapters": table}, folder=folder)


async def test_the_manuals_example_loads(fake, tmp_path):
    [example] = re.findall(r"```toml\n(.*?)```", PAGE.read_text(), re.DOTALL)
    table = tomllib.loads(re.sub(r"\$\{\w+\}", "a secret", example))["adapters"]
    table["whatsapp"]["base_url"] = fake.url
    allow = load(tmp_path, table).adapters["whatsapp"].settings.allow
    assert allow == {"15555550123", "US.13491208655302741918"}


@pytest.mark.parametrize(
    ("key", "value", "fix"),
    [("phone_number_id", "+1 555 555 0100", "Phone number ID"), ("api_version", "new", "v26.0")],
)
async def test_a_bad_setting_is_told_its_fix(fake, tmp_path, key, value, fix):
    with pytest.raises(ConfigError, match=f"{key}.*{fix}"):
        load(tmp_path, {"whatsapp": {**fake.table, key: value}})
