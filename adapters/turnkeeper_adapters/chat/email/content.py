"""What a mail says: its text, its files, and the mails that are attached to it. It is slow work."""

import mimetypes
import re
from base64 import b64decode
from collections.abc import Callable
from dataclasses import dataclass, field
from email.message import Message
from email.parser import BytesFeedParser
from itertools import count
from typing import Any

from bs4 import BeautifulSoup, UnicodeDammit
from markdownify import MarkdownConverter

from turnkeeper import Cited, File, is_blank, well_formed
from turnkeeper_adapters.chat.email.headers import decoded, values

# Past these, reading takes far more time or memory than a mail's size suggests.
_MOST_PARTS = 200
_MOST_LINES = 1_000_000
_MOST_TAGS = 50_000
_MOST_NUMBERED = 1000
_FED_AT_ONCE = 65536  # Given all at once, the parser would hold it five times over.
_SEALS = re.compile(r"application/(x-)?(pgp|pkcs7)-signature")
# What mail that names one of these holds in practice. "ASCII" can be anything.
_CHARSETS = {"iso-8859-1": "cp1252", "gb2312": "gb18030", "ks_c_5601-1987": "cp949", "us-ascii": ""}
_CHARSETS |= {"shift_jis": "cp932", "iso-8859-8-i": "cp1255", "windows-874": "cp874"}
_LIKELY = ["utf-8", "cp1252", "latin-1"]  # The last never fails, so no detector is ever asked.
_SOFT_BREAK = re.compile(r"(?m)^(?!>|-- $)(.*) \n(?![>\n]|-- $)")
_MARKDOWN = MarkdownConverter(strip=["img"], escape_asterisks=False, escape_underscores=False)


@dataclass
class Content:
    text: str = ""
    files: list[File] = field(default_factory=list)
    forwards: list[Cited] = field(default_factory=list)


def read(data: bytes) -> Content:
    parts = count()

    def part(**options: Any) -> Message:
        if next(parts) > _MOST_PARTS:
            raise OverflowError("too many parts")
        return Message(**options)

    def parse(mail: bytes) -> Message:
        parser = BytesFeedParser(part)
        for start in range(0, len(mail), _FED_AT_ONCE):
            parser.feed(mail[start : start + _FED_AT_ONCE])
        return parser.close()

    if data.count(b"\n") + data.count(b"\r") > 2 * _MOST_LINES:
        raise OverflowError("too many lines")
    return _content(parse(data), parse)


def _content(part: Message, parse: Callable[[bytes], Message]) -> Content:
    kind, name = part.get_content_type(), part.get_filename()
    if part.is_multipart() and isinstance(inner := part.get_payload(), list):
        is_encoded = values(part, "Content-Transfer-Encoding") == ["base64"]
        if kind == "message/rfc822" and is_encoded and len(inner[0]) == 0:  # It has no header.
            inner = [parse(b64decode(str(inner[0])))]  # Against the standard, for a saved mail.
        pieces = [_content(each, parse) for each in inner if isinstance(each, Message)]
        texts = [each.text for each in pieces if not is_blank(each.text)]
        text = "\n\n".join(texts[:1] if kind == "multipart/alternative" else texts)
        files = [file for each in pieces for file in each.files]
        forwards = [forward for each in pieces for forward in each.forwards]
        if kind != "message/rfc822" or not isinstance(mail := inner[0], Message):
            return Content(text, files, forwards)
        author, subject = (decoded(" ".join(values(mail, key))) for key in ("From", "Subject"))
        text = f"{subject}\n\n{text}".strip()
        forward = Cited(kind="forward", text=text, author=author, files=tuple(files))
        return Content(forwards=[forward, *forwards])
    data = part.get_payload(decode=True)
    if not isinstance(data, bytes) or not data or _SEALS.fullmatch(kind):
        return Content()
    is_body = kind in ("text/plain", "text/html") or kind.startswith("multipart/")  # A broken one.
    if is_body and not name and part.get_content_disposition() != "attachment":
        return Content(_text(part, data))
    name = decoded(name or "") or f"file{mimetypes.guess_extension(kind) or ''}"
    return Content(files=[File(name, decoded(kind), data)])


def _text(part: Message, data: bytes) -> str:
    named = part.get_content_charset("us-ascii")
    try:
        text = data.decode(_CHARSETS.get(named, named), "replace")
    except (LookupError, ValueError):  # It names no charset that we know.
        text = UnicodeDammit(data, _LIKELY).unicode_markup or ""
    text = well_formed(text).replace("\r\n", "\n")
    if part.get_content_subtype() == "html":
        return _from_html(text)
    if str(part.get_param("format")).lower() == "flowed":
        space = "" if str(part.get_param("delsp")).lower() == "yes" else " "
        return _SOFT_BREAK.sub(rf"\1{space}", re.sub("(?m)^ ", "", text))
    return text


def _from_html(html: str) -> str:
    if html.count("<") > _MOST_TAGS:
        raise OverflowError("too many tags")
    page = BeautifulSoup(f"<html>{html}", "lxml")
    for unseen in page(["title", "style", "script"]):
        unseen.clear()
    for numbered in page("ol"):
        if len(numbered("li", recursive=False)) > _MOST_NUMBERED:
            numbered.name = "ul"  # For each number, markdownify counts all the items before it.
    try:
        return re.sub(r"(?m)(?<!^--)  $", "", _MARKDOWN.convert_soup(page)).replace("\xa0", " ")
    except RecursionError:
        return page.get_text("\n")
