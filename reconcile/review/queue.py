"""The open requests: finding some among many, and keeping the queue true."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal

from sqlalchemy import (
    ColumnElement,
    Connection,
    FromClause,
    Row,
    cast,
    delete,
    exists,
    false,
    literal,
    select,
    tuple_,
    update,
)
from sqlalchemy.dialects.postgresql import TSQUERY

from fivegate.reconcile.ledger.ledger import Ledger
from fivegate.reconcile.review import attempts
from fivegate.reconcile.review.request import KINDS, REQUESTS, Kind, Request
from fivegate.schemas.batches import batched
from fivegate.store.database.bulk import insert_all
from fivegate.store.database.connection import Database
from fivegate.store.database.console_schema import queue, request_keys
from fivegate.store.database.queue_rows import NO_DEADLINE, PIECE, fold, label_term, rows_of
from fivegate.store.database.schema import requests

Order = Literal["oldest", "newest", "deadline"]
MAX_SEARCH = 300

# So many are read in order before the index is asked, and so many are counted.
_WINDOW = 1000
_AT_ONCE = 200
_LISTED = ("request", "tenant", "contract", "reasons", "deadline", "requested_at")


@dataclass(frozen=True)
class Search:
    kinds: Sequence[Kind]
    # None stands for all.
    tenants: Collection[str] | None = None
    text: str = ""
    # `id@version`, or an id for all its versions.
    contract: str = ""
    reason: str = ""
    order: Order = "oldest"

    @property
    def words(self) -> list[str]:
        return [*filter(None, map(fold, self.text.split()))]


@dataclass(frozen=True)
class Matches:
    """The first of them, in order."""

    rows: Sequence[Row[Any]]
    are_all: bool


@dataclass(frozen=True)
class Page:
    requests: list[Request]
    deadlines: dict[str, datetime]
    has_more: bool
    # Those that it was taken from, by kind.
    matches: dict[Kind, Matches]


def page(
    ledger: Ledger, journal: Database | None, search: Search, most: int, after: Request | None = None
) -> Page:
    """`after` need not be open any more. Those that turn out to be done are closed on the way."""
    while True:
        found = survey(ledger, search, most + 1, after)
        rows = sorted(
            (row for each in found.values() for row in each.rows),
            key=lambda row: [getattr(row, name) for name in _order(search)],
            reverse=search.order == "newest",
        )
        ids = [row.request for row in rows[:most]]
        if not close_done(ledger, journal, ids):
            break
    with ledger.reading() as (connection, _):
        queries = (
            REQUESTS.where(requests.c.id.in_(some), requests.c.open) for some in batched(ids, _AT_ONCE)
        )
        read = {row.id: Request(*row) for query in queries for row in connection.execute(query)}
    deadlines = {row.request: row.deadline for row in rows if row.deadline < NO_DEADLINE}
    return Page([read[id] for id in ids if id in read], deadlines, len(rows) > most, found)


def survey(ledger: Ledger, search: Search, enough: int, after: Request | None = None) -> dict[Kind, Matches]:
    """To count each kind by. It may stop once it has `enough`, so a long queue costs no more than a short."""
    with ledger.reading() as (connection, _):
        return {kind: _matches(connection, search, kind, enough, after) for kind in search.kinds}


def add(connection: Connection, new: Iterable[Request]) -> None:
    rows = [rows_of(connection, each.id, each.kind, each.requested_at, each.outcome) for each in new]
    insert_all(connection, queue, [queued for queued, _ in rows])
    insert_all(connection, request_keys, [keys for _, keys in rows if keys])


def remove(connection: Connection, ids: Collection[str]) -> None:
    connection.execute(update(requests).where(requests.c.id.in_(ids)).values(open=False))
    connection.execute(delete(queue).where(queue.c.request.in_(ids)))


def close_done(ledger: Ledger, journal: Database | None, ids: Iterable[str]) -> int:
    """Close those whose intent another attempt has carried out. Returns how many that was."""
    closed = 0
    for some in batched(ids, _AT_ONCE):
        query = select(queue.c.request, queue.c.requested_at, request_keys.c.action_key).where(
            queue.c.request.in_(some), request_keys.c.request == queue.c.request
        )
        with ledger.reading() as (connection, _):
            asked = connection.execute(query).all()
        if done := attempts.carried_out(ledger, journal, asked):
            with ledger.turn() as turn:
                remove(turn.connection, done)
            closed += len(done)
    return closed


def mend(ledger: Ledger) -> None:
    """During an upgrade, workers of 0.1.0 open and close requests with no thought of the queue."""
    missing = select(requests.c.id).where(
        requests.c.open, requests.c.kind.in_(KINDS), ~exists().where(queue.c.request == requests.c.id)
    )
    stale = select(queue.c.request).join(requests).where(~requests.c.open)
    with ledger.reading() as (connection, _):
        ids = [*connection.scalars(missing), *connection.scalars(stale)]
    for some in batched(ids, _AT_ONCE):
        with ledger.turn() as turn:
            found = [
                Request(*row) for row in turn.connection.execute(REQUESTS.where(requests.c.id.in_(some)))
            ]
            remove(turn.connection, [each.id for each in found if not each.open])
            for table in (queue, request_keys):
                its_own = table.c.request.in_([each.id for each in found if each.open])
                turn.connection.execute(delete(table).where(its_own))
            add(turn.connection, [each for each in found if each.open])


def tidy(ledger: Ledger, journal: Database | None) -> None:
    """Reads the whole queue, so that counts and gauges leave out what nobody has looked at."""
    mend(ledger)
    with ledger.reading() as (connection, _):
        ids = connection.scalars(select(queue.c.request)).all()
    close_done(ledger, journal, ids)


def _matches(
    connection: Connection, search: Search, kind: Kind, enough: int, after: Request | None
) -> Matches:
    """What is common is among the first few. What is rare costs the index little to find.

    PostgreSQL cannot tell which a search is, and the wrong plan for either reads the whole queue.
    """
    names, is_reversed, most = _order(search), search.order == "newest", max(enough, _WINDOW)

    def order(source: FromClause) -> list[ColumnElement[Any]]:
        return [source.c[name].desc() if is_reversed else source.c[name] for name in names]

    def first(source: FromClause, *conditions: ColumnElement[bool]) -> Sequence[Row[Any]]:
        query = select(*source.c[*_LISTED]).where(*conditions).order_by(*order(source))
        return connection.execute(query.limit(most)).all()

    ahead = [queue.c.kind == kind]
    if after is not None:
        deadline = min(after.record.envelope.deadline or NO_DEADLINE, NO_DEADLINE)
        its = {"request": after.id, "requested_at": after.requested_at, "deadline": deadline}
        place = tuple_(*queue.c[*names])
        last = tuple_(*(literal(its[name], queue.c[name].type) for name in names))
        ahead.append(place < last if is_reversed else place > last)
    in_order = select(*queue.c[*_LISTED, "words"]).where(*ahead).order_by(*order(queue))
    window = in_order.limit(_WINDOW).subquery()
    rows = first(window, *_conditions(window, search))
    if len(rows) == most:
        return Matches(rows, are_all=False)
    beyond = connection.scalar(in_order.with_only_columns(queue.c.request).offset(_WINDOW).limit(1))
    if beyond is None or len(rows) >= enough:
        return Matches(rows, are_all=beyond is None)
    matching = select(*queue.c[*_LISTED]).where(*ahead, *_conditions(queue, search))
    if connection.dialect.name == "postgresql":
        matching = matching.where(queue.c.terms.bool_op("@@")(cast(_terms(search, kind), TSQUERY)))
    rows = first(matching.cte().prefix_with("MATERIALIZED"))
    return Matches(rows, are_all=len(rows) < most)


def _order(search: Search) -> tuple[str, ...]:
    return ("deadline",) * (search.order == "deadline") + ("requested_at", "request")


def _conditions(source: FromClause, search: Search) -> Iterator[ColumnElement[bool]]:
    if search.tenants is not None:
        yield source.c.tenant.in_(search.tenants)
    if search.contract:
        yield of_contract(source.c.contract, search.contract)
    if search.reason:
        yield source.c.reasons.contains(f" {search.reason} ", autoescape=True)
    if search.text.strip() and not search.words:
        yield false()
    for word in search.words:
        yield source.c.words.contains(word, autoescape=True)


def of_contract(column: ColumnElement[str], name: str) -> ColumnElement[bool]:
    """`name` is `id@version`, or an id for all its versions."""
    return column == name if "@" in name else column.startswith(f"{name}@", autoescape=True)


def _terms(search: Search, kind: Kind) -> str:
    """What every match has in the index. `_conditions` has the last word."""
    labels = {"kind": kind, "contract": search.contract, "reason": search.reason}
    terms = [f"'{label_term(name, value)}'" for name, value in labels.items() if value]
    if search.tenants:
        terms.append("({})".format(" | ".join(f"'{label_term('tenant', it)}'" for it in search.tenants)))
    # End to end, since each piece that overlaps another costs a reading and rules out little.
    long = [word for word in search.words if len(word) >= PIECE]
    pieces = {word[: at + PIECE][-PIECE:] for word in long for at in range(0, len(word), PIECE)}
    # A shorter word is the beginning of many pieces, each of which is read.
    terms += [f"'{each}'" for each in pieces] or [f"'{word}':*" for word in search.words]
    return " & ".join(terms)
