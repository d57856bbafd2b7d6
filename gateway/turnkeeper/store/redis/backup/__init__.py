"""Backing up and restoring a namespace. No gateway imports this, or loads its scripts."""

from turnkeeper.store.redis.backup.namespace import Namespace
from turnkeeper.store.redis.backup.source import RedisSource
from turnkeeper.store.redis.backup.target import RedisTarget

__all__ = ["Namespace", "RedisSource", "RedisTarget"]
