"""How a contract's versions succeed each other: adapters between them, and their retirement."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from fivegate.schemas.values import Model, Time
from fivegate.schemas.words import Cel, Positive


class Conversion(Model):
    """A field that is neither set nor dropped stays as it is."""

    set: dict[str, Cel] = {}
    drop: list[str] = []


class AdapterTerms(Model):
    """Between the contract that holds it and one other version."""

    incoming: Conversion | None = Field(default=None, alias="from")
    outgoing: Conversion | None = Field(default=None, alias="to")

    @model_validator(mode="after")
    def _has_a_direction(self) -> Self:
        if self.incoming is None and self.outgoing is None:
            raise ValueError("needs 'from', 'to' or both")
        return self


class RetirementTerms(Model):
    """Kept apart from the contract, which never changes. The highest revision rules, and null lifts it."""

    at: Time | None
    advice: Annotated[str, Field(max_length=200)] = ""
    revision: Positive = 1
