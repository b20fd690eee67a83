"""The places in the ledger's database: effects, reviews, defects and replays."""

from collections.abc import Collection
from datetime import datetime
from typing import Any, ClassVar

import orjson
from sqlalchemy import ColumnElement, Connection, Select, Table, case, func, null, select, update

from fivegate.reconcile.erasures import remains
from fivegate.reconcile.erasures.deferred import REVIEWS
from fivegate.reconcile.erasures.owners import Owner
from fivegate.reconcile.forgetting.place import AnyRow, Doomed, Item, Place
from fivegate.reconcile.review import queue
from fivegate.reconcile.review.request import REQUESTS, Request
from fivegate.schemas.records.record import Origin, record_id
from fivegate.schemas.values import JsonObject
from fivegate.store.database.bulk import update_all
from fivegate.store.database.console_schema import sessions
from fivegate.store.database.schema import (
    decisions,
    defects,
    effects,
    history,
    intents,
    replays,
    requests,
    reservations,
)
from fivegate.streams.encodings import wire

# A settled effect still needs its command while it is watched, or waits for an operator.
_CLOSED_AT = case((effects.c.due_at.is_(None) & effects.c.attention.is_(None), effects.c.settled_at))
# Nobody need ever answer an abstention, and a confirmation lapses.
_IS_AWAITED = requests.c.open & requests.c.kind.in_(("review", "asset"))
_ENDED_AT = case((~_IS_AWAITED, func.coalesce(decisions.c.decided_at, requests.c.requested_at)))


def labels_of(table: Table, **columns: ColumnElement[Any]) -> Select[*tuple[Any, ...]]:
    given = {"is_erased": table.c.erased.is_not(None), "tenant": table.c.tenant, "intent": table.c.intent}
    return select(*(column.label(name) for name, column in (given | columns).items()))


class Effects(Place):
    name, spares_open = "ledger", True
    keys, time = [intents.c.id], intents.c.reserved_at
    labels = labels_of(
        intents,
        key=intents.c.id,
        person=func.coalesce(intents.c.person, ""),
        at=intents.c.reserved_at,
        origin=intents.c.origin,
        settled_at=_CLOSED_AT,
    ).join_from(intents, effects)

    def owner_in(self, labels: AnyRow) -> Owner:
        return super().owner_in(labels)._replace(origin=labels.origin and str(Origin(**labels.origin)))

    def read(self, connection: Connection, keys: Collection[str]) -> list[Item]:
        query = select(
            intents.c.id, intents.c.record, intents.c.reserved_at, effects.c.receipt_id, _CLOSED_AT
        )
        query = query.join_from(intents, effects).where(intents.c.id.in_(keys), intents.c.erased.is_(None))
        items = []
        for id, data, reserved_at, receipt_id, closed_at in connection.execute(query).all():
            record = wire.decode(data)
            owner, arrival = Owner.of(record, reserved_at), record.arrival
            texts = [arrival.value, arrival.envelope, orjson.dumps([record.command, receipt_id])]
            its_id = record_id(owner.origin or "", owner.digest or "")
            items.append(Item(id, owner, its_id, closed_at, [*texts, *record.entries_json], record))
        return items

    def erase(self, doomed: Doomed) -> Collection[str]:
        left = {item.key: wire.encode(remains.of_record(item.stored)) for item, _ in doomed}
        query = select(*effects.c["id", "receipt"]).join_from(effects, intents)
        query = query.where(effects.c.id.in_(left), intents.c.erased.is_(None), _CLOSED_AT.is_not(None))
        with self.ledger.turn() as turn:
            connection = turn.connection
            receipts = {row.id: row.receipt for row in connection.execute(query)}
            rows = []
            for item, erasure in (each for each in doomed if each[0].key in receipts):
                details = (receipts[item.key] or {}).get("details")
                mark = remains.mark(erasure, turn.now, submission=1, payload=1, command=1, details=details)
                mark["digest"] = item.owner.digest
                rows.append({"id": item.key, "record": left[item.key], "erased": mark})
            update_all(connection, intents, rows)
            kept = [{"id": id, "receipt": remains.of_receipt(it)} for id, it in receipts.items() if it]
            update_all(connection, effects, kept)
            _erase_history(connection, receipts)
        return receipts


def _erase_history(connection: Connection, ids: Collection[str]) -> None:
    steps = connection.execute(select(*history.c["number", "detail"]).where(history.c.id.in_(ids)))
    changed = [
        {"number": number, "detail": left, "erased": True}
        for number, detail in steps.all()
        if (left := remains.of_detail(detail)) != detail
    ]
    update_all(connection, history, changed)
    is_priced = reservations.c.id.in_(ids), reservations.c.price.is_not(None)
    connection.execute(update(reservations).where(*is_priced).values(price=null()))


class Reviews(Place):
    """An erasure closes a request that is open. Its record has had its outcome, so nothing is lost."""

    name = REVIEWS
    keys, time = [requests.c.id], requests.c.requested_at
    labels = labels_of(
        requests,
        key=requests.c.id,
        person=func.coalesce(requests.c.person, ""),
        at=requests.c.requested_at,
        origin=requests.c.origin,
        settled_at=_ENDED_AT,
    ).outerjoin_from(requests, decisions)

    def read(self, connection: Connection, keys: Collection[str]) -> list[Item]:
        query = REQUESTS.add_columns(_ENDED_AT, decisions.c.supplied.is_not(None))
        query = query.outerjoin_from(requests, decisions)
        query = query.where(requests.c.id.in_(keys), requests.c.erased.is_(None))
        items = []
        for *cells, ended_at, is_supplied in connection.execute(query).all():
            request = Request(*cells)
            if request.kind == "confirm":
                # Its question holds for so long, and then its answer.
                ended_at += request.question[1]
            elif is_supplied:
                ended_at = _last_use(connection, request, ended_at)
            its_id = record_id(request.origin, request.digest)
            items.append(Item(request.id, request.owner, its_id, ended_at, [request.outcome], request))
        return items

    def erase(self, doomed: Doomed) -> Collection[str]:
        now = self.ledger.clock()
        left = {item.key: item.stored.without_content(erasure, now) for item, erasure in doomed}
        query = select(*requests.c["id", "requested_at"]).where(
            requests.c.id.in_(left), requests.c.erased.is_(None)
        )
        with self.ledger.turn() as turn:
            connection = turn.connection
            # A later submission may have taken over the id.
            ids = [id for id, at in connection.execute(query).all() if at == left[id].requested_at]
            names = ("id", "reasons", "outcome", "erased")
            update_all(
                connection, requests, [{name: getattr(left[id], name) for name in names} for id in ids]
            )
            queue.remove(connection, ids)
            unsaid = update(decisions).values(reason=remains.ERASED, supplied=null())
            connection.execute(unsaid.where(decisions.c.request.in_(ids)))
            undrafted = update(sessions).values(request=None, draft=null())
            connection.execute(undrafted.where(sessions.c.request.in_(ids)))
        return ids


def _last_use(connection: Connection, abstention: Request, decided_at: datetime) -> datetime | None:
    """Supplied values are read again at each replay, so they last as long as the reviews that follow."""
    its_own = requests.c.review_key.in_([abstention.review_key, abstention.action_key or ""])
    ends = connection.scalars(select(_ENDED_AT).outerjoin_from(requests, decisions).where(its_own)).all()
    return None if None in ends else max(decided_at, *ends)


class Notes(Place):
    """What people have written about a record, under its id in the journal."""

    table: ClassVar[Table]
    # Each column of content, with the word for it and what takes its place.
    content: ClassVar[dict[str, tuple[str, str | None]]]

    def read(self, connection: Connection, keys: Collection[str]) -> list[Item]:
        query = self.labels.add_columns(*self.table.c[*self.content]).where(self.table.c.record.in_(keys))
        items = []
        for row in (row for row in connection.execute(query).all() if not row.is_erased):
            owner, data = self.owner_in(row), getattr(row, "submission", None)
            owner = owner.as_written(data) if data else owner
            items.append(Item(row.key, owner, row.key, row.settled_at, [data], row))
        return items

    def erase(self, doomed: Doomed) -> Collection[str]:
        now, rows = self.ledger.clock(), []
        for item, erasure in doomed:
            held = {word: getattr(item.stored, name) for name, (word, _) in self.content.items()}
            left: JsonObject = {name: stand_in for name, (_, stand_in) in self.content.items()}
            rows.append(left | {"record": item.key, "erased": remains.mark(erasure, now, **held)})
        with self.database.writing() as connection:
            update_all(connection, self.table, rows)
        return [item.key for item, _ in doomed]


class Defects(Notes):
    name, table = "defects", defects
    content: ClassVar = {
        "submission": ("submission", None),
        "payload": ("payload", None),
        "description": ("notes", remains.ERASED),
    }
    keys, time = [defects.c.record], defects.c.reported_at
    labels = labels_of(
        defects,
        key=defects.c.record,
        person=defects.c.person,
        at=defects.c.judged_at,
        origin=null(),
        settled_at=defects.c.reported_at,
    )


class Replays(Notes):
    name, table = "replays", replays
    content: ClassVar = {"reason": ("notes", remains.ERASED)}
    keys, time = [replays.c.record], replays.c.at
    labels = labels_of(
        replays,
        key=replays.c.record,
        person=replays.c.person,
        at=replays.c.at,
        origin=null(),
        settled_at=replays.c.at,
    )
