"""The small kinds of value that contracts, policies and settings are written in."""

import re
from collections.abc import Callable
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, Field


def _like(pattern: str, example: str) -> Callable[[object], object]:
    def check(given: object) -> object:
        if not (isinstance(given, str) and re.fullmatch(pattern, given, re.ASCII)):
            raise ValueError(f"must be {example}")
        return given

    return check


def _as_source(given: object) -> object:
    """YAML reads `true` and `5` as values, but here they are expressions."""
    if isinstance(given, str) and not given.strip():
        raise ValueError("is empty")
    return str(given).lower() if isinstance(given, bool | int | float) else given


def _as_list(given: object) -> object:
    return given if isinstance(given, list) else [given]


Name = Annotated[str, BeforeValidator(_like(r"[A-Za-z0-9][\w.-]{0,99}", "a name, such as ticket-triage"))]
Word = Annotated[str, AfterValidator(_like(r"[A-Za-z]\w{0,63}", "one word, such as unknown_asset"))]
Version = Annotated[str, BeforeValidator(_like(r"\d{1,9}\.\d{1,9}\.\d{1,9}", "a version, such as 1.0.0"))]
Cel = Annotated[str, BeforeValidator(_as_source)]
CelList = Annotated[list[Cel], BeforeValidator(_as_list), Field(min_length=1)]
ContractName = Annotated[
    str,
    BeforeValidator(_like(r"[A-Za-z0-9][\w.-]{0,99}@\d{1,9}\.\d{1,9}\.\d{1,9}", "a contract, as id@version")),
]
Positive = Annotated[int, Field(gt=0)]
