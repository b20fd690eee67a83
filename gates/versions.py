"""Converts an accepted payload between a contract's versions, by the adapters that they declare."""

import re
from collections import deque
from collections.abc import Callable, Iterable
from functools import cached_property

from fivegate.gates.cel.expressions import Scope
from fivegate.gates.cel.results import Unbuildable, canonical
from fivegate.gates.semantics.command import Command
from fivegate.gates.structure.validator import Validator
from fivegate.schemas.contracts.contract import ContractTerms
from fivegate.schemas.contracts.diff import version_numbers
from fivegate.schemas.contracts.evolution import Conversion
from fivegate.schemas.errors import FivegateError
from fivegate.schemas.json_schema.inert import as_meant
from fivegate.schemas.json_schema.reader import SchemaReader
from fivegate.schemas.json_schema.shape import ANYTHING, Shape
from fivegate.schemas.mistakes import Mistake, at
from fivegate.schemas.values import Json

_MOVE = re.compile(r"\s*payload((?:\.\w+)+)\s*")


class Unconvertible(FivegateError):
    """Its message never quotes the payload."""


class VersionAdapter:
    """One direction, between two versions."""

    def __init__(self, source: ContractTerms, target: ContractTerms, conversion: Conversion) -> None:
        self.source, self.target, self._conversion = source, target, conversion

    @property
    def name(self) -> str:
        return f"{self.source.version} → {self.target.version}"

    def convert(self, payload: Json) -> Json:
        """The result fits the target's schema."""
        try:
            shape, fields, validator = self._compiled
            variables = {"payload": shape.typed(payload)}
            made: dict[str, Json] = {}
            for name, source in self._conversion.set.items():
                if not _moves_nothing(source, payload):
                    made |= canonical(fields[name].build(variables))
        except Mistake as mistake:
            raise Unconvertible(f"the adapter {self.name} does not load: {mistake}") from None
        except Unbuildable as error:
            raise Unconvertible(f"the adapter {self.name} fails on {str(error).partition(':')[0]}") from None
        if made or self._conversion.drop:
            if not isinstance(payload, dict):
                raise Unconvertible(f"the adapter {self.name} can change only an object")
            payload = {key: payload[key] for key in payload if key not in self._conversion.drop} | made
        if misfits := validator.violations(payload):
            places = ", ".join(dict.fromkeys(reason.path or "/" for reason in misfits))
            raise Unconvertible(f"what the adapter {self.name} makes does not fit the schema, at {places}")
        return payload

    @cached_property
    def _compiled(self) -> tuple[Shape, dict[str, Command], Validator]:
        shape = SchemaReader(as_meant(self.source.structure.json_schema)).shape()
        return (
            shape,
            _compile(self._conversion, shape),
            Validator(as_meant(self.target.structure.json_schema)),
        )


class Versions:
    """The versions of one contract, each with its schema in place."""

    def __init__(self, contracts: Iterable[ContractTerms]) -> None:
        newest_first = sorted(contracts, key=lambda each: version_numbers(each.version), reverse=True)
        self.terms = {each.version: each for each in newest_first}
        self.adapters: dict[tuple[str, str], VersionAdapter] = {}
        # Newest first, so that a later version can replace an earlier one's adapter.
        for own in self.terms.values():
            for version, terms in own.adapters.items():
                if (other := self.terms.get(version)) is None:
                    continue
                for source, target, conversion in (
                    (other, own, terms.incoming),
                    (own, other, terms.outgoing),
                ):
                    if conversion is not None:
                        adapter = VersionAdapter(source, target, conversion)
                        self.adapters.setdefault((source.version, target.version), adapter)

    def route(self, start: str, is_wanted: Callable[[str], bool]) -> list[VersionAdapter] | None:
        """The fewest adapters that lead to a wanted version, and among those to the newest."""
        routes: dict[str, list[VersionAdapter]] = {start: []}
        waiting = deque([start])
        while waiting:
            version = waiting.popleft()
            if is_wanted(version):
                return routes[version]
            for target in self.terms:
                if target not in routes and (adapter := self.adapters.get((version, target))):
                    routes[target] = [*routes[version], adapter]
                    waiting.append(target)
        return None


def check_adapters(terms: ContractTerms, shape: Shape) -> None:
    """As far as one contract can tell. `fivegate contract test` tries them against the other version."""
    for version, adapter in terms.adapters.items():
        with at("adapters", version):
            if version == terms.version:
                raise Mistake("is this contract's own version")
            for key, conversion, source in (
                ("from", adapter.incoming, ANYTHING),
                ("to", adapter.outgoing, shape),
            ):
                if conversion is not None:
                    with at(key):
                        _compile(conversion, source)


def _compile(conversion: Conversion, source: Shape) -> dict[str, Command]:
    with at("drop"):
        for name in conversion.drop:
            source.child(name, of="the payload")
    with at("set"):
        scope = Scope({"payload": source})
        return {
            name: Command({name: text}, scope, called="the field") for name, text in conversion.set.items()
        }


def _moves_nothing(expression: str, payload: Json) -> bool:
    """CEL has no value for "absent", so an optional field could not otherwise be renamed."""
    if not (move := _MOVE.fullmatch(expression)):
        return False
    for name in move[1].split(".")[1:]:
        if not isinstance(payload, dict) or name not in payload:
            return True
        payload = payload[name]
    return False
