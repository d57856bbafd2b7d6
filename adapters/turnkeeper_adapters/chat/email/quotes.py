"""Telling a reply's own words from the thread below them, and from a signature.

What is in doubt stays: a stray line in a prompt does less harm than a lost one.
"""

import re

_WHEN = r"(?:\d:\d\d|\b20\d\d\b)"
_WROTE = "wrote|schrieb|écrit|escribió|escreveu|scritto|schreef|skrev|napisał|пишет|写道"
# A date, and an address or a verb, and then a colon. Gmail wraps a long one.
_ATTRIBUTION = (
    rf"(?=.{{0,200}}{_WHEN})(?:.{{1,200}}\n(?!.{{0,200}}{_WHEN}))??"
    rf".{{0,200}}?(?:@\S{{1,99}}>|{_WROTE}).{{0,150}}[:\uff1a]|Begin forwarded message:"
)
_QUOTE = re.compile(r"(?m)^>(?:[ >].*)?\n(?:\n*+>.*\n)*+")
_ABOVE_A_QUOTE = re.compile(rf"(?m)^(?:{_ATTRIBUTION})\Z")
_LONGEST_ATTRIBUTION = 700
_FROM = "From|Von|De|Da|Van|Från|Fra|Od|От|发件人|差出人"
_SUBJECT = "Subject|Betreff|Objet|Asunto|Assunto|Oggetto|Onderwerp|Ämne|Emne|Temat|Тема|主题|件名"
# Outlook, and most forwards: a copy of the headers, below a rule or with a date, and then the mail.
_COPY = re.compile(
    rf"(?mi)^(?:[-_]{{3}}.{{0,80}}\n{{1,3}}|(?=.++\n.{{0,60}}{_WHEN}))"
    rf"\**+(?:{_FROM}) ?[:\uff1a]\**+(.*+)\n(?:.++\n){{0,20}}?"
    rf"\**+(?:{_SUBJECT}) ?[:\uff1a].*\n(?:\**[\w-]{{2,12}} ?:.*\n){{0,6}}"
    # Thunderbird puts the subject first.
    rf"|^-{{8}} .{{1,40}} -{{8}}\n(?:.++\n){{1,6}}?(?:{_FROM}) ?:(.*+)\n(?:.++\n){{0,9}}"
)
_POSTSCRIPT = r"P\.? ?S\b"
_SIGNATURE = re.compile(
    rf"(?m)^-- +(?:\n(?!>|{_POSTSCRIPT}).*+){{0,15}}(?=\Z|\n{_POSTSCRIPT})"
    r"|^(?:Sent from my (?:iPhone|iPad|Galaxy|phone)|Get \[?Outlook for (?:iOS|Android))\S*\Z"
)


def split(text: str) -> tuple[str, str, str]:
    """Its own words, the quote's origin, and the quote. One with answers between stays in place."""
    lines = f"{text}\n"
    if copy := _COPY.search(lines):
        above, below = lines[: copy.start()], ""
        origin, quoted = copy[1] or copy[2] or "", lines[copy.end() :]
    elif (quote := _QUOTE.search(lines)) and "\n>" not in lines[quote.end() - 1 :]:
        above, below = lines[: quote.start()].rstrip(), lines[quote.end() :]
        line = _ABOVE_A_QUOTE.search(above, max(len(above) - _LONGEST_ATTRIBUTION, 0))
        origin, quoted = line[0] if line else "", re.sub("(?m)^> ?", "", quote[0])
        above = above.removesuffix(origin)
    else:
        return text, "", ""
    own = f"{unsigned(above)}\n\n{unsigned(below)}"
    return own.strip(), " ".join(origin.split()), quoted.strip()


def unsigned(text: str) -> str:
    return _SIGNATURE.sub("", text.strip()).strip()
