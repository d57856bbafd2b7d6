"""Email under the conformance suite, on a real Dovecot."""

from tests.fakes.email import EmailDriver
from turnkeeper.testing import ChatConformance


class TestEmail(ChatConformance):
    driver_class = EmailDriver
    tells_time = True
    quotes_files = False
