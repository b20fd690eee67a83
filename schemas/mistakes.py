"""Mistakes in what people write, each with its place, in plain words."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from difflib import get_close_matches
from functools import cache
from typing import Any, TypeAlias, TypeVar, cast, get_args, get_origin

from msgspec import structs
from pydantic import ConfigDict, TypeAdapter, ValidationError
from pydantic_core import ErrorDetails

from fivegate.schemas.errors import SetupError
from fivegate.schemas.values import Form, Json, Model

Place: TypeAlias = tuple[str | int, ...]
M = TypeVar("M", bound=Model | Form)

# Spelling out an error costs a kilobyte, and one record can hold half a million unknown keys.
_MAX_EXPLAINED = 1000
_KINDS = {
    "bool_type": "must be true or false",
    "dict_type": "must be a mapping of keys to values",
    "int_type": "must be a whole number",
    "list_type": "must be a list",
    "missing": "is missing",
    "model_type": "must be a mapping of keys to values",
    "string_type": "must be a string",
}


class Mistake(SetupError):
    def __init__(self, message: str, *place: str | int) -> None:
        super().__init__(message)
        self.message, self.place = message, place

    def __str__(self) -> str:
        return f"{'.'.join(map(str, self.place))}: {self.message}" if self.place else self.message


class Untrusted(Mistake):
    """A definition that does not mean what it says. Release 0.1.0 took these, so some are published."""


_TOLERATING: ContextVar[bool] = ContextVar("tolerating", default=False)


def distrust(message: str, *place: str | int) -> None:
    """Raises `Untrusted`. Under `tolerating` it returns, and the caller goes on as 0.1.0 did."""
    if not _TOLERATING.get():
        raise Untrusted(message, *place)


@contextmanager
def tolerating() -> Iterator[None]:
    """For what is already published, which must open for its records in flight."""
    token = _TOLERATING.set(True)
    try:
        yield
    finally:
        _TOLERATING.reset(token)


@contextmanager
def at(*place: str | int) -> Iterator[None]:
    """Place the mistakes of the enclosed code within a larger document."""
    try:
        yield
    except Mistake as mistake:
        mistake.place = (*place, *mistake.place)
        raise


def suggestion(name: str, known: Iterable[str]) -> str:
    names = sorted(known)
    if close := get_close_matches(name, names, n=1):
        return f"; did you mean '{close[0]}'?"
    return f"; choose from {', '.join(names)}" if 0 < len(names) <= 12 else ""


@cache
def checker(form: type[Form]) -> TypeAdapter[Any]:
    return TypeAdapter(form, config=ConfigDict(hide_input_in_errors=True))


def validated(model: type[M], data: Json) -> M:
    kind = cast(type[Model] | type[Form], model)
    validate = checker(kind).validate_python if issubclass(kind, Form) else kind.model_validate
    try:
        return cast(M, validate(data))
    except ValidationError as error:
        raise next(explain(kind, error)) from None


def explain(model: type[Model | Form], error: ValidationError) -> Iterator[Mistake]:
    """Unknown keys come first, since a misspelt key also shows up as a missing one."""
    if error.error_count() > _MAX_EXPLAINED:
        yield Mistake(f"{error.error_count()} keys are unknown or wrong")
        return
    details = error.errors(include_url=False, include_input=False, include_context=False)
    for detail in sorted(details, key=lambda detail: detail["type"] != "extra_forbidden"):
        yield Mistake(_describe(model, detail), *(part for part in detail["loc"] if part != "[key]"))


def _describe(model: type[Model | Form], detail: ErrorDetails) -> str:
    if detail["type"] == "extra_forbidden":
        *place, key = detail["loc"]
        return "is not a known key" + suggestion(str(key)[:80], _keys_at(model, place))
    message = detail["msg"].removeprefix("Value error, ").replace("Input should", "must", 1)
    return _KINDS.get(detail["type"], message)


def _keys_at(annotation: Any, place: list[str | int]) -> list[str]:
    """The keys of the model that stands at a place. Lists and mappings of models each take one step."""
    if isinstance(annotation, type) and issubclass(annotation, Model | Form):
        fields = _fields_of(annotation)
        return _keys_at(fields[str(place[0])], place[1:]) if place else list(fields)
    within = place[1:] if get_origin(annotation) in (list, dict) else place
    return [key for argument in get_args(annotation) for key in _keys_at(argument, within)]


def _fields_of(model: type[Model] | type[Form]) -> dict[str, Any]:
    if issubclass(model, Form):
        return {field.encode_name: field.type for field in structs.fields(model)}
    return {field.alias or name: field.annotation for name, field in model.model_fields.items()}
