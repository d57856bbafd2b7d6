"""Finding adapters and agents through entry points, and checking their tables."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from importlib.metadata import entry_points
from inspect import get_annotations
from typing import Any, Generic, TypeVar

from turnkeeper.config.errors import ConfigError, checked, nearest
from turnkeeper.config.hosting import Hosting, take_hosting
from turnkeeper.config.proxying import take_proxy
from turnkeeper.config.tables import NAME, NAME_FIX
from turnkeeper.ports.chat import AdapterSettings
from turnkeeper.ports.settings import Settings

S = TypeVar("S", bound=Settings)

_EXTRAS = ("email", "teams")
"""Types whose libraries come with an extra of the same name."""
_EXTRA_FIX = '; in Turnkeeper\'s clone, run: pip install ".[{}]"'
_LATER_KEYS = {
    "greeting": None,
    "commands": AdapterSettings.model_fields["commands"].default,
    "group_context": 0,
    "rate": None,
    "reaction": "",
}
"""Keys that an adapter may have had before the gateway did, and the value that turns each off."""


@dataclass(frozen=True)
class Plugin(Generic[S]):
    type: str
    factory: Callable[[Any, Any], Any]
    settings: S
    hosting: Hosting | None = None
    proxy: str | None = field(default=None, repr=False)
    """With None the environment decides."""


def keys_taken_over(settings: AdapterSettings) -> set[str]:
    """The gateway's keys for which its class has a meaning of its own."""
    classes = [each for each in type(settings).__mro__ if each not in AdapterSettings.__mro__]
    return {key for each in classes for key in get_annotations(each)} & _LATER_KEYS.keys()


def for_the_gateway(settings: AdapterSettings) -> AdapterSettings:
    return settings.model_copy(update={key: _LATER_KEYS[key] for key in keys_taken_over(settings)})


def plugins(section: str, tables: Mapping[str, Mapping[str, Any]]) -> dict[str, Plugin[Any]]:
    """Check every table of `[agents]` or `[adapters]`, importing only the types that they name."""
    known = {point.name: point for point in entry_points(group=f"turnkeeper.{section}")}
    found = {}
    for name, table in tables.items():
        place = f"{section}.{name}"
        if not NAME.fullmatch(name):
            raise ConfigError(f"{place}: for the name, {NAME_FIX}")
        values = dict(table)
        kind = values.pop("type", name)
        if isinstance(kind, type):  # From a program that embeds the gateway.
            factory: Any = kind
            kind = kind.__name__
        elif (kind := str(kind).strip().lower()) in known:
            try:
                factory = known[kind].load()
            except ImportError as error:
                fix = _EXTRA_FIX.format(kind) if kind in _EXTRAS else ""
                raise ConfigError(f"{place}.type: {kind} cannot be loaded: {error}{fix}") from None
        else:
            fault = "unknown type" if "type" in table else "this key is required"
            raise ConfigError(f"{place}.type: {fault}; {nearest(str(kind), known)}")
        hosting = take_hosting(factory.Settings, values, place) if section == "agents" else None
        proxy = take_proxy(factory.Settings, values, place)
        settings = checked(factory.Settings, values, place)
        found[name] = Plugin(kind, factory, settings, hosting, proxy)
    return found
