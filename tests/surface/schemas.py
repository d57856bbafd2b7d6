"""JSON Schemas as facts. Fields are named by their place, so a model may be renamed."""

from tests.surface.values import shown

_BOUNDS = {
    "at least": ("minimum", "exclusiveMinimum", "ge", "gt"),
    "at most": ("maximum", "exclusiveMaximum", "le", "lt"),
    "a length of at least": ("minLength", "minItems"),
    "a length of at most": ("maxLength", "maxItems"),
}


def taken(subject, schema, root):
    """What users write. It may come to take more."""
    yield subject
    if "default" in schema and not isinstance(schema["default"], dict):
        yield f"{subject} defaults to {shown(schema['default'])}"
    for choice in _choices(schema, root):
        yield from _values(f"{subject} takes", choice)
        if "type" in choice and not _listed(choice):
            yield f"{subject} takes any {choice['type']}"
        for words, keys in _BOUNDS.items():
            bounds = [choice[key] for key in keys if key in choice]
            yield from (f"{subject} requires {words} {shown(bound)}" for bound in bounds)
        yield from (f"{subject} requires {name}" for name in choice.get("required", ()))
        for place, inner in _parts(choice):
            yield from taken(subject + place, inner, root)


def given(subject, schema, root):
    """What users read. It may come to have more fields, but no field may take another type."""
    choices = list(_choices(schema, root))
    yield f"{subject} is {' or '.join(sorted({it.get('type', 'anything') for it in choices}))}"
    for choice in choices:
        yield from _values(f"{subject} may be", choice)
        for place, inner in _parts(choice):
            yield from given(subject + place, inner, root)


def _choices(schema, root):
    if "$ref" in schema:
        target = root
        for step in schema["$ref"].split("/")[1:]:
            target = target[step]
        yield from _choices(target, root)
    elif alternatives := schema.get("anyOf") or schema.get("allOf"):
        for each in alternatives:
            yield from _choices(each, root)
    else:
        yield schema


def _listed(schema):
    return [schema["const"]] if "const" in schema else schema.get("enum", ())


def _values(start, schema):
    return [f"{start} {shown(value)}" for value in _listed(schema)]


def _parts(schema):
    for name, inner in schema.get("properties", {}).items():
        yield f".{name}", inner
    for key, place in (("items", "[]"), ("additionalProperties", ".*")):
        if schema.get(key) and isinstance(schema[key], dict):
            yield place, schema[key]
