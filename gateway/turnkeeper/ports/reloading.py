"""The optional protocol of a chat adapter or an agent that reads the gateway's own keys."""

from typing import Any, Protocol, runtime_checkable


@runtime_checkable
class FollowsReloads(Protocol):
    def take_reloaded_settings(self, settings: Any) -> None:
        """A reload has changed only keys for which it is not built anew, such as `allow`."""
