"""Claims: fields that a source must bear out. A wrapped one also says how sure the model is, and where."""

from collections.abc import Mapping
from typing import NamedTuple, TypeAlias

from fivegate.schemas.contracts.contract import ClaimTerms
from fivegate.schemas.json_schema.shape import EACH, FieldPath, Shape, find, parse_path
from fivegate.schemas.mistakes import Mistake, Place, at
from fivegate.schemas.values import Json

# Its place, its terms, and its body as the model wrote it, or None where it wrote nothing.
Claim: TypeAlias = tuple[Place, ClaimTerms, Json]


class ClaimField(NamedTuple):
    name: str
    path: FieldPath
    terms: ClaimTerms
    value: Shape
    # As {status, value, evidence_refs}, and not a plain field.
    is_wrapped: bool


class Claims:
    """Its methods are about wrapped claims. To them, a plain field is a value like any other."""

    def __init__(self, terms: Mapping[str, ClaimTerms], shape: Shape) -> None:
        self.fields: list[ClaimField] = []
        self._terms: dict[FieldPath, ClaimTerms] = {}
        self.value_shape = shape
        for name, claim in terms.items():
            with at(name):
                path = parse_path(name)
                if any(path[: len(other.path)] == other.path[: len(path)] for other in self.fields):
                    raise Mistake("overlaps another claim")
                value = shape.at(path)
                if is_wrapped := _is_wrapper(value):
                    for part in ("status", "evidence_refs"):
                        value.child(part, of="a claim needs status, value and evidence_refs, but this")
                    value, self._terms[path] = value.child("value", of=name), claim
                    unwrapped = value.or_null() if claim.optional else value.without_null()
                    self.value_shape = self.value_shape.replacing(path, unwrapped)
            self.fields.append(ClaimField(name, path, claim, value, is_wrapped))
        # Most claims are fields of the payload itself, and need no walk.
        self._flat = all(len(path) == 1 and path != (EACH,) for path in self._terms)

    def of(self, payload: Json) -> list[Claim]:
        if self._flat and isinstance(payload, dict):
            return [(path, terms, payload.get(path[0])) for path, terms in self._terms.items()]
        return [
            (place, terms, body) for path, terms in self._terms.items() for place, body in find(payload, path)
        ]

    def values(self, payload: Json) -> Json:
        """The payload, with each claim replaced by its value."""
        if self._flat and isinstance(payload, dict):
            values = payload.copy()
            for (name,) in self._terms:
                body = payload.get(name)
                values[name] = body.get("value") if isinstance(body, dict) else None
            return values
        for path in self._terms:
            payload = _unwrapped(payload, path)
        return payload

    def is_claim(self, path: FieldPath) -> bool:
        return path in self._terms

    def enclosing(self, path: FieldPath) -> FieldPath:
        """The claim that a path leads into, or else the path itself."""
        return next((claim for claim in self._terms if path[: len(claim)] == claim), path)

    def in_payload(self, path: FieldPath, place: Place) -> Place:
        """Where the payload has what `values` has at a place on this path."""
        depth = len(self.enclosing(path))
        return place if depth == len(path) else (*place[:depth], "value", *place[depth:])


def _is_wrapper(shape: Shape) -> bool:
    is_open = shape.others is not None and "object" in (shape.kinds or {"object"})
    return is_open or "evidence_refs" in shape.fields or {"status", "value"} <= shape.fields.keys()


def _unwrapped(value: Json, path: FieldPath) -> Json:
    if not path:
        return value.get("value") if isinstance(value, dict) else None
    if path[0] == EACH:
        return [_unwrapped(item, path[1:]) for item in value] if isinstance(value, list) else value
    if not isinstance(value, dict) or (path[1:] and path[0] not in value):
        return value
    return {**value, path[0]: _unwrapped(value.get(path[0]), path[1:])}
