"""Mattermost, through its WebSocket and its REST API."""

from turnkeeper_adapters.chat.mattermost.adapter import MattermostAdapter

__all__ = ["MattermostAdapter"]
