"""Gate 1: did the model finish, and is there exactly one payload, of the agreed form?"""

import orjson

from fivegate.gates.structure import calls, repairs, strict_json
from fivegate.gates.structure.providers import read_response, uses_media_type
from fivegate.gates.structure.providers.response import Embedded, Response, State, ToolCall
from fivegate.gates.structure.strict_json import Bounds, Document, Flaw
from fivegate.gates.structure.validator import STANDARD_FORMATS, Validator
from fivegate.gates.verdict import Findings, Verdict
from fivegate.schemas.contracts.contract import StructureTerms
from fivegate.schemas.json_schema.inert import as_meant, inert_keywords
from fivegate.schemas.json_schema.reader import SchemaReader
from fivegate.schemas.mistakes import Mistake, Place, at, distrust, suggestion
from fivegate.schemas.records.outcome import OutcomeName, Reason
from fivegate.schemas.records.record import Record
from fivegate.schemas.records.submission import MAX_IDENTIFIER, Envelope
from fivegate.schemas.values import Json, JsonObject, digest_json, pointer

UNFINISHED: dict[State, tuple[str, str]] = {
    "truncated": ("truncated", "the response was cut short"),
    "provider_error": ("provider_error", "the provider reported an error"),
    "unknown": ("unknown_state", "nothing shows that the response is complete"),
    "refused": ("refused", "the model declined to answer"),
    "filtered": ("filtered", "the provider's filter stopped the response"),
    "expired": ("provider_expired", "the provider's batch expired first"),
}
_NOT_REJECTIONS: dict[str, OutcomeName] = {
    "refused": "abstained",
    "filtered": "abstained",
    "provider_expired": "expired",
}


class Structure:
    """With `as_written`, there is no contract: any tool will do, and the schema may be open."""

    def __init__(self, terms: StructureTerms, *, as_written: bool = False) -> None:
        with at("schema"):
            self._validator = Validator(terms.json_schema)
        schema = terms.json_schema if as_written else as_meant(terms.json_schema)
        if schema is not terms.json_schema:
            self._validator = Validator(schema)
        reader = SchemaReader(schema)
        if not as_written:
            _refuse_loose_places(reader, terms.intended)
            for place, complaint in inert_keywords(reader):
                distrust(complaint, "schema", *place)
        self.shape = reader.shape()
        with at("retired_values"):
            self._retirements = repairs.Retirements(terms.retired_values, self.shape)
        self._tools = None if as_written else frozenset(terms.tools)
        self._has_no_parameters = not self.shape.fields and self.shape.others is None
        self._repairs = terms.repairs
        self._max_bytes = terms.limits.bytes
        self._bounds = Bounds(**terms.limits.model_dump(exclude={"bytes"}, exclude_none=True))
        self._used: JsonObject = {
            "schema_digest": digest_json(terms.json_schema),
            "validator": self._validator.settings,
        }

    def judge(self, record: Record, output: Document) -> Verdict:
        made: list[JsonObject] = []
        findings: Findings = {}
        try:
            if self._max_bytes and len(record.arrival.value) > self._max_bytes:
                raise Flaw("limit_exceeded", f"this contract takes at most {self._max_bytes} bytes")
            found, outer_flaw = self._find_payload(record.envelope, output, findings)
            parsed, made = (Document(found.value), []) if isinstance(found, Embedded) else self._parse(found)
            payload, payload_json = strict_json.checked_and_written(parsed.value, self._bounds)
            if unplaced := parsed.flaw or outer_flaw:
                raise unplaced
        except Flaw as flaw:
            reason = Reason(flaw.code, flaw.path, flaw.message)
            return Verdict(self._used, [reason], _NOT_REJECTIONS.get(flaw.code), findings | {"repairs": made})

        violations = self._validator.violations(payload)
        if violations:
            payload, mapped = self._retirements.apply(payload, violations[0])
            if mapped:
                made += mapped
                payload_json = orjson.dumps(payload)
                violations = self._validator.violations(payload)
        # `checked` returns the very same value only if it holds no fractions.
        if not violations and payload is not parsed.value:
            violations = self._validator.unsafe_integers(payload)
        if violations:
            return Verdict(self._used, violations, None, findings | {"repairs": made})
        return Verdict(self._used, (), None, findings | {"payload_json": payload_json, "repairs": made})

    def violations(self, payload: Json) -> list[Reason]:
        """For a payload that has been completed since this gate passed it."""
        try:
            payload = strict_json.checked(payload, self._bounds)
        except Flaw as flaw:
            return [Reason(flaw.code, flaw.path, flaw.message)]
        return self._validator.violations(payload) or self._validator.unsafe_integers(payload)

    def _find_payload(
        self, envelope: Envelope, output: Document, findings: Findings
    ) -> tuple[str | Embedded, Flaw | None]:
        """Adds which call it was to `findings`."""
        format = envelope.format or "text"
        if envelope.media_type is not None and not uses_media_type(format, envelope.media_type):
            raise Flaw("wrong_media_type", f"the format {format} does not use {envelope.media_type}")
        if format == "text" and envelope.call is not None:
            raise Flaw("no_payload", "the format text has no tool calls; leave out 'call', or give 'format'")
        if format == "text" and not isinstance(output.value, str):
            return Embedded(output.value), output.flaw
        response = read_response(format, output.value, output.flaw)
        if response.state != "complete":
            code, message = UNFINISHED[response.state]
            raise Flaw(code, f"{message} ({response.signal})" if response.signal else message)
        if not response.calls and envelope.call is None:
            return _only_text(response), response.flaw
        call = _only_call(response, envelope.call)
        if self._tools is not None and call.name not in self._tools:
            raise Flaw("unexpected_tool", f"the contract does not take calls to '{call.name}'")
        findings["tool"] = call.name[:MAX_IDENTIFIER].encode(errors="replace").decode()
        findings["split"] = calls.split_of(envelope, response)
        if call.arguments is None:
            raise Flaw("invalid_json", "the call was begun, and its arguments never came")
        # Where a call could have had arguments, they may have been lost.
        is_bare = call.arguments == "" and self._has_no_parameters
        return Embedded({}) if is_bare else call.arguments, response.flaw

    def _parse(self, text: str) -> tuple[Document, list[JsonObject]]:
        """Returns the repairs that it made, too."""
        try:
            return strict_json.read(text), []
        except Flaw as flaw:
            inner, made = repairs.unwrap(text, self._repairs, flaw.message)
            if not made:
                raise
        try:
            return strict_json.read(inner), made
        except Flaw as flaw:
            return Document(None, flaw), made


def _only_call(response: Response, index: int | None) -> ToolCall:
    count = len(response.calls)
    if index is not None and index >= count:
        raise Flaw("no_payload", f"there is no call {index}: the response has {count}, counted from 0")
    if index is None and count > 1:
        among = " in alternative choices" if response.alternatives else ""
        raise Flaw("multiple_payloads", f"the response has {count} tool calls{among}; choose one with 'call'")
    return response.calls[index or 0]


def _only_text(response: Response) -> str:
    answers = [text for text in response.texts if text and not text.isspace()]
    if not answers:
        raise Flaw("no_payload", "the response has no text and no tool call")
    if len(answers) > 1:
        raise Flaw("multiple_payloads", f"the response has {len(answers)} separate texts")
    return answers[0]


def _refuse_loose_places(reader: SchemaReader, intended: list[str]) -> None:
    loose: dict[Place, str] = {
        place: f"the format '{name}' is unknown, so nothing checks it{suggestion(name, STANDARD_FORMATS)}"
        for place, name in reader.formats()
        if name not in STANDARD_FORMATS
    }
    for place, complaint in reader.open_places():
        loose.setdefault(place, complaint)
    for place, complaint in loose.items():
        name = "#" + pointer(place)
        if name not in intended:
            raise Mistake(f'{complaint} (or list "{name}" under structure.intended)', "schema", *place)
