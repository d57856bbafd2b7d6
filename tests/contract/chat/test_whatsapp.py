"""WhatsApp under the conformance suite."""

import pytest

from tests.contract.chat import pacing
from tests.fakes.whatsapp import WhatsAppDriver
from turnkeeper.testing import ChatConformance

hasty = pacing.hasty


@pytest.mark.usefixtures("hasty")
class TestWhatsApp(ChatConformance):
    driver_class = WhatsAppDriver
    tells_time = True
