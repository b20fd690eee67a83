"""Lookups, named expressions and lists, each worked out as soon as what it reads is there.

They may be written in any order. All the keys that are known at one time go into one round.
"""

from collections.abc import Callable, Collection, Generator, Iterable, Mapping
from dataclasses import replace
from functools import partial
from types import MappingProxyType
from typing import Protocol, TypeAlias

from fivegate.gates.cel.expressions import NotYetDefined, Scope, evaluator
from fivegate.gates.cel.library import Failure, failure_of
from fivegate.gates.cel.shortcut import Evaluator
from fivegate.gates.cel.syntax import let_name
from fivegate.gates.common.lookups import Lookup
from fivegate.gates.common.work import Answers, Work
from fivegate.schemas.contracts.contract import LookupTerms
from fivegate.schemas.json_schema.shape import ANYTHING, FieldPath, Shape
from fivegate.schemas.mistakes import Mistake, Place, at
from fivegate.schemas.records.rows import RowKey, Rows
from fivegate.schemas.settings.tables import TableSettings

Step: TypeAlias = Callable[[Work], None]

_NO_ROWS: Answers = MappingProxyType({})


class Names(Protocol):
    @property
    def lookups(self) -> Mapping[str, LookupTerms]: ...

    @property
    def let(self) -> Mapping[str, str]: ...


def refuse_taken_name(name: str, variables: Collection[str]) -> None:
    # Published contracts may have a lookup or an item named `tool`, which then hides that variable.
    if (name in variables and name != "tool") or name == "each":
        raise Mistake("is already the name of a variable")


class Steps:
    """`ready` has the round in which each of the scope's variables gets its value, where that is not 0."""

    def __init__(
        self,
        scope: Scope,
        tables: Mapping[str, TableSettings],
        ready: Mapping[str, int] = MappingProxyType({}),
        first_round: int = 0,
    ) -> None:
        self.scope, self.tables, self.ready, self._first_round = scope, tables, dict(ready), first_round
        self.rounds: list[list[Step]] = [[]]
        # What each lookup's key reads.
        self.keys: dict[str, list[FieldPath]] = {}
        self._undefined: dict[str, tuple[Place, Callable[[], None]]] = {}

    def define(self, terms: Names, lists: Mapping[str, Callable[[], None]] = MappingProxyType({})) -> "Steps":
        """Each of `lists` adds its own steps, and then calls `yields`."""
        for name, lookup in terms.lookups.items():
            self._declare(name, "lookups", partial(self._lookup, name, lookup))
        for name, source in terms.let.items():
            self._declare(name, "let", partial(self._let, name, source))
        if lists:
            self.scope = self.scope.including({"each": Shape(dict.fromkeys(lists, ANYTHING))})
            self._undefined |= {f"each.{name}": (("each", name), define) for name, define in lists.items()}
        self.scope = replace(self.scope, later=self.scope.later | self._undefined.keys())
        while self._undefined:
            self._define(next(iter(self._undefined)), ())
        return self

    def round_of(self, needs: Iterable[str]) -> int:
        return max([self._first_round, *(self.ready.get(name, 0) for name in needs)])

    def add(self, round: int, step: Step) -> None:
        self.rounds += [[] for _ in range(len(self.rounds), round + 1)]
        self.rounds[round].append(step)

    def yields(self, name: str, shape: Shape, round: int) -> None:
        scope = self.scope.including({"each": self.scope.variables["each"].replacing((name,), shape)})
        self.scope = replace(scope, later=scope.later - {f"each.{name}"})
        self.ready |= {f"each.{name}": round, "each": max(round, self.ready.get("each", 0))}

    def run(self, work: Work, known: Answers = _NO_ROWS) -> Generator[list[RowKey], Rows, None]:
        """Yields the keys of each round, and is sent their rows. It never asks for one that is `known`."""
        rows, wanted = work.rows, work.wanted
        for steps in self.rounds:
            if wanted:
                new = [key for key in wanted if key not in rows] if rows else wanted[:]
                wanted.clear()
                fetched = yield [key for key in new if key not in known] if known else new
                for key in new:
                    rows[key] = known[key] if known and key in known else fetched.get(key)
            for step in steps:
                step(work)

    def _declare(self, name: str, section: str, define: Callable[[], None]) -> None:
        with at(section, name):
            refuse_taken_name(name, self.scope.variables)
        self.scope = self.scope.including({name: ANYTHING})
        self._undefined[name] = (section, name), define

    def _define(self, name: str, waiting: tuple[str, ...]) -> None:
        place, define = self._undefined[name]
        if name in waiting:
            circle = " → ".join([*waiting[waiting.index(name) :], name])
            raise Mistake(f"depends on itself: {circle}", *place)
        while name in self._undefined:
            try:
                with at(*place):
                    define()
                del self._undefined[name]
            except NotYetDefined as needed:
                # An item's steps leave the contract's names to the contract's own.
                if needed.name not in self._undefined:
                    raise
                self._define(needed.name, (*waiting, name))

    def _lookup(self, name: str, terms: LookupTerms) -> None:
        lookup = Lookup(name, terms, self.scope, self.tables, self.ready)
        round = self.round_of(lookup.needs)
        self.add(round, lookup.ask)
        self.add(round + 1, lookup.answer)
        self.scope = self.scope.including({name: lookup.shape})
        self.ready[name], self.keys[name] = round + 1, lookup.reads

    def _let(self, name: str, source: str) -> None:
        expression = self.scope.compile(source)
        step = partial(_bind, name, let_name(name), expression.needs, evaluator([expression]))
        self.add(self.round_of(expression.needs), step)
        self.scope = self.scope.naming(name, expression)


def _bind(name: str, local: str, needs: frozenset[str], evaluate: Evaluator, work: Work) -> None:
    """As with any local variable, a failure counts only where the value is needed."""
    if work.failed and not needs.isdisjoint(work.failed):
        return
    (value,) = evaluate(work.variables)
    if isinstance(value, Failure):
        work.variables[failure_of(local)] = replace(value, message=f"{name}: {value.message}")
    else:
        work.variables[local] = value
