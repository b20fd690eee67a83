"""What a topic's settings make of its records: an envelope for a bare response, and a bound on tenants."""

import re
from collections.abc import Collection, Mapping, Sequence
from typing import TypeAlias

import orjson
from msgspec import Struct
from msgspec.structs import replace

from fivegate.gates.structure.envelope import Opened, open_envelope
from fivegate.gates.structure.providers import FORMATS
from fivegate.schemas.contracts.contract import ContractTerms
from fivegate.schemas.mistakes import Mistake, suggestion
from fivegate.schemas.records.outcome import Reason
from fivegate.schemas.records.submission import MAX_IDENTIFIER
from fivegate.schemas.settings.inputs import Filling, InputSettings
from fivegate.schemas.values import JsonObject, pointer

# None where they could not be read.
RecordHeaders: TypeAlias = Sequence[tuple[str, bytes | None]] | None

# These would pass the outcome off as that tenant's, and give it their action key.
_IDENTITY = dict.fromkeys(("tenant", "actor", "on_behalf_of", "intent", "supersedes"))
# Control characters, and bytes that were not UTF-8.
_BINARY = re.compile(r"[\x00-\x1f\x7f\udc80-\udcff]")


class Unpacked(Struct, frozen=True):
    """A record as a JSON submission. With reasons, it is good only for its labels."""

    submission: bytes
    reasons: Sequence[Reason] = ()
    tenants: Collection[str] | None = None

    def open(self) -> Opened:
        opened = open_envelope(self.submission)
        if self.tenants is None and not self.reasons:
            return opened
        envelope, output, own = opened
        reasons, tenant = list(self.reasons or own), envelope.tenant
        if self.tenants is not None and tenant not in self.tenants:
            envelope = replace(envelope, **_IDENTITY)
            if tenant is not None or not reasons:
                whose = "with no tenant" if tenant is None else f"for the tenant '{tenant}'"
                message = f"this topic takes no submission {whose}"
                reasons.insert(0, Reason("tenant_not_allowed", "/tenant", message))
        return Opened(envelope, output, reasons)


def fill(terms: InputSettings, key: bytes | None, headers: RecordHeaders) -> tuple[bytes, list[Reason]]:
    """The envelope of a bare response, in JSON, and what is wrong with its key and headers."""
    envelope: JsonObject = {"contract": terms.contract, "format": terms.format}
    reasons = []
    places: dict[tuple[str, ...], Filling] = {(name,): each for name, each in terms.fields.items()}
    places |= {("context", name): each for name, each in terms.context.items()}
    if terms.context:
        envelope["context"] = {}
    for place, filling in places.items():
        holder = envelope["context"] if place[0] == "context" else envelope
        try:
            if (text := _text(filling, key, headers)) is not None:
                holder[place[-1]] = text
        except ValueError as complaint:
            source = "the key" if filling.source else f"the header '{filling.header}'"
            reasons.append(Reason("bad_envelope", pointer(place), f"{'.'.join(place)}: {source} {complaint}"))
    return orjson.dumps(envelope), reasons


def wrap(envelope: bytes, response: bytes | None, reasons: Sequence[Reason] = ()) -> Unpacked:
    """The response goes in as a string, so that nothing in it can reach the envelope."""
    if response is None:
        return Unpacked(envelope, [Reason("no_payload", "", "the record is a tombstone: it has no value")])
    try:
        text = response.decode()
    except UnicodeDecodeError as error:
        flaw = Reason("invalid_unicode", "", f"the response is not UTF-8, from byte {error.start}")
        return Unpacked(envelope, [*reasons, flaw])
    return Unpacked(b'%s,"output":%s}' % (envelope[:-1], orjson.dumps(text)), reasons)


def check_input(terms: InputSettings, contracts: Mapping[str, ContractTerms]) -> None:
    """Refuse settings under which every record would be rejected."""
    if terms.contract is None:
        return
    # A folder with no contracts runs those that were published from another.
    if contracts and terms.contract not in contracts:
        hint = suggestion(terms.contract, contracts)
        raise Mistake(f"there is no contract {terms.contract}{hint}", "contract")
    if terms.format not in FORMATS:
        raise Mistake(f"is not known{suggestion(terms.format or '', FORMATS)}", "format")
    needs = contracts[terms.contract].needs if contracts else []
    if missing := [name for name in needs if name not in terms.fields]:
        raise Mistake(f"{terms.contract} needs {', '.join(missing)}: add to 'fields', or to its 'waive'")
    tenant = terms.fields.get("tenant")
    if terms.tenants and (tenant is None or tenant.value not in (None, *terms.tenants)):
        raise Mistake("'fields' never gives one of these as the tenant", "tenants")


def _text(filling: Filling, key: bytes | None, headers: RecordHeaders) -> str | None:
    if filling.value is not None:
        return filling.value
    if filling.source == "key":
        found = {key}
    elif headers is None:
        raise ValueError("cannot be read, since the name of some header is not UTF-8")
    else:
        found = {value for name, value in headers if name == filling.header}
    if len(found) > 1:
        raise ValueError("is repeated, with different values")
    data = next(iter(found), None)
    if not data:
        if filling.optional:
            return None
        raise ValueError("is missing" if not found else "is null" if data is None else "is empty")
    text = data.hex() if filling.spelling == "hex" else data.decode(errors="surrogateescape")
    if len(text) > MAX_IDENTIFIER:
        raise ValueError(f"has more than {MAX_IDENTIFIER} characters")
    if _BINARY.search(text):
        raise ValueError("is binary, not text; 'as: hex' would spell it")
    return text
