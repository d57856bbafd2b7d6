"""Real mail servers on loopback, and a conformance driver for them."""

from tests.fakes.email.driver import EmailDriver

__all__ = ["EmailDriver"]
