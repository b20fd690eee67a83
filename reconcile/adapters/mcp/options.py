"""The options of the `mcp` adapter. `docs/reference/mcp.md` explains each key."""

from typing import Self

from pydantic import model_validator

from fivegate.reconcile.adapters.http.options import BodyStatus
from fivegate.reconcile.adapters.placeholders import KEYS
from fivegate.reconcile.adapters.receipts import Idempotency, Pointer, ReceiptOptions
from fivegate.schemas.records.submission import Identifier
from fivegate.schemas.settings.mcp import ErrorPatterns, ToolLookup
from fivegate.schemas.values import Duration, JsonObject
from fivegate.store.remote.mcp_options import ServerOptions


class Question(ToolLookup):
    key: Pointer | None = None
    receipt: ReceiptOptions | None = None
    status: BodyStatus | None = None
    conclusive_after: Duration | None = None

    @model_validator(mode="after")
    def _is_about_one_command(self) -> Self:
        if not any(f"{{{name}}}" in str(self.arguments) for name in KEYS):
            if self.key is None:
                raise ValueError(
                    "must say which command it asks about, as with {action_key} in 'arguments'; or else set "
                    "'key' to where a record holds that. Equal fields could be somebody else's record"
                )
            if self.conclusive_after:
                raise ValueError(
                    "needs {action_key} in 'arguments' to be conclusive: a list may be cut short"
                )
        return self


class McpOptions(ServerOptions):
    # For every command, in place of the tool that the model called.
    tool: Identifier | None = None
    add: JsonObject = {}
    receipt: ReceiptOptions = ReceiptOptions()
    refused: ErrorPatterns = []
    idempotency: Idempotency | None = None
    ask: Question | None = None
