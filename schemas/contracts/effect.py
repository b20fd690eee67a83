"""What a contract says of its effect. `docs/reference/effects.md` explains each key."""

from typing import Annotated, Self
from zoneinfo import available_timezones

from pydantic import Field, field_validator, model_validator

from fivegate.schemas.records.plan import Edits, Period
from fivegate.schemas.values import Model
from fivegate.schemas.words import Cel, CelList, ContractName, Name


class BudgetTerms(Model):
    amount: Cel
    period: Period
    time_zone: str = "UTC"
    scope: Cel | None = None
    limit: Cel | None = None
    price: Cel | None = None
    actual: Cel | None = None

    @field_validator("time_zone")
    @classmethod
    def _is_a_zone(cls, name: str) -> str:
        if name not in available_timezones():
            raise ValueError("must be a time zone, such as Europe/Berlin")
        return name


class EffectTerms(Model):
    command: Annotated[dict[str, Cel], Field(min_length=1)] | None = None
    system: Name | None = None
    unique: CelList | None = None
    entity: Cel | None = None
    sets_state: bool = False
    edits: Edits = "replace"
    budgets: dict[Name, BudgetTerms] = {}
    then: ContractName | None = None

    @model_validator(mode="after")
    def _has_its_system(self) -> Self:
        if self.edits == "consumer" and self.system is not None:
            raise ValueError("has a 'system', whose ledger handles edits, so 'edits' cannot be consumer")
        free = {"command", "system", "edits"} if self.edits == "consumer" else {"command", "system"}
        if self.system is None and (needy := sorted(self.model_fields_set - free)):
            raise ValueError(f"has '{needy[0]}', which needs a 'system'")
        if self.sets_state and self.entity is None:
            raise ValueError("has 'sets_state', which needs the 'entity' whose state it sets")
        return self
