"""Telling systemd how far the process has come, by the protocol of sd_notify(3)."""

import os
import socket
import time
from typing import Literal

from structlog.typing import FilteringBoundLogger


def notify_systemd(
    state: Literal["READY", "RELOADING", "STOPPING"], log: FilteringBoundLogger
) -> None:
    """Does nothing unless a supervisor asked for it."""
    address = os.environ.get("NOTIFY_SOCKET")
    if not address:
        return
    if address.startswith("@"):  # Linux's abstract namespace.
        address = "\0" + address[1:]
    message = f"{state}=1"
    if state == "RELOADING":  # Which tells this reload from an earlier one.
        message += f"\nMONOTONIC_USEC={time.monotonic_ns() // 1000}"
    try:
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as channel:
            channel.setblocking(False)
            channel.sendto(message.encode(), address)
    except OSError as error:
        log.warning("could not notify systemd", state=state, reason=str(error))
