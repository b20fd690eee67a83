"""Options that our adapters share: where a receipt is, and whether a repeat is safe."""

from typing import Annotated

from pydantic import AfterValidator

from fivegate.reconcile.adapters.interface import Receipt
from fivegate.schemas.records.submission import MAX_IDENTIFIER
from fivegate.schemas.values import ABSENT, MAX_SAFE_INTEGER, Duration, Json, Model, find


def _pointer(text: str) -> str:
    if text[:1] not in ("", "/"):
        raise ValueError("must be a JSON Pointer, such as /data/id")
    return text


Pointer = Annotated[str, AfterValidator(_pointer)]


class Idempotency(Model):
    honoured_for: Duration


class ReceiptOptions(Model):
    """Where in a reply or a row each part is."""

    id: Pointer = "/id"
    details: dict[str, Pointer] = {}
    usage: dict[str, Pointer] = {}

    def read(self, document: Json) -> Receipt:
        details = {
            name: value
            for name, place in self.details.items()
            if (value := find(document, place)) is not ABSENT
        }
        usage = {name: find(document, place) for name, place in self.usage.items()}
        # Part of the usage would be settled as if it were the whole.
        is_whole = usage and all(type(it) is int and 0 <= it <= MAX_SAFE_INTEGER for it in usage.values())
        return Receipt(_identifier(find(document, self.id)), details, usage if is_whole else None)


def _identifier(value: Json) -> str | None:
    text = str(value) if type(value) in (str, int) else ""
    return text if 0 < len(text) <= MAX_IDENTIFIER and "\0" not in text else None
