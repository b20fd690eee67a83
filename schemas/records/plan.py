"""How a command is to be carried out, and what it costs."""

from typing import Literal, NotRequired, TypeAlias, TypedDict

from fivegate.schemas.values import Json

Period: TypeAlias = Literal["day", "week", "month", "year", "lifetime"]
Edits: TypeAlias = Literal["replace", "further", "consumer"]


class Charge(TypedDict):
    """One budget's terms, worked out for one command."""

    budget: str
    scope: str
    period: Period
    time_zone: str
    amount: int
    limit: int | None
    price: Json
    actual: str | None


class Plan(TypedDict):
    """All that the ledger needs to know of the contract."""

    system: str
    # The digest of `effect.unique`.
    entity: str | None
    # The digest of `effect.entity`.
    changes: NotRequired[str]
    edits: Edits
    charges: list[Charge]
    # The action key of the effect that this one follows in a chain, and the contract that comes next.
    follows: str | None
    then: str | None
