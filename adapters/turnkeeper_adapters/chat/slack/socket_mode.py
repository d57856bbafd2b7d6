"""Socket Mode: one envelope at a time, each stored before it is acknowledged.

slack-sdk's client runs its listeners at once, which reorders messages, and reconnects without end
where the engine should back off and report. So the socket is read here.
"""

from turnkeeper import PlatformError
from turnkeeper_adapters.chat.slack.api import WebApi
from turnkeeper_adapters.chat.slack.receiving import Receiver
from turnkeeper_adapters.kit import Json, Socket, child, open_socket, string

_REFRESHES = ("warning", "refresh_requested")


async def address(api: WebApi) -> str:
    """A URL that is good for one connection."""
    url = string(await api.call("apps.connections.open", {}), "url")
    if not url.startswith(("wss://", "ws://")):
        raise PlatformError("Slack named no socket to connect to; check base_url")
    return url


async def receive(api: WebApi, receiver: Receiver, heartbeat: float) -> None:
    """Until Slack asks for a new connection, as it does every few hours."""
    # In this order, so that nothing falls between the history and the first event.
    async with (
        open_socket(receiver.host, "Slack", await address(api), autoping=False) as socket,
        receiver.catching_up(),
    ):
        while True:
            if (envelope := await socket.receive(heartbeat)) is None:
                await socket.ping()
            elif await _take(socket, receiver, envelope):
                receiver.host.beat()
            else:
                return


async def _take(socket: Socket, receiver: Receiver, envelope: Json) -> bool:
    """Returns whether the connection goes on."""
    if envelope_id := string(envelope, "envelope_id"):
        reply = await receiver.take(child(envelope, "payload"))
        await socket.send({"envelope_id": envelope_id, **({"payload": reply} if reply else {})})
    if string(envelope, "type") != "disconnect":
        return True
    if string(envelope, "reason") == "link_disabled":
        raise PlatformError("Socket Mode is turned off in the app's settings")
    if string(envelope, "reason") not in _REFRESHES:
        raise PlatformError("Slack ended the connection; is the app connected elsewhere?")
    return False
