"""What the Connector API refuses, and how a client shows what it takes."""

import json
import re
from html.parser import HTMLParser

from tests.fakes.platform import respond

ADAPTIVE = "application/vnd.microsoft.card.adaptive"
CONSENT = "application/vnd.microsoft.teams.card.file.consent"
FILE_INFO = "application/vnd.microsoft.teams.card.file.info"

_LARGEST = 100 * 1024
_PICTURE = re.compile(r"data:image/(png|jpeg|gif);base64,[A-Za-z0-9+/=]*")
_TAGS = {"a", "at", "b", "blockquote", "br", "code", "em", "i", "p", "pre", "quoted"}
_TAGS |= {"s", "strike", "strong", "u"}


def error(status, code, message="Something is wrong.", headers=None):
    return respond({"error": {"code": code, "message": message}}, status, headers)


def is_split(activity):
    """Teams makes two messages of it, and tells the id of neither."""
    cards = [it for it in activity.get("attachments", ()) if "card" in it["contentType"]]
    return bool(cards and activity.get("text"))


def refusal(activity, conversation):
    attachments = activity.get("attachments", ())
    if activity.get("type") != "message" or not (activity.get("text") or attachments):
        return error(400, "BadSyntax", "Activity must include non empty 'text' or 1 attachment")
    counted = _PICTURE.sub("", json.dumps(activity, ensure_ascii=False))
    if len(counted.encode("utf-16-le")) > _LARGEST:
        return error(413, "MessageSizeTooBig", "Message size too large.")
    for each in attachments:
        is_for_files = each["contentType"] in (CONSENT, FILE_INFO)
        is_known = each["contentType"] == ADAPTIVE or _PICTURE.fullmatch(each.get("contentUrl", ""))
        if not (conversation.kind == "personal" if is_for_files else is_known):
            return error(400, "BadArgument", "Unknown attachment type")
    return None


class Reading(HTMLParser):
    """A message's text, without the tags that Teams reads or drops."""

    def __init__(self, activity):
        super().__init__()
        self.text, self.tags, self.actions = "", [], []
        self.feed(activity.get("text", ""))
        self.close()
        assert set(self.tags) <= _TAGS, "Teams would drop these"
        for each in activity.get("attachments", ()):
            if each["contentType"] == ADAPTIVE:
                blocks, self.actions = each["content"]["body"], each["content"]["actions"]
                self.text += "\n".join(
                    run["text"].rstrip() for it in blocks for run in it["inlines"]
                )
        self.text = self.text.replace("\u2060", "").replace("\xa0", " ").strip()

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)
        self.text += {"br": "\n", "p": "\n\n", "pre": "\n\n"}.get(tag, "")

    def handle_data(self, data):
        self.text += data if "pre" in self.tags else re.sub("[ \n]+", " ", data)
