"""Noticing that Redis has lost writes which it confirmed, as a failover or a restart can.

Tokens, revisions and mail numbers then go back and are given out again, so none of them can be
trusted to fence an owner. Instead a replica numbers its writes, Redis keeps the latest number, and
each call says which one the replica has seen succeed. If Redis is behind, the script ends the
replica's lease, and its sessions recover as after a crash.

A lease that is gone altogether says nothing, since a peer may have ended it. So a call also says
how many writes Redis had counted, and a lower count is a loss too.
"""

from itertools import count
from typing import Literal

from msgspec import json

Stream = Literal["write", "claim"]
"""Each is numbered apart, since calls are in order only within one."""


class Progress:
    def __init__(self, replica: str = "") -> None:
        self.writes = 0
        self._replica = replica
        self._numbers = count(1)
        self._confirmed: dict[Stream, int] = {"write": 0, "claim": 0}

    def stamp(self) -> tuple[int, bytes]:
        """A call's number, and the argument that `leases.check` reads."""
        number = next(self._numbers)
        fields = {"replica": self._replica, "number": number, "writes": self.writes}
        return number, json.encode(fields | self._confirmed)

    def confirm(self, stream: Stream, number: int) -> None:
        self._confirmed[stream] = max(self._confirmed[stream], number)
