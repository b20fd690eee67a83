"""A contract, as its owner writes it. `docs/reference/contracts.md` explains each key."""

from functools import cached_property
from typing import Annotated, Literal, Self, TypeAlias

from pydantic import BeforeValidator, Field, model_validator

from fivegate.schemas.contracts.effect import EffectTerms
from fivegate.schemas.contracts.evolution import AdapterTerms
from fivegate.schemas.values import Duration, Json, Model, Time
from fivegate.schemas.words import Cel, CelList, Name, Positive, Version, Word

NumberFormat: TypeAlias = Literal[
    "1,250.00", "1.250,00", "1 250,00", "1 250.00", "1'250.00", "1,250/00", "1,25,000.00"
]
DEFAULT_FORMATS: tuple[NumberFormat, ...] = ("1,250.00", "1.250,00", "1 250,00")
ValueKind: TypeAlias = Literal["text", "name", "number", "percent", "date", "time", "currency"]
Phrases: TypeAlias = Annotated[list[Annotated[str, Field(pattern=r"[^\s_-]")]], Field(min_length=1)]
Choices: TypeAlias = Annotated[list[str], Field(min_length=1)]


def _or_empty(given: object) -> object:
    return {} if given is None else given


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


class AmountTerms(Model):
    scale: Annotated[int, Field(ge=0, le=15)]
    formats: Annotated[list[NumberFormat], Field(min_length=1)] | None = None
    negative: list[Literal["brackets", "trailing", "CR"]] = []


class ClaimTerms(Model):
    sources: Choices | None = None
    max_age: Duration | None = None
    value_in_source: bool = True
    read_as: ValueKind | None = Field(default=None, alias="as")
    # An empty `amount:` must not pass for no amount, which would read cents as whole units.
    amount: Annotated[AmountTerms | None, BeforeValidator(_or_empty)] = None
    aliases: dict[str, Phrases] = {}
    labels: Phrases | None = None
    not_labels: Phrases | None = None
    together: Literal["line", "paragraph"] | None = None
    optional: bool = False

    @model_validator(mode="after")
    def _is_coherent(self) -> Self:
        for key in ("amount", "read_as", "aliases", "labels", "not_labels", "together"):
            if getattr(self, key) and not self.value_in_source:
                name = key.removeprefix("read_")
                raise ValueError(
                    f"has '{name}', which is always matched, so 'value_in_source' cannot be false"
                )
        if self.aliases and self.read_as not in (None, "name"):
            raise ValueError(
                f"has 'aliases', which are matched as names, so it cannot have 'as: {self.read_as}'"
            )
        return self


class LookupTerms(Model):
    table: str
    key: CelList | None = None
    keys: Cel | None = None
    when: Cel | None = None
    missing: Word | None = None

    @model_validator(mode="after")
    def _has_one_key(self) -> Self:
        if (self.key is None) == (self.keys is None):
            raise ValueError("needs either 'key' or 'keys'")
        return self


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


class EachTerms(Model):
    path: str = Field(alias="in")
    index: Word | None = None
    lookups: dict[Word, LookupTerms] = {}
    let: dict[Word, Cel] = {}
    rules: dict[Word, RuleTerms] = {}
    yields: Annotated[dict[str, Cel], Field(min_length=1)] | None = None


class SharedTerms(Model):
    """A file in `rules/`, which contracts include."""

    description: str = ""
    include: list[Name] = []
    lookups: dict[Word, LookupTerms] = {}
    let: dict[Word, Cel] = {}
    each: dict[Word, EachTerms] = {}
    rules: dict[Word, RuleTerms] = {}


class ContractTerms(Model):
    id: Name
    version: Version
    owner: Annotated[str, Field(min_length=1)]
    description: str = ""
    risk: Literal["low", "medium", "high", "critical"] = "medium"
    effective_at: Time | None = None
    waive: list[Literal["tenant", "actor", "intent"]] = []
    releases: Choices | None = None
    structure: StructureTerms
    locales: list[str] = []
    claims: dict[str, Annotated[ClaimTerms, BeforeValidator(_or_empty)]] = {}
    fragments: str | None = None
    # The loader replaces it by what those files hold.
    include: list[Name] = []
    lookups: dict[Word, LookupTerms] = {}
    let: dict[Word, Cel] = {}
    rules: dict[Word, RuleTerms] = {}
    each: dict[Word, EachTerms] = {}
    urls: dict[str, Choices] = {}
    paths: dict[str, Choices] = {}
    follows: Name | None = None
    policy: Name
    effect: EffectTerms = EffectTerms()
    adapters: dict[Version, AdapterTerms] = {}

    @property
    def name(self) -> str:
        return f"{self.id}@{self.version}"

    @cached_property
    def needs(self) -> list[str]:
        """The fields that a submission must have."""
        return [field for field in ("tenant", "actor", "intent") if field not in self.waive]

    @property
    def tables(self) -> list[str]:
        """Every table that the contract reads."""
        groups = [self.lookups, *(each.lookups for each in self.each.values())]
        names = [lookup.table for lookups in groups for lookup in lookups.values()]
        return names if self.fragments is None else [self.fragments, *names]
