"""A contract, as its owner writes it. `docs/contracts.md` explains each key."""

import re
from collections.abc import Callable
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from fivegate.schemas.values import Duration, Json, Model, Time

ALLOW_EVERYONE = "allow-everyone"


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
Positive = Annotated[int, Field(gt=0)]


class RetiredValues(Model):
    """A versioned table from retired enum values to current ones."""

    field: str
    version: Positive
    map: dict[str, str]


class Limits(Model):
    # The parser gives up at 200 levels, and a provider's body adds a few of its own.
    depth: Annotated[int, Field(gt=0, le=128)] = 64
    bytes: Positive | None = None
    string: Positive | None = None
    array: Positive | None = None


class StructureTerms(Model):
    json_schema: Json = Field(alias="schema")
    intended: list[str] = []
    tools: list[str] = []
    repairs: list[Literal["reasoning", "fence"]] = []
    retired_values: list[RetiredValues] = []
    limits: Limits = Limits()


class ClaimTerms(Model):
    sources: Annotated[list[str], Field(min_length=1)] | None = None
    max_age: Duration | None = None
    value_in_source: bool = False
    optional: bool = False


class LookupTerms(Model):
    table: str
    key: Annotated[list[Cel], BeforeValidator(_as_list)]
    when: Cel | None = None
    missing: Word | None = None


class RuleTerms(Model):
    require: Cel | None = None
    python: str | None = None
    when: Cel | None = None
    message: str | None = None
    field: str | None = None

    @model_validator(mode="after")
    def _has_one_test(self) -> Self:
        if (self.require is None) == (self.python is None):
            raise ValueError("needs either 'require' or 'python'")
        return self


class EffectTerms(Model):
    command: Annotated[dict[str, Cel], Field(min_length=1)] | None = None


class ContractTerms(Model):
    id: Name
    version: Version
    owner: Annotated[str, Field(min_length=1)]
    description: str = ""
    risk: Literal["low", "medium", "high", "critical"] = "medium"
    effective_at: Time | None = None
    waive: list[Literal["tenant", "actor", "intent"]] = []
    structure: StructureTerms
    claims: dict[
        str, Annotated[ClaimTerms, BeforeValidator(lambda given: {} if given is None else given)]
    ] = {}
    fragments: str | None = None
    lookups: dict[Word, LookupTerms] = {}
    rules: dict[Word, RuleTerms] = {}
    policy: Name
    effect: EffectTerms = EffectTerms()

    @property
    def name(self) -> str:
        return f"{self.id}@{self.version}"


class PolicyRuleTerms(Model):
    when: Cel
    message: str | None = None


class PolicyTerms(Model):
    name: Name
    revision: Positive
    description: str = ""
    lookups: dict[Word, LookupTerms] = {}
    deny: dict[Word, PolicyRuleTerms] = {}
    review: dict[Word, PolicyRuleTerms] = {}
    allow: dict[Word, PolicyRuleTerms] = {}
