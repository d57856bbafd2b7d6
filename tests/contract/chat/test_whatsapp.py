"""WhatsApp under the conformance suite."""

from tests.fakes.whatsapp import WhatsAppDriver
from turnkeeper.testing import ChatConformance


class TestWhatsApp(ChatConformance):
    driver_class = WhatsAppDriver
    tells_time = True
