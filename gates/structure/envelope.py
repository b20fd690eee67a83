"""The structure gate's first step: from bytes to an envelope and the output inside it."""

from itertools import islice
from typing import NamedTuple

from pydantic import ValidationError

from fivegate.gates.structure import strict_json
from fivegate.gates.structure.providers import FORMATS
from fivegate.gates.structure.strict_json import Bounds, Document, Flaw
from fivegate.schemas.mistakes import checker, explain, suggestion
from fivegate.schemas.records.outcome import MAX_REASONS, Reason
from fivegate.schemas.records.submission import MAX_IDENTIFIER, Envelope
from fivegate.schemas.values import Json, JsonObject, pointer

_check = checker(Envelope).validator.validate_python
_BOUNDS = Bounds(depth=64)
_LABELS = ("id", "contract", "tenant", "actor", "intent", "release", "language", "channel")


class Opened(NamedTuple):
    """With reasons, the envelope holds only the labels that could be saved."""

    envelope: Envelope
    output: Document
    reasons: list[Reason]


def open_envelope(data: bytes) -> Opened:
    if not data:
        return _refused({}, [_bad("", "the record is empty")])
    try:
        document = strict_json.read(data)
    except Flaw as unreadable:
        code = "limit_exceeded" if unreadable.code == "limit_exceeded" else "bad_envelope"
        return _refused({}, [Reason(code, "", f"the submission: {unreadable.message}")])
    if not isinstance(fields := document.value, dict):
        return _refused({}, [_bad("", "a submission is a JSON object")])

    # What is wrong inside the output is the model's doing, and is judged later.
    output = fields.pop("output", None)
    try:
        envelope = _check(strict_json.checked(fields, _BOUNDS))
    except Flaw as own:
        return _refused(fields, [_bad(own.path, own.message)])
    except ValidationError as error:
        mistakes = islice(explain(Envelope, error), MAX_REASONS)
        return _refused(fields, [_bad(pointer(mistake.place), str(mistake)) for mistake in mistakes])
    return Opened(envelope, Document(output, document.flaw), _misfits(envelope, output))


def _misfits(envelope: Envelope, output: Json) -> list[Reason]:
    reasons = []
    if not isinstance(output, (str, dict, list)):
        reasons.append(_bad("/output", "output: must be the response, as a string or as its JSON"))
    if envelope.format is not None and envelope.format not in FORMATS:
        reasons.append(_bad("/format", f"format: is not known{suggestion(envelope.format, FORMATS)}"))
    if envelope.supersedes is not None and envelope.supersedes == envelope.intent:
        reasons.append(_bad("/supersedes", "supersedes: an edit needs a new intent of its own"))
    seen = set()
    for index, source in enumerate(envelope.sources or ()):
        if source.id in seen:
            reasons.append(_bad(f"/sources/{index}/id", f"two sources have the id '{source.id}'"))
        seen.add(source.id)
    return reasons


def _bad(path: str, message: str) -> Reason:
    return Reason("bad_envelope", path, message)


def _refused(fields: JsonObject, reasons: list[Reason]) -> Opened:
    labels = {
        name: label
        for name in _LABELS
        if isinstance(label := fields.get(name), str)
        and 0 < len(label) <= MAX_IDENTIFIER
        and label.isprintable()
    }
    return Opened(_check(labels), Document(None), reasons)
