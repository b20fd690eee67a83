"""JSON values, their digests, and times."""

import re
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from hashlib import sha256
from typing import Annotated, Any, TypeAlias

import orjson
from msgspec import Struct, structs
from pydantic import BaseModel, ConfigDict, GetCoreSchemaHandler, PlainValidator
from pydantic_core import CoreConfig, CoreSchema, core_schema

Json: TypeAlias = Any
JsonObject: TypeAlias = dict[str, Any]

MAX_SAFE_INTEGER = 2**53 - 1
ABSENT = object()

_TIME = re.compile(r"\d{4}-\d\d-\d\d[Tt ]\d\d:\d\d(?::\d\d(?:\.\d+)?)?(?:[Zz]|[+-]\d\d(?::?\d\d)?)", re.ASCII)
_DURATION = re.compile(r"([1-9]\d{0,4})([smhd])", re.ASCII)
_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days"}


class Model(BaseModel):
    """Nothing is coerced, and a misspelt key is an error."""

    model_config = ConfigDict(strict=True, extra="forbid", frozen=True, hide_input_in_errors=True)


class Form(Struct, frozen=True, omit_defaults=True, gc=False):
    """Checked as a `Model` is, but many times quicker to make, read and encode. For what every record has."""

    @classmethod
    def __get_pydantic_core_schema__(cls, _: object, handler: GetCoreSchemaHandler) -> CoreSchema:
        fields = {
            each.name: core_schema.typed_dict_field(
                handler.generate_schema(each.type), required=each.required, validation_alias=each.encode_name
            )
            for each in structs.fields(cls)
        }
        given = core_schema.typed_dict_schema(
            fields, config=CoreConfig(strict=True, extra_fields_behavior="forbid")
        )
        return core_schema.no_info_after_validator_function(lambda checked: cls(**checked), given)


def digest(data: bytes) -> str:
    return sha256(data).hexdigest()


def digest_json(value: Json) -> str:
    """The digest of a value, whatever the order of its keys."""
    return sha256(orjson.dumps(value, option=orjson.OPT_SORT_KEYS)).hexdigest()


def pointer(parts: Iterable[str | int]) -> str:
    """An RFC 6901 JSON Pointer."""
    return "".join("/" + str(part).replace("~", "~0").replace("/", "~1") for part in parts)


def find(document: Json, pointer: str) -> Json:
    """The value at a JSON Pointer, or `ABSENT`."""
    for part in pointer.split("/")[1:]:
        step = part.replace("~1", "/").replace("~0", "~")
        if isinstance(document, dict) and step in document:
            document = document[step]
        elif isinstance(document, list) and step.isdecimal() and int(step) < len(document):
            document = document[int(step)]
        else:
            return ABSENT
    return document


def parse_time(text: object) -> datetime:
    """Read a time that states its zone, and return it in UTC."""
    if not (isinstance(text, str) and _TIME.fullmatch(text)):
        raise ValueError("must be a time with its zone, such as 2026-01-31T09:00:00Z")
    try:
        return datetime.fromisoformat(text.upper()).astimezone(UTC)
    except (ValueError, OverflowError):
        raise ValueError("is not a time that exists") from None


def format_time(time: datetime) -> str:
    return time.astimezone(UTC).isoformat().replace("+00:00", "Z")


def parse_duration(text: object) -> timedelta:
    match = _DURATION.fullmatch(text) if isinstance(text, str) else None
    if match is None:
        raise ValueError("must be a duration, such as 30s, 15m, 12h or 7d")
    return timedelta(**{_UNITS[match[2]]: int(match[1])})


def parse_moment(text: str, now: datetime) -> datetime:
    """A time with its zone, or a duration before now."""
    try:
        return now - parse_duration(text) if _DURATION.fullmatch(text) else parse_time(text)
    except ValueError:
        raise ValueError("must be a duration, such as 24h, or a time, such as 2026-01-31T09:00:00Z") from None


Time = Annotated[datetime, PlainValidator(parse_time)]
Duration = Annotated[timedelta, PlainValidator(parse_duration)]
