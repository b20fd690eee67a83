"""A project's `fivegate.yaml`. `docs/reference/settings.md` explains each key."""

from datetime import timedelta
from typing import Annotated, Self

from pydantic import Field, field_validator, model_validator

from fivegate.schemas.settings.api import ApiSettings
from fivegate.schemas.settings.console import ConsoleSettings
from fivegate.schemas.settings.encodings import SchemaRegistrySettings
from fivegate.schemas.settings.inputs import Inputs, RawSettings
from fivegate.schemas.settings.kafka_client import refuse_reserved
from fivegate.schemas.settings.mcp import ADAPTER, GatewaySettings
from fivegate.schemas.settings.objects import ObjectSettings
from fivegate.schemas.settings.systems import SystemSettings
from fivegate.schemas.settings.tables import TableSettings
from fivegate.schemas.values import Duration, Model
from fivegate.schemas.words import Name

MIB = 2**20
_DEFAULT_SUBMISSION_BYTES = 4 * MIB
# The most that Confluent Cloud's Basic and Standard clusters and MSK Serverless let a topic take.
_MANAGED_MESSAGE_BYTES = 8 * MIB


class KafkaSettings(Model):
    servers: str | None = None
    prefix: Annotated[str, Field(pattern=r"^[A-Za-z0-9._-]{0,100}$")] = "fivegate."
    partitions: Annotated[int, Field(gt=0)] = 4
    replication: Annotated[int, Field(gt=0)] | None = None
    instance: str | None = None
    client: dict[str, str | int | bool] = Field(default={}, repr=False)

    @field_validator("client")
    @classmethod
    def _keeps_the_promise(cls, client: dict[str, str | int | bool]) -> dict[str, str | int | bool]:
        refuse_reserved(client)
        return client


class Settings(Model):
    kafka: KafkaSettings = KafkaSettings()
    inputs: Inputs = {}
    raw: RawSettings = RawSettings()
    schema_registry: SchemaRegistrySettings | None = None
    database: str | None = Field(default=None, repr=False)
    tables: dict[str, TableSettings] = {}
    objects: ObjectSettings = ObjectSettings()
    systems: dict[Name, SystemSettings] = {}
    console: ConsoleSettings = ConsoleSettings()
    api: ApiSettings = ApiSettings()
    mcp: GatewaySettings = GatewaySettings()
    max_submission_bytes: Annotated[int, Field(ge=1024, le=16 * MIB)] = _DEFAULT_SUBMISSION_BYTES
    key_window: Duration = timedelta(days=7)
    retention: Duration | None = None

    @model_validator(mode="after")
    def _names_its_mcp_servers(self) -> Self:
        named = dict.fromkeys(self.mcp.passed, "mcp.pass")
        named |= {it.mcp.system: f"tables.{name}" for name, it in self.tables.items() if it.mcp}
        for system, place in named.items():
            if system not in self.mcp_systems:
                raise ValueError(f"{place} names '{system}', which is no system with 'adapter: {ADAPTER}'")
        return self

    @property
    def mcp_systems(self) -> list[str]:
        return [name for name, system in self.systems.items() if system.adapter == ADAPTER]

    @property
    def max_record_bytes(self) -> int:
        """An outcome holds the submission, escaped to twice its size at most, a payload and a command."""
        return 4 * self.max_submission_bytes + MIB

    @property
    def max_message_bytes(self) -> int:
        """What the topics must take. A larger record is compressed, and a larger outcome cut."""
        if self.max_submission_bytes > _DEFAULT_SUBMISSION_BYTES:
            return self.max_record_bytes
        return min(self.max_record_bytes, _MANAGED_MESSAGE_BYTES)

    @property
    def key_retention(self) -> timedelta:
        """A repeat may arrive a window after the first record, and then wait a window to be judged."""
        return 2 * self.key_window
