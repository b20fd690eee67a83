"""What rejected records would come to if they were sent again now. Nothing is written."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import cast

from msgspec import structs

from fivegate.gates.catalog import Catalog
from fivegate.gates.pipeline import ROW_GATES, Pipeline
from fivegate.reconcile.journal import replay
from fivegate.reconcile.journal.entries import Entry
from fivegate.reconcile.journal.journal import Journal
from fivegate.reconcile.journal.listing import Position
from fivegate.reconcile.ledger.entries import Command
from fivegate.reconcile.ledger.ledger import Ledger
from fivegate.reconcile.ledger.lock import Lock
from fivegate.reconcile.ledger.reserving import Reservation, enter
from fivegate.reconcile.ledger.turn import LedgerTurn
from fivegate.schemas.batches import batched
from fivegate.schemas.records.outcome import Outcome
from fivegate.schemas.records.record import Arrival, KeyEntry, Record
from fivegate.schemas.records.rows import Fetch
from fivegate.schemas.values import JsonObject
from fivegate.streams.kafka.cluster import Cluster
from fivegate.streams.stages.arrivals import reopen

PASSES, UNJUDGED = "passes", "not_yet_judged"

_AT_ONCE = 50
# Only sending can tell whether these still hold: the system of record knows, or the effect gate's keys.
_BEYOND_PREVIEW = ("refused_by_system", "superseded", "key_conflict")


@dataclass(frozen=True)
class Preview:
    """`rows` are oldest first. `rest` is where to go on, if not all were judged."""

    rows: list[JsonObject]
    judged: int
    rest: Position | None


@dataclass(frozen=True)
class Previewer:
    journal: Journal
    ledger: Ledger
    cluster: Cluster
    catalog: Catalog
    fetch: Fetch

    def of(
        self,
        selection: replay.Selection,
        most: int,
        after: Position | None = None,
        patience: int | None = None,
    ) -> Preview:
        """Goes on until `most` would get through, or `patience` have been judged.

        The others take only the room that is left, or they would hide those behind them.
        """
        waiting = replay.candidates(self.journal, self.ledger, selection, after)
        mended: list[JsonObject] = []
        others: list[JsonObject] = []
        judged = 0
        for row in islice(self._judged(waiting), patience):
            judged, after = judged + 1, Position(row["at"], row["record"])
            (mended if _is_mended(row) else others).append(row)
            if len(mended) == most:
                break
            if len(others) > 2 * most:
                others = _likeliest(others, most)
        rows = sorted(
            [*mended, *_likeliest(others, most - len(mended))], key=lambda it: (it["at"], it["record"])
        )
        has_more = any(replay.candidates(self.journal, self.ledger, selection, after))
        return Preview(rows, judged, after if has_more else None)

    def _judged(self, waiting: Iterable[Position]) -> Iterator[JsonObject]:
        keys: dict[str, KeyEntry] = {}
        with self.ledger.reading() as (connection, head):
            # It is never flushed. Each record finds the budget that those before it would leave.
            trial = LedgerTurn(Lock.unneeded(connection, head), self.ledger.settings, self.ledger.clock())
            for some in batched((each.record for each in waiting), _AT_ONCE):
                found = [each for chunk in replay.rejections(self.journal, some, None) for each in chunk]
                found.sort(key=lambda each: some.index(each[0].labels["record"]))
                arrivals = [entry.arrival for entry, bar in found if entry.arrival and not bar]
                results = iter(self._through_gates(arrivals, keys))
                for entry, bar in found:
                    yield _row(entry, bar, None if bar else _verdict(trial, entry, next(results)))

    def _through_gates(
        self, arrivals: Sequence[Arrival], keys: dict[str, KeyEntry]
    ) -> list[Record | Outcome]:
        now, settings = self.ledger.clock(), self.cluster.settings
        pipeline = Pipeline(self.catalog, now)
        opened = pipeline.structure(
            [structs.replace(each, replay_of=str(each.origin), received_at=now) for each in arrivals],
            settings.max_submission_bytes,
            unpacked=[reopen(self.cluster, arrival) for arrival in arrivals],
        )
        results = pipeline.judge_in_turn(ROW_GATES, opened, self.fetch)
        # The ledger knows the keys of those that have a system of record.
        places = [at for at, each in enumerate(results) if isinstance(each, Record) and not each.plan]
        judged, taken = pipeline.effect(
            [cast(Record, results[at]) for at in places], keys, settings.key_window
        )
        keys.update(taken)
        final = dict(zip(places, judged, strict=True))
        return [final.get(at, each) for at, each in enumerate(results)]


def _verdict(trial: LedgerTurn, entry: Entry, result: Record | Outcome) -> JsonObject:
    # An edit withdraws what it replaces, which the ledger cannot try without doing it.
    is_edit = isinstance(result, Record) and bool(result.plan and result.envelope.supersedes)
    if isinstance(result, Record) and result.plan and not is_edit:
        result = _refusal(trial, result) or result
    if isinstance(result, Outcome):
        return {"outcome": result.outcome, "reason": result.reasons[0].code}
    is_open = is_edit or _was(entry)["reason"] in _BEYOND_PREVIEW
    return {"outcome": UNJUDGED if is_open else PASSES, "reason": None}


def _refusal(trial: LedgerTurn, record: Record) -> Outcome | None:
    # The trial keeps every record, and needs none of their bulk.
    slim = structs.replace(record, arrival=structs.replace(record.arrival, value=b""), payload_json=b"")
    for effect in enter(trial, [Command.of(slim)]):
        reservation = Reservation(trial, effect)
        if refusal := reservation.repeat() or reservation.objection():
            return refusal
        reservation.take()
    return None


def _was(entry: Entry) -> JsonObject:
    outcome = entry.outcomes[-1][1]
    return {"outcome": outcome["outcome"], "reason": outcome["reasons"][0]["code"]}


def _row(entry: Entry, bar: str | None, would_be: JsonObject | None) -> JsonObject:
    was = _was(entry)
    verdicts = {"was": was, "would_be": would_be, "changes": would_be not in (None, was), "bar": bar}
    return entry.labels | {"at": entry.outcomes[-1][0]} | verdicts


def _is_mended(row: JsonObject) -> bool:
    return bool(row["changes"]) and row["would_be"]["outcome"] in (PASSES, "review", "abstained")


def _likeliest(rows: list[JsonObject], most: int) -> list[JsonObject]:
    def rank(row: JsonObject) -> tuple[bool, ...]:
        return bool(row["bar"]), not row["changes"], (row["would_be"] or {}).get("outcome") != UNJUDGED

    return sorted(rows, key=rank)[:most]
