"""The settings for a Schema Registry. `docs/reference/records.md` explains each key."""

from typing import Annotated, Literal, TypeAlias

from pydantic import Field

from fivegate.schemas.values import Model

Encoding: TypeAlias = Literal["avro", "json"]


class SchemaRegistrySettings(Model):
    url: Annotated[str, Field(pattern=r"^https?://", repr=False)]
    client: dict[str, str | int | bool] = Field(default={}, repr=False)
    # What fivegate writes. None is plain JSON, with no frame.
    submissions: Encoding | None = None
    outcomes: Encoding | None = None
    registers: bool = Field(default=True, alias="register")
