"""Systems of record, as the settings declare them. `docs/reference/systems.md` explains each key."""

from datetime import timedelta
from typing import Annotated, Literal

from pydantic import ConfigDict, Field

from fivegate.schemas.values import Duration, JsonObject, Model
from fivegate.schemas.words import Name

Pointer = Annotated[str, Field(pattern=r"^(/.*)?$")]


class Trial(Model):
    """A stable share of tenants or intents goes to another system."""

    system: Name
    percent: Annotated[int, Field(ge=0, le=100)]
    by: Literal["tenant", "intent"] = "intent"


class SystemSettings(Model):
    """Any other key is the adapter's, and is checked when the adapter is opened."""

    model_config = ConfigDict(extra="allow")

    adapter: str
    concurrency: Annotated[int, Field(gt=0, le=1000)] = 32
    timeout: Duration = timedelta(seconds=10)
    patience: Duration = timedelta(minutes=1)
    give_up_after: Duration = timedelta(days=1)
    # From a place in the command to the place where the system holds it. Default: every field, as named.
    compare: Annotated[dict[Pointer, Pointer], Field(min_length=1)] | None = None
    ignore_case: bool = False
    numbers_as_text: bool = False
    trial: Trial | None = None

    @property
    def options(self) -> JsonObject:
        return self.model_extra or {}

    def __repr_args__(self) -> list[tuple[str, str]]:
        # The options hold secrets.
        return [("adapter", self.adapter)]
