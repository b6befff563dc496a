"""The OpenAPI description. Its schemas come from the records that the API reads and writes."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

import msgspec

from stoker._server.api.operations import OPERATIONS, PARAMETERS, PREFIX, Operation, Stream
from stoker._server.desk.records import Problem

Json = dict[str, Any]


def description() -> Json:
    used = [part for each in OPERATIONS for part in (each.answer, each.body, each.query)]
    types = [Problem, *(part for part in used if not isinstance(part, Stream | None))]
    found, components = msgspec.json.schema_components(types, ref_template="#/components/schemas/{name}")
    schemas = dict[object, Json](zip(types, found, strict=True))
    paths: dict[str, Json] = {}
    for each in OPERATIONS:
        query = components.pop(each.query.__name__)["properties"] if each.query else {}
        paths.setdefault(PREFIX + each.path, {})[each.method.lower()] = _operation(each, query, schemas)
    return {
        "openapi": "3.1.0",
        "info": {"title": "stoker", "version": "1", "description": "Submit batches to a project, and follow them."},
        "servers": [{"url": "../..", "description": "The project's URL."}],
        "security": [{"token": []}],
        "paths": paths,
        "components": {
            "schemas": components,
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer", "description": "From `stoker token`."}},
        },
    }


def _operation(each: Operation, query: Json, schemas: Mapping[object, Json]) -> Json:
    success = {"204": {"description": "Done."}} if each.answer is None else {"200": _content(each.answer, schemas)}
    return {
        "operationId": each.id,
        "summary": each.summary,
        "parameters": list(_parameters(each.path, query)),
        **({} if each.body is None else {"requestBody": _content(each.body, schemas) | {"required": True}}),
        "responses": success | {"default": _content(Problem, schemas) | {"description": "A refusal, with its cause."}},
    }


def _parameters(path: str, query: Json) -> Iterator[Json]:
    for name in re.findall(r"{(\w+)}", path):
        schema = {"type": "integer"} if name == "job" else {"type": "string", "pattern": f"^({PARAMETERS[name]})$"}
        yield {"name": name, "in": "path", "required": True, "schema": schema}
    for name, schema in query.items():
        yield {"name": name, "in": "query", "schema": schema}


def _content(kind: object, schemas: Mapping[object, Json]) -> Json:
    if isinstance(kind, Stream):
        return {"description": kind.description, "content": {kind.media_type: {}}}
    return {"description": "JSON.", "content": {"application/json": {"schema": schemas[kind]}}}
