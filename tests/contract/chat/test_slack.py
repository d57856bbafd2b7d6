from tests.fakes.slack.driver import EventsApiDriver, SocketModeDriver
from turnkeeper.testing import ChatConformance, receiving


class TestSocketMode(ChatConformance):
    driver_class = SocketModeDriver
    tells_time = tells_order = True


class TestEventsApi(receiving.ReceivingTests):
    """Sending is the same in both modes."""

    driver_class = EventsApiDriver
