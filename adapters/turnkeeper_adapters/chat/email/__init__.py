"""Email: IMAP in, and SMTP out."""

from turnkeeper_adapters.chat.email.adapter import EmailAdapter

__all__ = ["EmailAdapter"]
