"""Microsoft Teams, through the Bot Framework's webhook and its Connector API."""

from turnkeeper_adapters.chat.teams.adapter import TeamsAdapter

__all__ = ["TeamsAdapter"]
