"""What Teams delivers to a bot, in the shapes of Microsoft's documentation."""

from dataclasses import dataclass, field
from datetime import UTC, datetime
from uuid import uuid4

from tests.fakes.teams.identity import APP_ID, TENANT_ID

BOT = {"id": f"28:{APP_ID}", "name": "Keeper"}


def person(name="Ann Lee"):
    return {"id": f"29:1{uuid4().hex}", "name": name, "aadObjectId": str(uuid4())}


@dataclass
class Conversation:
    kind: str
    member: dict = field(default_factory=person)
    tenant: str = TENANT_ID
    closed: tuple | None = None
    """The status and the body with which calls are refused."""
    messages: dict = field(default_factory=dict)
    """Everyone's, as they now stand, by id. Each has its `from` and its `thread`."""

    def __post_init__(self):
        forms = {"personal": "a:1{}", "groupChat": "19:{}@thread.v2"}
        self.id = forms.get(self.kind, "19:{}@thread.tacv2").format(uuid4().hex)

    def from_bot(self):
        return [it for it in self.messages.values() if it["from"] == BOT]


def activity(conversation, service_url, kind, *, thread=None, event=None, **fields):
    about = {"conversationType": conversation.kind, "tenantId": conversation.tenant}
    about["id"] = f"{conversation.id};messageid={thread}" if thread else conversation.id
    data = {"tenant": {"id": conversation.tenant}}
    if conversation.kind != "personal":
        about["isGroup"] = True
    if conversation.kind == "channel":
        data |= {"channel": {"id": conversation.id}, "team": {"id": "19:team@thread.tacv2"}}
    if event:
        data["eventType"] = event
    return {
        "type": kind,
        "id": f"f:{uuid4()}",
        "timestamp": f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%S.%f}0Z",
        "serviceUrl": service_url,
        "channelId": "msteams",
        "from": conversation.member,
        "conversation": about,
        "recipient": BOT,
        "channelData": data,
        "locale": "en-US",
        **fields,
    }


def mention(account):
    return {"type": "mention", "mentioned": account, "text": f"<at>{account['name']}</at>"}


def quote(message_id, sender, text):
    about = {"messageId": message_id, "senderId": sender["id"], "senderName": sender["name"]}
    return {"type": "quotedReply", "quotedReply": {**about, "preview": text[:200]}}
