"""A fake WhatsApp Cloud API for one business number, and a conformance driver for it."""

from tests.fakes.whatsapp.driver import WhatsAppDriver
from tests.fakes.whatsapp.payloads import NUMBER_ID
from tests.fakes.whatsapp.server import TOKEN, FakeWhatsApp
from tests.fakes.whatsapp.webhooks import APP_SECRET, VERIFY_TOKEN, signed

__all__ = [
    "APP_SECRET",
    "NUMBER_ID",
    "TOKEN",
    "VERIFY_TOKEN",
    "FakeWhatsApp",
    "WhatsAppDriver",
    "signed",
]
