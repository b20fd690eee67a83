"""The OpenAPI document. Bodies are read and written as bytes, so FastAPI cannot work out their schemas."""

from importlib.metadata import version

import orjson
from fastapi import FastAPI
from fastapi.openapi.utils import get_openapi
from pydantic import TypeAdapter

from fivegate.api.backend import MAX_WAIT_SECONDS
from fivegate.api.guard import PROBLEM
from fivegate.schemas.values import JsonObject
from fivegate.streams.encodings.frames import Kind, shipped

_TEXT = {"type": "string"}
_PROBLEMS = {
    400: "The body cannot be read.",
    401: "The token is missing, or not good.",
    403: "The token may not do this.",
    404: "There is none, or it is another's.",
    408: "The body came too slowly.",
    409: "It has been answered otherwise.",
    410: "Kafka no longer keeps it.",
    413: "The body is too large.",
    415: "The body is compressed.",
    503: "Kafka or a table is down, or too many requests are open. Try again after `Retry-After`.",
}
_PREFER = {
    "name": "Prefer",
    "in": "header",
    "description": f"`wait=30` waits that many seconds for the outcome, up to {MAX_WAIT_SECONDS}.",
    "schema": _TEXT,
    "example": "wait=30",
}


def described(
    takes: str | None, gives: str, *problems: int, waits: bool = False, is_located: bool = False
) -> JsonObject:
    """An operation, by the names of its schemas. One that `is_located` can be asked for again later."""
    responses = {"200": {"description": "How it ended, whatever that is.", **_content(gives)}}
    operation: JsonObject = {"responses": responses}
    if waits:
        operation["parameters"] = [_PREFER]
    if is_located:
        responses["202"] = {"description": "Kafka has it, and it has not ended yet.", **_content("Pending")}
        for response in responses.values():
            response["headers"] = {"Location": {"required": True, "schema": _TEXT}}
    if takes:
        operation["requestBody"] = {"required": True, **_content(takes)}
    for status in sorted([401, 403, 503, *problems, *((400, 408, 413, 415) if takes else ())]):
        responses[str(status)] = {"description": _PROBLEMS[status], **_content("Problem", PROBLEM)}
    return operation


def document(app: FastAPI, *kinds: type) -> JsonObject:
    """`kinds` are the other bodies."""
    whole = get_openapi(title="fivegate", version=version("fivegate"), routes=app.routes)
    for operations in whole["paths"].values():
        for operation in operations.values():
            operation["responses"].pop("422", None)
    submission = _shipped("submission")
    submission["required"].append("tenant")
    submission["properties"]["tenant"] = _TEXT
    submission["properties"]["output"] = {
        "anyOf": [_TEXT, {"type": "object"}, {"type": "array", "items": {}}]
    }
    schemas = {
        "Submission": submission,
        "Outcome": _shipped("outcome"),
        "Pending": _object(id=_TEXT, location=_TEXT),
        "Problem": _object(type=_TEXT, title=_TEXT, status={"type": "integer"}, detail=_TEXT),
    }
    for kind in kinds:
        schema = TypeAdapter(kind).json_schema(ref_template="#/components/schemas/{model}")
        schemas |= schema.pop("$defs", {}) | {kind.__name__: schema}
    schemas["ToolCall"]["properties"]["sources"] = submission["properties"]["sources"] | {"type": "array"}
    components = {"schemas": schemas, "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}}}
    return whole | {"components": components, "security": [{"token": []}]}


def _shipped(kind: Kind) -> JsonObject:
    schema: JsonObject = orjson.loads(shipped(kind, "json"))
    del schema["$schema"], schema["title"]
    # A later release may add to an outcome, and the gates are what refuse a field of a submission.
    del schema["additionalProperties"]
    return schema


def _object(**properties: JsonObject) -> JsonObject:
    return {"type": "object", "properties": properties, "required": [*properties]}


def _content(schema: str, media_type: str = "application/json") -> JsonObject:
    return {"content": {media_type: {"schema": {"$ref": f"#/components/schemas/{schema}"}}}}
