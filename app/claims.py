"""Claims in a Pydantic model, which `fivegate contract new` turns into a contract's."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Annotated, Any, Generic, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, Field, GetJsonSchemaHandler
from pydantic.json_schema import JsonSchemaValue

from fivegate.schemas.contracts.contract import ValueKind
from fivegate.schemas.records.submission import MAX_IDENTIFIER

T = TypeVar("T")

# Only in the schema that `contract new` reads, which takes it out again.
TERMS_KEYWORD = "x-fivegate-claim"


class Claim(BaseModel, Generic[T]):
    """A value, with how sure you are of it and where it stands."""

    model_config = ConfigDict(extra="forbid")

    status: Literal["supported", "absent", "ambiguous", "conflicting"]
    value: T | None = Field(description="Null unless the status is supported.")
    evidence_refs: list[Annotated[str, Field(max_length=MAX_IDENTIFIER)]] = Field(
        description="The ids of the sources that state it."
    )
    quote: Annotated[str, Field(max_length=2000)] | None = Field(
        description="Whole words from one of those sources, with the value among them."
    )


@dataclass(frozen=True, kw_only=True)
class FromSource:
    """In `Annotated`, marks a field that a source must state. The model's own schema does not change.

    Each argument is the contract's key of that name, and `as_` is `as`.
    """

    as_: ValueKind | None = None
    amount: Mapping[str, Any] | None = field(default=None, hash=False)
    aliases: Mapping[str, Sequence[str]] | None = field(default=None, hash=False)
    labels: Sequence[str] | None = field(default=None, hash=False)
    not_labels: Sequence[str] | None = field(default=None, hash=False)
    together: Literal["line", "paragraph"] | None = None
    sources: Sequence[str] | None = field(default=None, hash=False)
    max_age: str | None = None
    value_in_source: bool | None = None

    def __get_pydantic_json_schema__(self, schema: Any, handler: GetJsonSchemaHandler) -> JsonSchemaValue:
        said = handler(schema)
        if not getattr(getattr(handler, "generate_json_schema", None), "keeps_claims", False):
            return said
        terms = {key.rstrip("_"): value for key, value in asdict(self).items() if value is not None}
        return {**said, TERMS_KEYWORD: terms}
