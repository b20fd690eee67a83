"""Avro's binary encoding. The registry's own serializers would parse a schema for each record."""

from functools import lru_cache
from io import BytesIO
from typing import Any

import fastavro
import orjson

from fivegate.schemas.values import Json, JsonObject
from fivegate.streams.encodings.frames import BadFrame


def write(schema: str, fields: JsonObject) -> bytes:
    buffer = BytesIO()
    fastavro.schemaless_writer(buffer, _parsed(schema), fields, strict_allow_default=True)
    return buffer.getvalue()


def read(schema: str, body: bytes) -> JsonObject:
    """By the writer's schema alone: resolving it against ours would drop a misspelt field in silence."""
    buffer = BytesIO(body)
    try:
        fields: Any = fastavro.schemaless_reader(buffer, _parsed(schema))
    except Exception:
        raise BadFrame("the bytes are not Avro of the schema that they name") from None
    if buffer.read(1):
        raise BadFrame("there are bytes after the end of the Avro record")
    return dict(fields)


@lru_cache(256)
def misfit(writers: str, ours: str) -> str | None:
    """The first place where a schema has what ours has not. Such a schema could make a few bytes endless."""
    try:
        return _misfit(orjson.loads(writers), orjson.loads(ours), "", may_be_empty=False)
    except (ValueError, LookupError, TypeError, RecursionError):
        return ""


def _misfit(theirs: Json, ours: Json, place: str, *, may_be_empty: bool) -> str | None:
    ours = ours[-1] if isinstance(ours, list) else ours
    if isinstance(theirs, list):
        places = (_misfit(branch, ours, place, may_be_empty=bool(place)) for branch in theirs)
        return next((each for each in places if each is not None), None)
    kind = _kind(theirs)
    if kind == "null" and may_be_empty:
        return None
    if kind != _kind(ours):
        return place
    if kind == "array":
        return _misfit(theirs["items"], ours["items"], place, may_be_empty=False)
    if kind == "record":
        known = {field["name"]: field["type"] for field in ours["fields"]}
        for field in theirs["fields"]:
            inner = f"{place}/{field['name']}"
            if field["name"] not in known:
                return inner
            if found := _misfit(field["type"], known[field["name"]], inner, may_be_empty=False):
                return found
        return None if theirs["fields"] else place
    return None


def _kind(schema: Json) -> str:
    """What a value of this type is, once it is JSON."""
    kind = schema if isinstance(schema, str) else schema.get("logicalType") or schema["type"]
    if kind in ("enum", "uuid", "timestamp-millis", "timestamp-micros"):
        return "string"
    return "int" if kind == "long" else str(kind)


@lru_cache(256)
def _parsed(schema: str) -> Any:
    return fastavro.parse_schema(orjson.loads(schema))
