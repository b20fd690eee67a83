"""For a trace: what has been erased of one record, from where, and why."""

from sqlalchemy import select

from fivegate.reconcile.journal.entries import Entry
from fivegate.reconcile.ledger.entries import Effect
from fivegate.reconcile.ledger.ledger import Ledger
from fivegate.reconcile.review.request import asked_by
from fivegate.schemas.values import Json, JsonObject
from fivegate.store.database.schema import defects, erasures, requests


def of(ledger: Ledger, entry: Entry, effect: Effect | None) -> list[JsonObject]:
    """One for each erasure that took something, and one for retention."""
    asked = [it[0] for _, outcome in entry.outcomes if (it := asked_by(outcome))]
    marks: dict[str, list[Json]] = {"journal": entry.erased, "ledger": [effect and effect.intent.erased]}
    merged: dict[str | None, JsonObject] = {}
    with ledger.reading() as (connection, _):
        for place, query in (
            ("reviews", select(requests.c.erased).where(requests.c.id.in_(asked))),
            ("defects", select(defects.c.erased).where(defects.c.record == entry.labels["record"])),
        ):
            marks[place] = [*connection.scalars(query)]
        for place, mark in ((place, mark) for place, some in marks.items() for mark in some if mark):
            its = merged.setdefault(mark["erasure"], mark | {"what": [], "from": []})
            its |= {"what": _joined(its["what"], mark["what"]), "from": _joined(its["from"], [place])}
        for row in connection.execute(select(erasures).where(erasures.c.id.in_(merged))):
            merged[row.id] |= {"kind": row.kind, "reason": row.reason}
    names = ("at", "what", "from", "erasure", "kind", "operator", "reason")
    return [{name: each.get(name) for name in names} for each in merged.values()]


def _joined(words: list[str], more: list[str]) -> list[str]:
    return [*dict.fromkeys([*words, *more])]
