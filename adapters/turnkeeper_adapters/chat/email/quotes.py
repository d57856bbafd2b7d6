"""Telling a reply's own words from the thread below them, and from a signature."""

import re

# A line with a date or an address that ends in a colon, in any language. Gmail wraps long ones.
_ATTRIBUTION = (
    r"(?:(?:On|Am|Le|El|Em|Op|Il|Den) .{0,40}\d{4}.{0,150}[^:\n]\n.{1,150}"
    r"|(?=.{0,200}(?:\d:\d\d|\b20\d\d\b|@))(?:.{1,200}<\n)?.{1,250}|Begin forwarded message):"
)
_QUOTE = re.compile(rf"(?m)^(?:({_ATTRIBUTION}) *\n+)?(>.*\n(?:\n*+>.*\n)*+)")
_FROM = "From|Von|De|Da|Van|Från|Fra|Od|От|发件人|差出人"
_SUBJECT = "Subject|Betreff|Objet|Asunto|Assunto|Oggetto|Onderwerp|Ämne|Emne|Temat|Тема|主题|件名"
# Outlook, and most forwards: a copy of the headers, and then the mail as it was.
_COPY = re.compile(
    rf"(?mi)^(?:[-_]{{3}}.{{0,80}}\n{{1,3}})?\**(?:{_FROM}) ?[:\uff1a]\**(.*)\n(?:.+\n){{0,20}}?"
    rf"\**(?:{_SUBJECT}) ?[:\uff1a].*\n(?:\**[\w-]{{2,12}} ?:.*\n){{0,6}}"
)
_SIGNATURE = re.compile(r"(?m)^-- +(?:\n.*){0,15}\Z|^(?:Sent from my|Get Outlook for) .{1,60}\Z")


def split(text: str) -> tuple[str, str, str]:
    """Its own words, the quote's origin, and the quote. One with answers between stays in place."""
    own, origin, quoted = f"{text}\n", "", ""
    if copy := _COPY.search(own):
        own, origin, quoted = own[: copy.start()], copy[1], own[copy.end() :]
    if (quote := _QUOTE.search(own)) and "\n>" not in own[quote.end() - 1 :]:
        origin, quoted = quote[1] or "", re.sub("(?m)^> ?", "", quote[2]) + quoted
        own = own[: quote.start()] + own[quote.end() :]
    return own.strip(), " ".join(origin.split()), quoted.strip()


def unsigned(text: str) -> str:
    return _SIGNATURE.sub("", text.strip()).strip()
