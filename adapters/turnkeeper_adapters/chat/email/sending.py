"""Writing one mail, and handing it to the SMTP server."""

import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing, suppress
from email import policy
from email.message import EmailMessage
from email.utils import formatdate
from html import escape

from aiosmtplib import SMTP, SMTPAuthenticationError, SMTPException, SMTPResponseException

from turnkeeper import ChatClosed, Outgoing, PlatformError, Rejected, TryLater, Unconfirmed
from turnkeeper_adapters.chat.email.account import Account, out_of_reach
from turnkeeper_adapters.chat.email.headers import one_line
from turnkeeper_adapters.chat.email.threads import Topic
from turnkeeper_adapters.kit import CALL_DEADLINE, TRANSFER_DEADLINE

# Refolding would turn a long id into encoded words, which no client threads by.
_POLICY = policy.SMTP.clone(cte_type="7bit", refold_source="none")
_MEDIA_TYPE = re.compile(r"(?!message/|multipart/)([a-z]+)/([a-z0-9.+-]+)")
_NO_SUCH_MAILBOX = re.compile(r"55[0-3](?! 5\.[347]\.)")
_OUR_ACCOUNT = re.compile(r"53\d|5\d\d 5\.(4\.5|2\.252|7\.60)\b")


def compose(part: Outgoing, address: str, message_id: str, topic: Topic) -> bytes:
    mail = EmailMessage(_POLICY)
    ids = [topic.root, part.reply_to or ""] if part.route.thread or part.reply_to else []
    line = [f"<{each}>" for each in dict.fromkeys(ids) if "@" in each]
    fixed = {"From": address, "To": part.route.chat, "Date": formatdate(localtime=True)}
    fixed |= {"Message-ID": f"<{message_id}>", "X-Auto-Response-Suppress": "All"}
    fixed |= {"Auto-Submitted": "auto-replied" if line else "auto-generated"}
    fixed |= {"In-Reply-To": line[-1], "References": "\n ".join(line)} if line else {}
    for name, value in fixed.items():
        mail.set_raw(name, value)
    opening = part.text.partition("\n")[0][:70] or address
    mail["Subject"] = one_line(f"Re: {topic.subject[:500]}" if ids and topic.subject else opening)
    mail.set_content(part.text, cte="quoted-printable")
    html = part.rich or f'<div style="white-space: pre-wrap">{escape(part.text)}</div>'
    mail.add_alternative(html, subtype="html", cte="quoted-printable")
    for file in part.files:
        kind = _MEDIA_TYPE.match(file.media_type.lower())
        main, sub = kind.groups() if kind else ("application", "octet-stream")
        mail.add_attachment(file.data, main, sub, filename=one_line(file.name[:200]) or "file")
    return mail.as_bytes()


@asynccontextmanager
async def logged_in(account: Account, server: str, address: str) -> AsyncIterator[SMTP]:
    link = await account.link(server)
    smtp = SMTP(
        sock=link.socket,
        hostname=link.host,
        local_hostname=address.partition("@")[2],
        use_tls=link.has_tls,
        start_tls=False,
        tls_context=account.tls,
        timeout=CALL_DEADLINE,
    )
    with closing(smtp):
        try:
            await smtp.connect()
            await smtp.ehlo()
            if link.needs_starttls:
                if not smtp.supports_extension("starttls"):
                    raise TryLater(f"{server} offers no STARTTLS; use smtps://")
                await smtp.starttls()
                await smtp.ehlo()
            if smtp.supports_extension("auth"):  # A relay that knows us by our address has none.
                log_in = smtp.auth_xoauth2 if account.tokens else smtp.login
                await log_in(account.user, link.secret)
            yield smtp
        except SMTPAuthenticationError:
            raise account.refused(server, link) from None
        except SMTPResponseException as error:
            raise TryLater(f"{server} takes no mail for now ({_status(error)})") from None
        except (SMTPException, OSError) as error:
            raise out_of_reach(server, error) from None
        with suppress(SMTPException, OSError):
            await smtp.quit(timeout=1)


async def submit(smtp: SMTP, sender: str, recipient: str, mail: bytes) -> None:
    step = "sender"
    try:
        await smtp.mail(sender, options=[f"SIZE={len(mail)}"] * smtp.supports_extension("size"))
        step = "recipient"
        await smtp.rcpt(recipient)
        step = "mail"
        await smtp.data(mail, timeout=TRANSFER_DEADLINE)
    except SMTPResponseException as error:
        raise _refusal(step, _status(error)) from None
    except (SMTPException, OSError):
        if step == "mail":
            raise Unconfirmed("the SMTP server did not confirm the mail") from None
        raise


def _status(error: SMTPResponseException) -> str:
    """Its numbers only, since its words may quote the mail."""
    return " ".join([str(error.code), *re.findall(r"^\d\.\d{1,3}\.\d{1,3}", error.message)])


def _refusal(step: str, status: str) -> PlatformError:
    reason = f"the SMTP server refused the {step} ({status})"
    if not status.startswith("5"):
        return TryLater(reason) if status.startswith("4") else Unconfirmed(reason, responded=True)
    if step == "recipient" and _NO_SUCH_MAILBOX.match(status):
        return ChatClosed(reason)
    if (step == "mail" or status.startswith("552")) and not _OUR_ACCOUNT.match(status):
        return Rejected(reason)
    return TryLater(f"{reason}; check the account's quota, and its right to send as its address")
