"""Who is believed to be Teams."""

import base64
from time import monotonic, time

import jwt
import pytest

from tests.fakes.teams import APP_ID
from tests.fakes.teams.identity import ISSUER
from turnkeeper import StoreUnavailable, TryLater, Unreadable
from turnkeeper_adapters.kit import webhooks

OTHER = "11111111-2222-3333-4444-555555555555"


@pytest.fixture
def later(monkeypatch):
    return lambda seconds: monkeypatch.setattr(webhooks, "monotonic", lambda: monotonic() + seconds)


async def status_with(fake, chat, **claims):
    token = fake.identity.signed(fake.service_url, **claims)
    return await fake.deliver(fake.message(chat, "hello"), token)


async def test_a_token_that_fails_any_check_stores_nothing(fake, host, ann):
    fake.identity.published["second"] = ["webchat"]
    now = time()
    for claims in (
        {"iss": "https://sts.windows.net/x/"},
        {"iss": None},
        {"aud": None},
        {"exp": now - 400, "aud": OTHER},
        {"exp": None},
        {"serviceurl": None},
        {"serviceurl": fake.drive.url},
        {"key": "second"},
        {"key": "second", "kid": "first"},
        {"kid": "unknown"},
    ):
        assert await status_with(fake, ann, **claims) == 403, claims
    assert (host.items, host.fixes, host.state) == ([], [], {})


@pytest.mark.parametrize(("claim", "sign"), [("exp", -1), ("nbf", 1)])
async def test_clocks_may_differ_by_five_minutes_or_health_is_told(fake, host, ann, claim, sign):
    assert await status_with(fake, ann, **{claim: time() + sign * 200}) == 200
    assert await status_with(fake, ann, **{claim: time() + sign * 400}) == 403
    assert "clock" in host.fixes[0]


async def test_only_rs256_counts_and_junk_is_refused(fake, host, ann):
    claims = {"iss": ISSUER, "aud": APP_ID, "exp": time() + 60, "serviceurl": fake.service_url}
    deep = base64.urlsafe_b64encode(b"[" * 5000).decode().rstrip("=")
    for token in (
        jwt.encode(claims, None, "none", {"kid": "first"}),
        jwt.encode(claims, "x" * 32, "HS256", {"kid": "first"}),
        f"{deep}.e30.AA",
        "ü.ü.ü",
        "a",
    ):
        assert await fake.deliver(fake.message(ann, "hello"), token) == 403
    assert (host.items, host.fixes) == ([], [])


async def test_a_stranger_is_refused_before_any_body(fake, host, server):
    async def endless():
        yield b"{"
        await host.until(lambda: False)

    for headers, status in (({}, 401), ({"Authorization": "Bearer a.b.c"}, 403)):
        async with host.http.post(server.url, data=endless(), headers=headers) as response:
            assert response.status == status


@pytest.mark.parametrize("change", [{"channelId": "webchat"}, {"serviceUrl": "http://127.0.0.1:1"}])
async def test_the_body_must_agree_with_the_token(fake, host, ann, change):
    assert await fake.deliver(fake.message(ann, "hello") | change) == 403
    assert (host.items, host.fixes, host.state) == ([], [], {})


async def test_nothing_is_acknowledged_before_it_is_stored(fake, host, ann):
    assert await status_with(fake, ann) == 200
    host.failure = StoreUnavailable("it is down")
    assert await status_with(fake, ann) == 503


async def test_a_new_key_is_fetched_but_not_for_every_unknown_one(fake, ann, later):
    assert await status_with(fake, ann) == 200
    later(61)
    fake.identity.published["second"] = ["msteams"]
    assert await status_with(fake, ann, key="second") == 200
    for number in range(5):
        assert await status_with(fake, ann, kid=f"made-up-{number}") == 403
    assert len(fake.calls_to("keys")) == 2


async def test_a_withdrawn_key_is_dropped_within_the_hour(fake, ann, later):
    assert await status_with(fake, ann) == 200
    fake.identity.published = {"second": ["msteams"]}
    later(3601)
    assert await status_with(fake, ann) == 403


async def test_old_keys_serve_while_microsoft_is_away(fake, host, ann, later):
    assert await status_with(fake, ann) == 200
    fake.answer("openid", b"", 503, times=None)
    later(3601)
    assert await status_with(fake, ann) == 200
    assert await status_with(fake, ann, key="second") == 503
    assert len(fake.calls_to("openid")) == 2


async def test_without_keys_a_delivery_gets_503_and_health_is_told(fake, host, ann, later):
    fault = fake.answer("keys", b"<html>", times=None)
    assert await status_with(fake, ann) == 503
    assert not host.items
    assert "openid_url" in host.fixes[0]
    fault.release()
    later(2)
    assert await status_with(fake, ann) == 200


async def test_another_apps_delivery_alarms_only_until_ours_has_come(fake, host, ann):
    assert await status_with(fake, ann, aud=OTHER, key="second", kid="first") == 403
    assert not host.fixes
    assert await status_with(fake, ann, aud=OTHER) == 403
    assert await status_with(fake, ann) == 200
    assert await status_with(fake, ann, aud=OTHER) == 403
    [fix] = host.fixes
    assert "app_id" in fix


async def test_other_tenants_are_heard_only_if_named(fake, host, server, build):
    abroad = fake.open(tenant=OTHER)
    assert await status_with(fake, abroad) == 200
    [refused] = host.items
    assert OTHER in refused.reason
    assert not host.state
    server.adapter = build(other_tenants=[OTHER])
    assert await status_with(fake, abroad) == 200
    assert len(host.messages) == 1


async def test_once_ours_is_heard_health_hears_only_of_a_refused_tenant_that_allow_names(
    fake, host, server, build, ann
):
    await status_with(fake, ann)
    stranger, partner = fake.open(tenant=OTHER), fake.open("groupChat", tenant=OTHER)
    server.adapter = build(allow=["*", partner.id])
    await status_with(fake, stranger)
    assert not host.fixes
    await status_with(fake, partner)
    [fix] = host.fixes
    assert "other_tenants" in fix
    assert [type(item) for item in host.items[1:]] == [Unreadable, Unreadable]


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ({"app_secret": "wrong"}, "invalid_client"),
        ({"app_id": OTHER}, "unauthorized_client"),
        ({"tenant_id": OTHER}, "invalid_request"),
        ({"openid_url": "http://127.0.0.1:1"}, "check the network and openid_url"),
    ],
)
async def test_doctor_and_health_name_a_wrong_setting(build, host, table, cause):
    for probe in (build(**table).check, build(**table).listen):
        with pytest.raises(TryLater, match=cause):
            await probe()
    assert not host.beats


async def test_doctor_names_the_app_and_wants_a_key_for_teams(fake, build):
    assert APP_ID in await build().check()
    fake.identity.published = {"first": ["webchat"]}
    with pytest.raises(TryLater, match="signs for Teams"):
        await build().check()


def test_ids_are_read_as_people_copy_them(build):
    settings = build().Settings(
        app_id=f" {APP_ID.upper()}",
        app_secret="s",
        tenant_id=OTHER,
        allow=[APP_ID.upper(), "19%3AaB%40thread.v2"],
    )
    assert (settings.app_id, settings.allow) == (APP_ID, {APP_ID, "19:aB@thread.v2"})
    with pytest.raises(ValueError, match="Object ID"):
        build(allow=["ann@example.com"])
    with pytest.raises(ValueError, match="GUID"):
        build(tenant_id="contoso.onmicrosoft.com")
