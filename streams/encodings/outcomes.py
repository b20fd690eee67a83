"""How outcomes are written on their topics. Every writer and reader goes through `Cluster.outcomes`."""

import orjson
from confluent_kafka import Message

from fivegate.schemas.errors import SetupError
from fivegate.schemas.values import JsonObject
from fivegate.streams.encodings import avro
from fivegate.streams.encodings.frames import MAGIC, BadFrame, Frames, shipped

# Their shape is a contract's or an adapter's, so in Avro they are JSON text.
_FREE_FORM = ("payload", "repairs", "trail", "command", "duplicate_of", "receipt", "ledger")


class OutcomeCodec:
    """Inside fivegate an outcome is always JSON. With a registry, each method may raise `Unavailable`."""

    def __init__(self, frames: Frames | None) -> None:
        self._frames = frames

    def encode(self, topic: str, outcome: bytes) -> bytes:
        """From JSON to the value of a record on `topic`, given by its full name."""
        if self._frames is None or (encoding := self._frames.settings.outcomes) is None:
            return outcome
        frame = self._frames.frame(topic, "outcome", encoding)
        if encoding == "json":
            return frame + outcome
        fields = orjson.loads(outcome)
        fields |= {
            name: orjson.dumps(fields[name]).decode() for name in _FREE_FORM if fields[name] is not None
        }
        return frame + avro.write(shipped("outcome", "avro"), fields)

    def to_json(self, message: Message) -> bytes:
        """Each record says how it is written, so a topic stays readable when the setting changes."""
        value = message.value() or b""
        if not value.startswith(MAGIC):
            return value
        try:
            if self._frames is None:
                raise BadFrame("it is in Confluent's frame")
            schema, body = self._frames.open(value)
            if schema is None:
                return body
            fields = avro.read(schema, body)
        except BadFrame as error:
            raise SetupError(
                f"cannot read {message.topic()}:{message.partition()}:{message.offset()}: {error}; "
                "schema_registry.url must name the registry that it was written with"
            ) from None
        return orjson.dumps(
            fields | {name: orjson.Fragment(fields[name]) for name in _FREE_FORM if fields[name]}
        )

    def read(self, message: Message) -> JsonObject:
        outcome: JsonObject = orjson.loads(self.to_json(message))
        return outcome
