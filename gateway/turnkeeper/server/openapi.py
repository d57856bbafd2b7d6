"""The OpenAPI document, made from the table of operations and their models."""

from importlib.metadata import version
from typing import Any

from pydantic import BaseModel
from pydantic.json_schema import models_json_schema

from turnkeeper.server import models
from turnkeeper.server.admin import OPERATIONS, Operation

_SCHEMAS = "#/components/schemas/"


def document() -> dict[str, Any]:
    named = [(each.takes, each.gives, each.or_gives, models.Problem) for each in OPERATIONS]
    used = [model for each in named for model in each if model]
    _, definitions = models_json_schema(
        [(model, "validation") for model in dict.fromkeys(used)], ref_template=_SCHEMAS + "{model}"
    )
    schemas = definitions["$defs"]
    paths: dict[str, dict[str, Any]] = {}
    for operation in OPERATIONS:
        described = _operation(operation, schemas[operation.takes.__name__])
        paths.setdefault(operation.path, {})[operation.method.lower()] = described
    return {
        "openapi": "3.1.0",
        "info": {"title": "Turnkeeper admin API", "version": version("turnkeeper")},
        "security": [{"adminToken": []}],
        "paths": paths,
        "components": {
            "schemas": schemas,
            "securitySchemes": {"adminToken": {"type": "http", "scheme": "bearer"}},
        },
    }


def _operation(operation: Operation, takes: dict[str, Any]) -> dict[str, Any]:
    responses = {"200": {"description": "Done", **_json(operation.gives, operation.or_gives)}}
    if issubclass(operation.gives, models.Stored):
        batch = ", or a batch is done" if operation.or_gives else ""
        responses["200"]["description"] = f"It was stored before{batch}"
        responses["202"] = {"description": "Stored", **_json(operation.gives)}
    responses["default"] = {"description": "Refused", **_json(models.Problem)}
    described: dict[str, Any] = {
        "operationId": operation.handler.__name__,
        "summary": operation.handler.__doc__,
        "responses": responses,
    }
    if operation.method == "POST":
        described["requestBody"] = {"required": True, **_json(operation.takes)}
    else:
        described["parameters"] = [
            {
                "name": name,
                "in": "query",
                "required": name in takes.get("required", ()),
                "schema": schema,
            }
            for name, schema in takes["properties"].items()
        ]
    return described


def _json(*either: type[BaseModel] | None) -> dict[str, Any]:
    schemas = [{"$ref": _SCHEMAS + model.__name__} for model in either if model]
    schema = schemas[0] if len(schemas) == 1 else {"anyOf": schemas}
    return {"content": {"application/json": {"schema": schema}}}
