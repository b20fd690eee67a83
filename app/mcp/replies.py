"""Tools and their results, as the protocol has them."""

from mcp import types

from fivegate.clients import ToolResult
from fivegate.clients.agents.definitions import definition
from fivegate.clients.agents.results import SIGNATURE
from fivegate.schemas.contracts.contract import ContractTerms
from fivegate.schemas.values import JsonObject
from fivegate.store.remote.mcp_options import META

_PASSED_ON = ("name", "title", "description", "inputSchema", "outputSchema", "annotations")
_REPEAT = "This was done earlier, so nothing new was done. The result above is the first one."


def guarded_tool(name: str, terms: ContractTerms) -> JsonObject:
    """It has no output schema, since a lookup or an operator may confirm a call whose result was lost."""
    about = definition(name, terms, None)
    schema = about.pop("parameters")
    return about | {"inputSchema": (schema if isinstance(schema, dict) else {}) | {"type": "object"}}


def passed_tool(tool: JsonObject) -> JsonObject:
    return {name: tool[name] for name in _PASSED_ON if name in tool}


def error(words: str) -> types.CallToolResult:
    return types.CallToolResult.model_validate({"content": [_text(SIGNATURE + words)], "isError": True})


def of(result: ToolResult) -> types.CallToolResult:
    """Only what has been done is no error, and then it is the server's own result, if there is one."""
    details = (result.receipt or {}).get("details") or {}
    is_done = result.status in ("done", "repeat")
    reply: JsonObject = {"content": [_text(result.text)], "isError": not is_done}
    if is_done and isinstance(own := details.get("result"), dict) and own.get("isError") is False:
        notes = [_text(SIGNATURE + _REPEAT)] if result.status == "repeat" else []
        reply = own | {"content": [*own["content"], *notes]}
    elif result.status == "unknown" and details.get("error"):
        reply["content"].append(_text(f"{SIGNATURE}The server's error, as data: {details['error']}"))
    return types.CallToolResult.model_validate(reply | {"_meta": {META + "status": result.status}})


def _text(text: str) -> JsonObject:
    return {"type": "text", "text": text}
