"""Lookups and rules for each item of a list, at a cost that grows no faster than the list."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from itertools import takewhile
from typing import NamedTuple

from fivegate.gates.cel import effort
from fivegate.gates.cel.expressions import Scope
from fivegate.gates.cel.library import Variables
from fivegate.gates.cel.results import Unbuildable
from fivegate.gates.common.claims import Claims
from fivegate.gates.common.lookups import Answers, Asked, Lookups, refuse_taken_name
from fivegate.gates.semantics.checks import Checks, Subject
from fivegate.gates.semantics.command import Command
from fivegate.schemas.contracts.contract import EachTerms
from fivegate.schemas.json_schema.shape import EACH, FieldPath, Shape, find, list_of, parse_path
from fivegate.schemas.mistakes import Place, at
from fivegate.schemas.records.outcome import MAX_REASONS, Reason
from fivegate.schemas.settings.tables import TableSettings
from fivegate.schemas.values import Json, pointer


class Item(NamedTuple):
    place: Place
    value: Json
    asked: list[Asked]


class Each:
    """`given` are the record's own variables, and `looked_up` the rows of the contract's lookups."""

    def __init__(
        self,
        name: str,
        terms: EachTerms,
        claims: Claims,
        given: Mapping[str, Shape],
        looked_up: Mapping[str, Shape],
        tables: Mapping[str, TableSettings],
    ) -> None:
        refuse_taken_name(name, [*given, *looked_up])
        with at("in"):
            path = parse_path(terms.path)
            self._path = path if path[-1] == EACH else (*path, EACH)
            item = given["value"].at(self._path)
        self.name, self._claims = name, claims
        self._list = tuple(takewhile(lambda field: field != EACH, self._path))
        scope = Scope({**given, name: item}, lists=[("value", *self._list), ("payload", *self._list)])
        with at("lookups"):
            for lookup in terms.lookups:
                with at(lookup):
                    refuse_taken_name(lookup, looked_up)
            self._lookups = Lookups(terms.lookups, scope, tables)
        scope = scope.including({**looked_up, **self._lookups.shapes})
        self._checks = Checks(Subject((name,), self._path, claims), self._lookups, terms.rules, scope)
        with at("yields"):
            self._yields = Command(terms.yields, scope, default=name, called="yielded field")
        self.shape = list_of(self._yields.shape)
        # The library converts a variable up to its first list, at every call.
        whole = (tuple(takewhile(lambda field: field != EACH, path)) for path in scope.reads)
        self._rereads = {path for path in whole if path[0] != name}

    def ask(self, variables: Variables) -> list[Item]:
        own, items = variables.copy(), []
        found = list(find(variables["value"], self._path))
        if effort.steps(len(found), self._rereads, variables) > effort.MAX_STEPS:
            raise Unbuildable(f"each.{self.name}: {effort.TOO_MUCH_EFFORT}")
        for place, value in found:
            own[self.name] = value
            items.append(Item(place, value, self._lookups.ask(own)))
        return items

    def judge(
        self, items: list[Item], rows: Answers, variables: Variables, failed: Collection[str]
    ) -> tuple[list[Json], list[Reason]]:
        """What the items yield, complete only if nothing has failed, and the reasons against them."""
        # A Python rule gets a copy of all that it can see, once for each item.
        own = variables | {name: _without(variables[name], self._list) for name in ("value", "payload")}
        yielded: list[Json] = []
        reasons: list[Reason] = []
        for item in items:
            own[self.name] = item.value
            failures = self._checks.look_up(item.asked, rows, own)
            against = [*failures.values(), *self._checks.broken_rules(own, [*failed, *failures])]
            if not (against or failed):
                try:
                    yielded.append(self._yields.build(own))
                except Unbuildable as error:
                    against.append(Reason("rule_error", "", str(error)))
            if against:
                start = pointer(self._claims.in_payload(self._path, item.place))
                reasons += [replace(reason, path=start + reason.path) for reason in against]
                if len(reasons) >= MAX_REASONS:
                    break
        return yielded, reasons


def _without(value: Json, path: FieldPath) -> Json:
    if not path:
        return None
    if not isinstance(value, dict) or path[0] not in value:
        return value
    return {**value, path[0]: _without(value[path[0]], path[1:])}
