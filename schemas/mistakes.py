"""Mistakes in what people write, each with its place, in plain words."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from typing import TypeAlias, TypeVar

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from fivegate.schemas.errors import SetupError
from fivegate.schemas.values import Json, Model

Place: TypeAlias = tuple[str | int, ...]
M = TypeVar("M", bound=Model)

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


def validated(model: type[M], data: Json) -> M:
    try:
        return model.model_validate(data)
    except ValidationError as error:
        raise next(explain(model, error)) from None


def explain(model: type[Model], error: ValidationError) -> Iterator[Mistake]:
    """Unknown keys come first, since a misspelt key also shows up as a missing one."""
    details = error.errors(include_url=False, include_input=False, include_context=False)
    for detail in sorted(details, key=lambda detail: detail["type"] != "extra_forbidden"):
        yield Mistake(_describe(model, detail), *(part for part in detail["loc"] if part != "[key]"))


def _describe(model: type[Model], detail: ErrorDetails) -> str:
    if detail["type"] == "extra_forbidden":
        keys = {
            field.alias or name
            for sibling in Model.__subclasses__()
            if sibling.__module__ == model.__module__ or sibling.__module__.endswith(".tables")
            for name, field in sibling.model_fields.items()
        }
        key = str(detail["loc"][-1])
        return "is not a known key" + suggestion(key[:80], keys - {key})
    message = detail["msg"].removeprefix("Value error, ").replace("Input should", "must", 1)
    return _KINDS.get(detail["type"], message)
