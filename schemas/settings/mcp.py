"""What the settings say of MCP, besides systems. `docs/reference/mcp.md` explains each key."""

import re
from datetime import timedelta
from typing import Annotated, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from fivegate.schemas.records.submission import Identifier
from fivegate.schemas.settings.systems import Pointer
from fivegate.schemas.values import Duration, JsonObject, Model
from fivegate.schemas.words import Name

ADAPTER = "mcp"


def _pattern(text: str) -> str:
    try:
        matches_anything = re.search(text, "")
    except re.error as error:
        raise ValueError(f"is not a regular expression: {error}") from None
    if matches_anything:
        raise ValueError("would match every error, and so a crash too")
    return text


# Searched for in the text of a tool's error.
ErrorPatterns = Annotated[
    list[Annotated[str, AfterValidator(_pattern)]],
    BeforeValidator(lambda given: [given] if isinstance(given, str) else given),
]


class ToolLookup(Model):
    """A call that changes nothing."""

    tool: Identifier
    arguments: JsonObject = {}
    # Where in the result the records are.
    at: Pointer = ""
    absent: ErrorPatterns = []


class ToolTable(ToolLookup):
    system: Name


class GatewaySettings(Model):
    passed: dict[Name, list[Identifier]] = Field(default={}, alias="pass")
    repeat_window: Duration = timedelta(minutes=10)

    @property
    def systems_by_tool(self) -> dict[str, str]:
        return {tool: system for system, tools in self.passed.items() for tool in tools}

    @model_validator(mode="after")
    def _has_one_system_a_tool(self) -> Self:
        for system, tools in self.passed.items():
            for tool in tools:
                if (other := self.systems_by_tool[tool]) != system:
                    raise ValueError(f"passes '{tool}' to both {system} and {other}; keep one")
        return self
