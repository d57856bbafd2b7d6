"""Mail as people's clients write it, and as a server that has checked it stores it."""

from email import policy
from email.message import EmailMessage
from email.utils import formatdate
from uuid import uuid4

CHECKER = "mx.example.org"
ANN = "ann@example.org"


def verdict(sender):
    domain = sender.rpartition("@")[2]
    return (
        f"{CHECKER}; dkim=pass (2048-bit key) header.d={domain};"
        f" spf=pass smtp.mailfrom={sender}; dmarc=pass (p=reject) header.from={domain}"
    )


def mail(text="hello", sender=ANN, *, html=None, files=(), **headers):
    """Its bytes. Headers go as they are, with - for _. A list repeats one, and None drops it."""
    body = EmailMessage(policy.SMTP)
    if text is None:
        body.set_content(html, subtype="html")
    else:
        body.set_content(text)
        if html:
            body.add_alternative(html, subtype="html")
    for file in files:
        body.add_attachment(file.data, *file.media_type.split("/"), filename=file.name)
    return head(sender, **headers) + body.as_bytes()


def head(sender=ANN, **headers):
    """Without the blank line."""
    usual = {
        "Authentication_Results": verdict(sender),
        "Received": f"from client.example.org by {CHECKER}; {formatdate()}",
        "From": f"Ann Example <{sender}>",
        "Message_ID": f"<{uuid4().hex}@example.org>",
    }
    lines = [
        f"{name.replace('_', '-')}: {value}\r\n"
        for name, values in (usual | headers).items()
        for value in (values if isinstance(values, list) else [values])
        if value is not None
    ]
    return "".join(lines).encode(errors="surrogateescape")


def above_a_quote(text, quoted):
    """As Gmail writes a reply, with a line that it has wrapped."""
    lines = "".join(f"> {line}\n" for line in quoted.splitlines())
    return f"{text}\n\nOn Mon, 4 May 2026 at 10:02, The Bot <\nbot@example.org> wrote:\n\n{lines}"


def reply_to(sent):
    """The headers of a reply to a mail of the bot's."""
    own = sent.mail["Message-ID"]
    references = f"{sent.mail.get('References', '')} {own}".strip()
    return {"In_Reply_To": own, "References": references, "Subject": sent.mail["Subject"]}
