"""Lookups and rules for each item of a list, at a cost that grows no faster than the list."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from fivegate.gates.cel import effort
from fivegate.gates.cel.expressions import name_of
from fivegate.gates.cel.library import failure_of
from fivegate.gates.cel.results import Unbuildable
from fivegate.gates.cel.syntax import let_name
from fivegate.gates.common.claims import Claims
from fivegate.gates.common.steps import Steps, refuse_taken_name
from fivegate.gates.common.work import Work
from fivegate.gates.semantics.checks import Checks, Subject, up_to_a_list
from fivegate.gates.semantics.command import Command
from fivegate.gates.semantics.list_source import Source
from fivegate.schemas.contracts.contract import EachTerms
from fivegate.schemas.json_schema.shape import list_of, of_kind
from fivegate.schemas.mistakes import Place, at
from fivegate.schemas.records.outcome import MAX_REASONS, Reason
from fivegate.schemas.values import Json, pointer


class RecordWork(Work, kw_only=True):
    # Both by the list's name. Between rounds, an item keeps only the variables that are its own.
    items: dict[str, list[tuple[Place, Work]]]
    against: dict[str, list[Reason]]


class Each:
    """Adds itself to the contract's steps."""

    def __init__(self, name: str, terms: EachTerms, claims: Claims, outer: Steps) -> None:
        refuse_taken_name(name, outer.scope.variables)
        with at("in"):
            self.source = source = Source(terms.path, outer.scope)
        own = {name: source.shape}
        if terms.index is not None:
            with at("index"):
                refuse_taken_name(terms.index, [name, *outer.scope.variables])
            own[terms.index] = of_kind("integer")
        path = source.path if source.in_payload else ()
        lists = [(variable, *up_to_a_list(path)) for variable in ("value", "payload") if path]
        scope = replace(outer.scope.including(own), lists=lists, reads=[])
        self._first = outer.round_of(source.needs)
        self._steps = steps = Steps(scope, outer.tables, outer.ready, self._first).define(terms)
        self._checks = Checks(Subject((name,), path, claims), steps, terms.rules)
        with at("yields"):
            self.yields = Command(terms.yields, steps.scope, default=name, called="yielded field")

        self.name, self._index, self._claims, self._label = name, terms.index, claims, f"each.{name}"
        # For a list that the payload does not have, the field that led to it.
        self.blamed = ""
        lets = [*map(let_name, terms.let)]
        self._own = [*own, *terms.lookups, *lets, *map(failure_of, lets)]
        # The library converts a variable up to its first list, at every call.
        self._rereads = {up_to_a_list(read) for read in scope.reads if read[0] not in self._own}
        needs = {name_of(path) for read in scope.reads for path in steps.scope.followed(read)}
        # A Python rule can read any row.
        if any(rule.python for rule in terms.rules.values()):
            needs |= outer.keys.keys()
        self._needs = needs | source.needs
        self._last = max(steps.round_of(needs), len(steps.rounds) - 1)
        for round in range(self._first, self._last + 1):
            outer.add(round, partial(self._take_round, round))
        outer.yields(name, list_of(self.yields.shape), self._last)

    def _take_round(self, round: int, record: Work) -> None:
        assert isinstance(record, RecordWork)
        if round == self._first:
            record.items[self.name] = self._open(record)
        items = record.items[self.name]
        if effort.steps(len(items), self._rereads, record.variables) > effort.MAX_STEPS:
            raise Unbuildable(f"{self._label}: {effort.TOO_MUCH_EFFORT}")
        if round == self._last:
            self._judge(record, self._stepped(round, record))
            return
        for _, item in self._stepped(round, record):
            item.variables = {name: item.variables[name] for name in self._own if name in item.variables}

    def _open(self, record: Work) -> list[tuple[Place, Work]]:
        if not self.source.needs.isdisjoint(record.failed):
            return []
        items = []
        for place, value in self.source.items(record.variables, self._label):
            own = {self.name: value}
            if self._index is not None:
                own[self._index] = place[-1]
            items.append((place, Work(own, record.rows, record.wanted)))
        return items

    def _stepped(self, round: int, record: RecordWork) -> Iterator[tuple[Place, Work]]:
        steps = self._steps.rounds[round] if round < len(self._steps.rounds) else ()
        failed = dict.fromkeys(record.failed.keys() & self._needs)
        for place, item in record.items[self.name]:
            item.variables = record.variables | item.variables
            item.failed |= failed
            for step in steps:
                step(item)
            yield place, item

    def _judge(self, record: RecordWork, items: Iterator[tuple[Place, Work]]) -> None:
        """What the items yield is complete only if nothing that they need has failed."""
        yielded: list[Json] = []
        reasons: list[Reason] = []
        is_whole = self._needs.isdisjoint(record.failed)
        for place, item in items:
            against = self._checks.failed_lookups(item) + self._checks.broken_rules(
                item.variables, item.failed
            )
            if is_whole and not against:
                try:
                    yielded.append(self.yields.build(item.variables))
                except Unbuildable as error:
                    against.append(Reason("rule_error", "", str(error)))
            item.variables = {}
            if against:
                reasons += self._placed(against, place)
                if len(reasons) >= MAX_REASONS:
                    break
        record.variables["each"][self.name], record.against[self.name] = yielded, reasons
        if reasons or not is_whole:
            record.failed[self._label] = record.failed["each"] = None

    def _placed(self, reasons: list[Reason], place: Place) -> list[Reason]:
        if not self.source.in_payload:
            return [replace(reason, path=self.blamed) for reason in reasons]
        start = pointer(self._claims.in_payload(self.source.path, place))
        return [replace(reason, path=start + reason.path) for reason in reasons]
