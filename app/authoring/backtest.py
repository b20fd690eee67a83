"""Judges recorded submissions twice, as things stand and with a candidate. Nothing is written anywhere."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from copy import copy
from dataclasses import dataclass, field
from typing import TypeAlias

from fivegate.gates.catalog import Catalog, Contract
from fivegate.gates.pipeline import ROW_GATES, Pipeline
from fivegate.gates.policy.gate import Policy
from fivegate.gates.structure.inputs import Unpacked
from fivegate.schemas.records.outcome import Outcome
from fivegate.schemas.records.record import BATCH_RECORDS, Arrival, KeyEntry, Record
from fivegate.schemas.records.rows import Fetch, RowKey, Rows
from fivegate.schemas.settings.project import Settings
from fivegate.schemas.values import Json

# A record, and the submission that it stands for if it is not one as it is.
Recorded: TypeAlias = tuple[Arrival, Unpacked | None]


@dataclass(frozen=True, slots=True)
class Difference:
    before: Outcome
    after: Outcome


@dataclass
class _Side:
    catalog: Catalog
    keys: dict[str, KeyEntry] = field(default_factory=dict)


class Backtest:
    """A candidate contract stands in for every version of its id, and a policy for every revision."""

    def __init__(
        self, current: Catalog, contract: Contract | None, policies: list[Policy], settings: Settings
    ) -> None:
        candidate = current.copy()
        self._names: set[str] = set()
        for policy in policies:
            candidate.replace_policy(policy)
        for name, each in current.contracts.items():
            if contract is not None and name.partition("@")[0] == contract.terms.id:
                candidate.contracts[name] = _already_in_effect(contract)
                candidate.retirements.pop(name, None)
                self._names.add(name)
            elif isinstance(each, Contract) and any(each.terms.policy == policy.name for policy in policies):
                self._names.add(name)
        self._sides, self._settings = (_Side(current), _Side(candidate)), settings
        # "judged", and "others" for the records of contracts that the candidate leaves alone.
        self.counts: Counter[str] = Counter()
        # The contracts that the judged records name.
        self.named: set[str | None] = set()

    def differences(self, history: Iterable[Recorded], fetch: Fetch) -> Iterator[Difference]:
        rows: dict[RowKey, Json] = {}
        asked: set[RowKey] = set()

        def fetch_once(keys: Collection[RowKey]) -> Rows:
            """Both sides see the same rows, so that a table's change cannot pass for the candidate's."""
            if new := set(keys) - asked:
                rows.update(fetch(new))
                asked.update(new)
            return rows

        for number, recorded in enumerate(history):
            if number % BATCH_RECORDS == 0:
                rows.clear()
                asked.clear()
            before, after = (self._judge(side, recorded, fetch_once) for side in self._sides)
            self.counts["judged" if before else "others"] += 1
            if before:
                self.named.add(before.contract)
            if before and after and _essence(before) != _essence(after):
                yield Difference(before, after)

    def _judge(self, side: _Side, recorded: Recorded, fetch: Fetch) -> Outcome | None:
        arrival, unpacked = recorded
        pipeline = Pipeline(side.catalog, arrival.received_at)
        [result] = pipeline.structure([arrival], self._settings.max_submission_bytes, unpacked=[unpacked])
        if (result.envelope if isinstance(result, Record) else result).contract not in self._names:
            return None
        [result] = pipeline.judge_in_turn(ROW_GATES, [result], fetch)
        if isinstance(result, Record):
            [result], taken = pipeline.effect([result], side.keys, self._settings.key_window)
            side.keys.update(taken)
        return Outcome.of(result, "effect", "accepted") if isinstance(result, Record) else result


def _already_in_effect(contract: Contract) -> Contract:
    """A candidate's own date lies after every record, and would be all that the backtest showed."""
    twin = copy(contract)
    twin.terms = contract.terms.model_copy(update={"effective_at": None})
    return twin


def _essence(outcome: Outcome) -> tuple[str, set[str], Json]:
    command = outcome.command if outcome.outcome in ("accepted", "review") else None
    return outcome.outcome, {reason.code for reason in outcome.reasons}, command
