"""What a program can import, and how it may call it.

Annotations are left out: Python does not enforce them, so changing one stops no program.
"""

import dataclasses
import dis
import inspect
from enum import Enum
from importlib import import_module
from importlib.metadata import distribution
from types import GenericAlias, UnionType
from typing import get_args

import msgspec
from pydantic import BaseModel

import turnkeeper
from tests.surface.values import shown

MODULES = [
    "turnkeeper",
    "turnkeeper.markup",
    "turnkeeper.testing",
    "turnkeeper_adapters.chat.rest",
    "turnkeeper_adapters.kit",
]
# The gateway implements these protocols, so they may grow. Users implement all the others.
PROVIDED = {"AgentHost", "ChatHost", "Hold"}
# Made by its class methods, so a new config key is no new argument to anyone.
NOT_CONSTRUCTED = {"Config"}
_SPECIAL = {"__aenter__", "__aexit__", "__aiter__", "__call__", "__enter__", "__exit__"}


def facts():
    for point in distribution("turnkeeper").entry_points:
        point.load()
        yield f"entry point {point.group} {point.name}"
        if point.group != "console_scripts":  # A config in a dict may give the class as `type`.
            yield f"{point.module}.{point.attr}"
    exports = {module: _exports(import_module(module)) for module in MODULES}
    public = {id(value) for names in exports.values() for value in names.values()}
    for module, names in exports.items():
        for name, value in names.items():
            yield from describe(f"{module}.{name}", value, public)


def _exports(module):
    def is_own(name, value):
        if name.startswith("_") or name in turnkeeper.__all__:
            return False
        if isinstance(value, int | float | GenericAlias):
            return True
        return getattr(value, "__module__", "").startswith("turnkeeper")

    own = [name for name, value in vars(module).items() if is_own(name, value)]
    return {name: getattr(module, name) for name in getattr(module, "__all__", own)}


def describe(subject, value, public=()):
    yield subject
    if isinstance(value, UnionType | tuple):
        for member in get_args(value) or value:
            yield f"{subject} includes {member.__name__}"
    elif inspect.isclass(value) and not isinstance(value, GenericAlias):
        yield from _class(subject, value, public)
    elif inspect.isfunction(value):
        yield from _function(subject, value)


def _class(subject, cls, public):
    for base in cls.__mro__[1:]:
        if id(base) in public or (base.__module__ == "builtins" and base is not object):
            yield f"{subject} is a {base.__name__}"
    if issubclass(cls, Enum):
        for name, member in cls.__members__.items():
            value = f" = {shown(member.value)}" if isinstance(member, str) else ""
            yield f"{subject}.{name}{value}"
        return
    is_protocol = vars(cls).get("_is_protocol", False)
    if is_protocol and getattr(cls, "_is_runtime_protocol", False):
        yield f"{subject} works with isinstance"
    if not is_protocol and cls.__name__ not in NOT_CONSTRUCTED:
        yield from _parameters(subject, _constructor(cls))
    yield from _class_members(subject, cls, is_protocol and cls.__name__ not in PROVIDED)


def _class_members(subject, cls, implemented):
    for name, member in _members(cls).items():
        yield f"{subject}.{name}"
        if implemented:
            yield f"{subject} requires {name}"
        if isinstance(member, classmethod | staticmethod):
            yield f"{subject}.{name} is called on the class"
            yield from _function(f"{subject}.{name}", getattr(cls, name))
        elif inspect.isfunction(member) and not name.startswith("__"):
            yield from _function(f"{subject}.{name}", member.__get__(cls), implemented)


def _members(cls):
    """By name, whichever base they come from. A field has the value None."""
    members = {}
    for owner in reversed(cls.__mro__):
        if owner.__module__.startswith(("turnkeeper", "tests")):
            members |= dict.fromkeys(inspect.get_annotations(owner))
            if inspect.isfunction(init := vars(owner).get("__init__")):
                steps = dis.get_instructions(init)
                members |= {step.argval: None for step in steps if step.opname == "STORE_ATTR"}
            members |= vars(owner)
    return {
        name: member
        for name, member in members.items()
        if name in _SPECIAL or not name.startswith(("_", "test_", "model_", "pytestmark"))
    }


def _constructor(cls):
    if issubclass(cls, BaseModel):
        return []  # Its arguments are config keys.
    try:
        parameters = inspect.signature(cls).parameters
    except ValueError:  # It is a built-in class's.
        return []
    factories = {}
    if issubclass(cls, msgspec.Struct):
        factories = {each.name: each.default_factory for each in msgspec.structs.fields(cls)}
    elif dataclasses.is_dataclass(cls):
        factories = {each.name: each.default_factory for each in dataclasses.fields(cls)}
    return [
        each.replace(default=factories[name]()) if callable(factories.get(name)) else each
        for name, each in parameters.items()
    ]


def _function(subject, function, implemented=False):
    yield f"{subject} is {'async' if inspect.iscoroutinefunction(function) else 'not async'}"
    parameters = inspect.signature(function).parameters.values()
    yield from _parameters(subject, parameters)
    if implemented:  # The gateway is the caller, and may pass even the optional ones.
        yield from (f"{subject} requires {each.name}" for each in parameters)


def _parameters(subject, parameters):
    for place, each in enumerate(parameters, 1):
        if each.kind is each.VAR_POSITIONAL:
            yield f"{subject} takes *"
        elif each.kind is each.VAR_KEYWORD:
            yield f"{subject} takes **"
        else:
            if each.kind is not each.POSITIONAL_ONLY:
                yield f"{subject} takes {each.name} by name"
            if each.kind is not each.KEYWORD_ONLY:
                yield f"{subject} takes {each.name} in place {place}"
            if each.default is each.empty:
                yield f"{subject} requires {each.name}"
            else:
                yield f"{subject} takes {each.name} = {shown(each.default)}"
