"""The first home of the kit's REST calls and field readers, which adapters still import."""

from turnkeeper_adapters.kit import *  # noqa: F403
