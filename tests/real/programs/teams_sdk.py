"""Microsoft's Teams SDK, in a virtual environment of its own. Run as a script, this is its bot."""

import asyncio
import json
import os
import subprocess
import sys
from pathlib import Path

PACKAGES = (
    "microsoft-teams-apps==2.1.1",
    "microsoft-teams-api==2.1.1",
    "microsoft-teams-cards==2.1.1",
    "microsoft-teams-common==2.1.1",
    "msal==1.40.0",
    "fastapi==0.170.4",
    "uvicorn==0.58.0",
)

_HOME = Path(__file__).parents[3] / ".cache" / "teams-sdk-2.1.1"
_PYTHON = _HOME / "bin" / "python"


def install():
    from tests.real.programs.venvs import install_once  # This file also runs in that environment.

    install_once(_HOME, *PACKAGES)


def start(listener, settings, folder):
    """Serve on this socket. GET /seen tells what it has read, and POST /parse reads a send.

    `folder` has the CA of the `login` among the settings.
    """
    command = [_PYTHON, "-I", __file__, str(listener.fileno()), json.dumps(settings)]
    env = {"PATH": os.environ["PATH"], "REQUESTS_CA_BUNDLE": str(folder / "ca.crt")}
    env["PYTHON_DOTENV_DISABLED"] = "1"
    return subprocess.Popen(command, env=env, pass_fds=[listener.fileno()])


def _only_loopback(event, arguments):
    if event in ("socket.getaddrinfo", "socket.connect"):
        host = arguments[0] if event == "socket.getaddrinfo" else arguments[1][0]
        assert host in ("127.0.0.1", b"127.0.0.1"), f"the SDK reached for {host}"


def _app(settings, adapter):
    from functools import partial

    from microsoft_teams.api.auth.cloud_environment import PUBLIC, with_overrides
    from microsoft_teams.apps import App, token_manager

    # Otherwise MSAL asks Microsoft whether it knows the login's host.
    token_manager.ConfidentialClientApplication = partial(
        token_manager.ConfidentialClientApplication, instance_discovery=False, azure_region=False
    )
    cloud = with_overrides(
        PUBLIC,
        login_endpoint=settings["login"],
        token_service_url=settings["login"],
        openid_metadata_url=settings["openid_url"],
    )
    return App(
        client_id=settings["app_id"],
        client_secret=settings["app_secret"],
        tenant_id=settings["tenant_id"],
        service_url=settings["service_url"],
        cloud=cloud,
        fetch_user_token=False,
        telemetry={"agent365": False},
        http_server_adapter=adapter,
    )


async def _read(context):
    activity = context.activity
    facts = {"class": type(activity).__name__, "id": activity.id}
    facts["user"] = activity.from_.aad_object_id
    if activity.type == "invoke":
        facts["upload"] = activity.value.upload_info.upload_url
    elif activity.type == "messageUpdate":
        facts["text"] = activity.text
    elif activity.type == "message":
        facts["mentioned"] = activity.is_recipient_mentioned()
        facts["text"] = activity.strip_mentions_text().text.strip()
        facts["quotes"] = [it.quoted_reply.preview for it in activity.get_quoted_messages()]
        facts["files"] = [it.name for it in await context.files.list()]
        facts["value"] = activity.value
        pictures = [it for it in activity.attachments or () if it.content_type == "image/*"]
        facts["pictures"] = [(await context.api.http.get(it.content_url)).text for it in pictures]
    return facts


async def _answer(context):
    from microsoft_teams.api import MessageActivityInput

    chat, api = context.activity.conversation.id, context.api.conversations
    kept, dropped = await context.send("first words"), await context.send("a mistake")
    await api.update_activity(chat, kept.id, MessageActivityInput(text="better words"))
    await api.delete_activity(chat, dropped.id)


def _known(sent, kind="message"):
    """An activity that the SDK's models have checked, less the fields that they do not know."""
    from microsoft_teams import api, cards

    models = {
        "message": api.MessageActivityInput,
        "quotedReply": api.QuotedReplyEntity,
        "attachments": api.Attachment,
        "consent": api.FileConsentCard,
        "info": api.FileInfoCard,
        "AdaptiveCard": cards.AdaptiveCard,
        "RichTextBlock": cards.RichTextBlock,
        "TextRun": cards.TextRun,
        "Action.Submit": cards.SubmitAction,
    }
    if isinstance(sent, list):
        return [_known(each, kind) for each in sent]
    if not (isinstance(sent, dict) and (model := models.get(sent.get("type", kind)))):
        return sent
    model.model_validate(sent)
    names = {field.serialization_alias or name for name, field in model.model_fields.items()}
    if model is api.MessageActivityInput:  # Only the received form has `summary`.
        names |= api.MessageActivity.model_fields.keys()
    kinds = {
        "content": sent.get("contentType", "").rpartition(".")[2],
        "attachments": "attachments",
    }
    return {key: _known(value, kinds.get(key)) for key, value in sent.items() if key in names}


async def _serve(descriptor, settings):
    import socket

    import uvicorn
    from fastapi import FastAPI
    from microsoft_teams.apps import FastAPIAdapter

    web, seen = FastAPI(), []
    app = _app(settings, FastAPIAdapter(web))

    @app.on_activity
    async def note(context):
        seen.append(await _read(context))
        if seen[-1].get("text") == "answer me":
            await _answer(context)

    @web.post("/parse")
    def parse(sent: dict):
        return _known(sent)

    web.get("/seen")(lambda: seen)
    await app.initialize()
    server = uvicorn.Server(uvicorn.Config(web, log_level="warning"))
    await server.serve([socket.socket(fileno=descriptor)])


if __name__ == "__main__":
    sys.addaudithook(_only_loopback)
    asyncio.run(_serve(int(sys.argv[1]), json.loads(sys.argv[2])))
