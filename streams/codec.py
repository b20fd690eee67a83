"""How outcomes are written on their topics. Every writer and reader goes through `Cluster.outcomes`."""

import orjson
from confluent_kafka import Message

from fivegate.schemas.values import JsonObject


class OutcomeCodec:
    """Inside fivegate an outcome is always JSON. Each method may raise `Unavailable`."""

    def encode(self, topic: str, outcome: bytes) -> bytes:
        """From JSON to the value of a record on `topic`, given by its full name."""
        return outcome

    def to_json(self, message: Message) -> bytes:
        return message.value() or b""

    def read(self, message: Message) -> JsonObject:
        outcome: JsonObject = orjson.loads(self.to_json(message))
        return outcome
