"""What a command will cost and claim, worked out while the rows that were judged are at hand."""

from collections.abc import Mapping
from functools import lru_cache

from fivegate.gates.cel.expressions import Expression, Scope, evaluator
from fivegate.gates.cel.library import Variables
from fivegate.gates.cel.results import Unbuildable, as_json, canonical
from fivegate.gates.cel.shortcut import Evaluator
from fivegate.schemas.contracts.contract import ContractTerms
from fivegate.schemas.contracts.effect import BudgetTerms
from fivegate.schemas.json_schema.shape import ANYTHING
from fivegate.schemas.mistakes import at
from fivegate.schemas.records.plan import Charge, Plan
from fivegate.schemas.records.submission import MAX_IDENTIFIER, action_key
from fivegate.schemas.values import MAX_SAFE_INTEGER, Json, digest_json


class Planner:
    def __init__(self, terms: ContractTerms, scope: Scope) -> None:
        self._terms, self._effect = terms, terms.effect
        with at("unique"):
            self._unique = evaluator(
                [scope.compile(source, stored=True) for source in terms.effect.unique or ()]
            )
        with at("entity"):
            entity = terms.effect.entity
            self._entity = None if entity is None else evaluator([scope.compile(entity, stored=True)])
        self._budgets = []
        for name, budget in terms.effect.budgets.items():
            with at("budgets", name):
                self._budgets.append(_Budget(name, budget, scope))

    def plan(self, variables: Variables) -> Plan | None:
        """Raises `Unbuildable`."""
        if self._effect.system is None:
            return None
        tenant, follows = variables["tenant"], self._terms.follows
        entity = canonical([as_json("unique", part) for part in self._unique(variables)])
        plan: Plan = {
            "system": self._effect.system,
            "entity": digest_json([tenant, self._terms.id, entity]) if entity else None,
            "edits": self._effect.edits,
            "charges": [budget.charge(variables) for budget in self._budgets],
            "follows": follows and action_key(tenant, follows, variables["intent"]),
            "then": self._effect.then,
        }
        if self._entity:
            if (changed := canonical(as_json("entity", self._entity(variables)[0]))) is None:
                raise Unbuildable("entity: is null")
            plan["changes"] = digest_json([tenant, changed])
        return plan


class _Budget:
    def __init__(self, name: str, terms: BudgetTerms, scope: Scope) -> None:
        self._name, self._terms = name, terms
        self._expressions: dict[str, Expression] = {}
        for key in ("amount", "scope", "limit", "price"):
            if (source := getattr(terms, key)) is not None:
                with at(key):
                    self._expressions[key] = scope.compile(source, stored=True)
        self._values = evaluator(self._expressions.values())
        if terms.actual is not None:
            with at("actual"):
                _compile_actual(terms.actual)

    def charge(self, variables: Variables) -> Charge:
        values = {
            key: canonical(as_json(f"budget {self._name}, {key}", value))
            for key, value in zip(self._expressions, self._values(variables), strict=True)
        }
        for key in values.keys() & {"amount", "limit"}:
            if not _is_units(values[key]):
                raise Unbuildable(f"budget {self._name}, {key}: must be a whole number, and not below 0")
        if "scope" in values and not _is_scope(values["scope"]):
            raise Unbuildable(f"budget {self._name}, scope: must be an integer or a short string")
        return {
            "budget": self._name,
            "scope": str(values.get("scope", "")),
            "period": self._terms.period,
            "time_zone": self._terms.time_zone,
            "amount": values["amount"],
            "limit": values.get("limit"),
            "price": values.get("price"),
            "actual": self._terms.actual,
        }


def actual_units(source: str | None, usage: Mapping[str, int] | None, price: Json) -> int | None:
    """What a call really cost, or None if that cannot be told."""
    if source is None or usage is None:
        return None
    (units,) = _compile_actual(source)({"usage": dict(usage), "price": price})
    return units if _is_units(units) else None


@lru_cache(maxsize=1024)
def _compile_actual(source: str) -> Evaluator:
    return evaluator([Scope({"usage": ANYTHING, "price": ANYTHING}).compile(source)])


def _is_units(value: Json) -> bool:
    return type(value) is int and 0 <= value <= MAX_SAFE_INTEGER


def _is_scope(value: Json) -> bool:
    return type(value) is int or (
        type(value) is str and 0 < len(value) <= MAX_IDENTIFIER and "\0" not in value
    )
