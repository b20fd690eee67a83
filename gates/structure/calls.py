"""The intents of a response's tool calls. `each_call` derives them, and the gate knows them again."""

import re
from collections import Counter
from collections.abc import Sequence

from fivegate.gates.structure import strict_json
from fivegate.gates.structure.providers.response import Embedded, Response, ToolCall
from fivegate.gates.structure.strict_json import Bounds, Flaw
from fivegate.schemas.json_schema.shape import ANYTHING
from fivegate.schemas.records.record import Split
from fivegate.schemas.records.submission import MAX_IDENTIFIER, Envelope, action_key
from fivegate.schemas.values import Json, digest_json

# Each submission holds the whole response, so their size grows with the square of the calls.
MAX_CALLS = 64

_DIGITS = 16
_DERIVED = re.compile(rf"(.+)#[0-9a-f]{{{_DIGITS}}}", re.DOTALL)
# An intent this long may be cut to make room for its digest, which then cannot be worked out from it.
_CUT_INTENT = MAX_IDENTIFIER - _DIGITS - 1


def call_intents(intent: str, calls: Sequence[ToolCall]) -> list[str]:
    """Keys and ledgers hold these, so a call's must never change.

    It follows the arguments alone, unless the response gives the same ones to several tools.
    """
    arguments = [*map(_arguments, calls)]
    plain = [_derived(intent, each) for each in arguments]
    tools = Counter(each for each, _ in {(each, call.name) for each, call in zip(plain, calls, strict=True)})
    return [
        _derived(intent, given, ascii(call.name)) if tools[own] > 1 and len(intent) < _CUT_INTENT else own
        for call, given, own in zip(calls, arguments, plain, strict=True)
    ]


def split_of(envelope: Envelope, response: Response) -> Split | None:
    """None unless the submission's intent was derived from the call that it names."""
    if envelope.call is None or envelope.contract is None or len(response.calls) > MAX_CALLS:
        return None
    if not (derived := _DERIVED.fullmatch(envelope.intent or "")):
        return None
    intent, call = derived[1], response.calls[envelope.call]
    arguments = _arguments(call)
    plain = derived[0] if len(intent) >= _CUT_INTENT else _derived(intent, arguments)
    if derived[0] not in (plain, _derived(intent, arguments, ascii(call.name))):
        return None
    if response.alternatives:
        raise Flaw("multiple_payloads", "the calls are alternative choices, so they cannot be split")
    mark = _mark(call.name, arguments)
    beside = {mark_of(each) for each in response.calls if each.name == call.name}
    key = action_key(envelope.tenant, envelope.contract, intent)
    return Split(intent, key, mark, tuple(sorted(beside - {mark})), None if plain == derived[0] else plain)


def mark_of(call: ToolCall) -> str:
    return _mark(call.name, _arguments(call))


def marked(name: str, mark: str) -> str:
    return f"{name[: MAX_IDENTIFIER - len(mark) - 1]}#{mark}"


def _derived(intent: str, *parts: Json) -> str:
    return marked(intent, digest_json([intent, *parts])[:_DIGITS])


def _mark(tool: str, arguments: Json) -> str:
    return digest_json([ascii(tool), arguments])[:_DIGITS]


def _arguments(call: ToolCall) -> Json:
    """Spacing, the order of keys and the provider's call id all change between retries, and do not count."""
    if (given := call.arguments) is None:
        return None
    try:
        value = given.value if isinstance(given, Embedded) else strict_json.read(given or "{}").value
        return ANYTHING.typed(strict_json.checked(value, Bounds(depth=128)))
    except Flaw:
        return ascii(given) if isinstance(given, str) else None
