"""The OpenAPI document, made from the types that check requests and encode answers."""

import inspect
from collections.abc import Callable, Iterable, Iterator
from http import HTTPStatus
from importlib.metadata import version
from typing import Any

import msgspec

from aiomr.coordinator.operations import Operation, operations_of
from aiomr.protocol.auth import PROBLEM_TYPE, Problem

Json = dict[str, Any]

_STRING = {"type": "string"}


def document(apis: Iterable[type]) -> Json:
    schemas: Json = {}

    def schema_of(kind: Any) -> Json:
        (schema,), named = msgspec.json.schema_components([kind], ref_template="#/components/schemas/{name}")
        schemas.update(named)
        return schema

    paths: dict[str, Json] = {}
    for api in apis:
        for operation, method in operations_of(api):
            described = _describe(operation, schema_of)
            described |= {"operationId": method.__name__, "summary": inspect.getdoc(method)}
            paths.setdefault(operation.path, {})[operation.method.lower()] = described
    return {
        "openapi": "3.1.0",
        "info": {"title": "aiomr", "version": version("aiomr")},
        "paths": paths,
        "security": [{"token": []}],
        "components": {
            "schemas": schemas,
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }


def _describe(operation: Operation, schema_of: Callable[[Any], Json]) -> Json:
    refusals = {400, *operation.refusals}
    described: Json = {"parameters": list(_parameters(operation))}
    if operation.opened_by == "nothing":
        described["security"] = []
    else:
        refusals |= {401, 404, 422} if "{id}" in operation.path else {401, 422}
    if operation.body:
        content = {"application/json": {"schema": schema_of(operation.body)}}
        described["requestBody"] = {"required": True, "content": content}
    problem = {PROBLEM_TYPE: {"schema": schema_of(Problem)}}
    described["responses"] = {
        str(operation.status): _success(operation, schema_of),
        **{
            str(code): {"description": HTTPStatus(code).phrase, "content": problem}
            for code in sorted(refusals)
        },
    }
    return described


def _success(operation: Operation, schema_of: Callable[[Any], Json]) -> Json:
    success: Json = {"description": HTTPStatus(operation.status).phrase}
    if isinstance(operation.answer, str):
        success["content"] = {operation.answer: {}}
    elif operation.answer:
        success["content"] = {"application/json": {"schema": schema_of(operation.answer)}}
    if "limit" in operation.query.__struct_fields__:
        success["headers"] = {"Link": {"description": "The next page, if there is one.", "schema": _STRING}}
    return success


def _parameters(operation: Operation) -> Iterator[Json]:
    if "{id}" in operation.path:
        yield {"name": "id", "in": "path", "required": True, "schema": _STRING}
    _, named = msgspec.json.schema_components([operation.query])
    for name, schema in named[operation.query.__name__]["properties"].items():
        yield {"name": name, "in": "query", "schema": schema}
    for name, description in operation.headers.items():
        yield {"name": name, "in": "header", "description": description, "schema": _STRING}
