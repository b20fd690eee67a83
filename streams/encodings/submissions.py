"""Submissions in a frame. The gates judge them as the JSON that they stand for."""

from decimal import Decimal

import orjson

from fivegate.gates.structure import strict_json
from fivegate.gates.structure.strict_json import Flaw
from fivegate.schemas.values import Json
from fivegate.streams.encodings import avro
from fivegate.streams.encodings.frames import BadFrame, Frames, shipped


def decode(frames: Frames, value: bytes) -> tuple[bytes, bytes | None]:
    """The submission in JSON, and its envelope alone if it has one."""
    schema, body = frames.open(value)
    if schema is None:
        try:
            fields = strict_json.read(body).value
            return body, _dumps({name: fields[name] for name in fields if name != "output"})
        except (Flaw, TypeError, IndexError):
            # The structure gate will say what is wrong with it.
            return body, None
    if (place := avro.misfit(schema, shipped("submission", "avro"))) is not None:
        raise BadFrame(f"its Avro schema is not that of a submission, at {place or '/'}")
    fields = avro.read(schema, body)
    if (context := fields.get("context")) is not None:
        try:
            # Once it is known to be one value, it can add nothing to the envelope around it.
            strict_json.read(context)
        except Flaw as flaw:
            raise BadFrame(f"context: {flaw.message}") from None
        fields["context"] = orjson.Fragment(context)
    submission = orjson.dumps(fields)
    fields.pop("output", None)
    return submission, orjson.dumps(fields)


def encode(frames: Frames | None, topic: str, submission: bytes) -> bytes:
    """As the settings ask. Raises `BadFrame` for what Avro cannot hold unchanged."""
    if frames is None or (encoding := frames.settings.submissions) is None:
        return submission
    frame = frames.frame(topic, "submission", encoding)
    if encoding == "json":
        return frame + submission
    try:
        fields = strict_json.parse(submission)
        if isinstance(fields.get("output"), dict | list):
            fields["output"] = _dumps(fields["output"]).decode()
        if fields.get("context") is not None:
            fields["context"] = _dumps(fields["context"]).decode()
        return frame + avro.write(shipped("submission", "avro"), fields)
    except (Flaw, AttributeError, ValueError, TypeError, OverflowError):
        raise BadFrame("it does not fit the Avro schema; `fivegate check` says why") from None


def _dumps(value: Json) -> bytes:
    """Fractions keep their digits."""
    return orjson.dumps(value, default=_digits)


def _digits(number: Decimal) -> orjson.Fragment:
    return orjson.Fragment(str(number))
