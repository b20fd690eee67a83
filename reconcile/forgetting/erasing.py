"""One erasure, as an operator makes it: what it would take, taking it, and what is left."""

import time
import uuid
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from sqlalchemy import func, select

from fivegate.reconcile import relay
from fivegate.reconcile.erasures.coverage import Coverage, Erasure
from fivegate.reconcile.erasures.owners import Kind, Owner, subject
from fivegate.reconcile.erasures.topic import ErasureTopic, note
from fivegate.reconcile.forgetting.in_ledger import Effects
from fivegate.reconcile.forgetting.keeper import apply_erasures, images_of, open_places
from fivegate.reconcile.forgetting.place import AT_ONCE, Item, Place
from fivegate.reconcile.forgetting.sweep import covered
from fivegate.reconcile.ledger.ledger import Ledger
from fivegate.reconcile.review.request import Request
from fivegate.reconcile.review.reviews import NotAllowed, require_signature
from fivegate.schemas.batches import batched
from fivegate.schemas.records.outcome import OUTCOMES
from fivegate.schemas.values import JsonObject
from fivegate.store.database.connection import as_object
from fivegate.store.database.schema import deferred, effects, erasures, intents, outbox
from fivegate.store.objects.storage import Objects, Stored
from fivegate.streams.admin.feeds import feeds
from fivegate.streams.kafka.cluster import RESUBMISSIONS, Cluster
from fivegate.streams.kafka.identity import Guard, origin_topic

_OUTBOX_SECONDS = 3


@dataclass
class Preview:
    # By place and tenant, the records that would lose their content.
    counts: Counter[tuple[str, str | None]] = field(default_factory=Counter)
    # Those among the reviews that wait for a person, and would be closed.
    open_requests: int = 0
    open_effects: list[JsonObject] = field(default_factory=list)
    # Those that the records name. Any that another record uses will stay.
    images: set[Stored] = field(default_factory=set)


@dataclass(frozen=True)
class Left:
    """What an erasure could not take at once."""

    open_effects: list[JsonObject]
    images_in_use: int
    # Outcomes and replays in the outbox, which must be published whole.
    unpublished: int
    has_old_pages: bool


def require_one_subject(named: dict[Kind, str]) -> None:
    if not named or {"person", "intent"} <= named.keys():
        raise NotAllowed("give --person, --intent or --tenant; only --tenant can go with another")
    if blank := [kind for kind, name in named.items() if not name.strip()]:
        raise NotAllowed(f"--{blank[0]} is empty")


def draft(ledger: Ledger, cluster: Cluster, named: dict[Kind, str], operator: str) -> Erasure:
    """Of all that has been submitted until now. A tenant beside a person or an intent only narrows it."""
    kind: Kind = "person" if "person" in named else "intent" if "intent" in named else "tenant"
    topics = [feed.topic for feed in feeds(cluster)]
    ends = cluster.offsets(cluster.partitions_named(topics))
    # The ends of a topic that was made again would say nothing of the old one's records.
    Guard(cluster, topics).check()
    return Erasure(
        uuid.uuid4().hex[:16],
        kind,
        subject(named[kind]),
        subject(named["tenant"]) if "tenant" in named else None,
        operator,
        ledger.clock(),
        {f"{origin_topic(cluster, topic)}:{number}": end for (topic, number), end in ends.items()},
    )


def preview(root: Path, ledger: Ledger, erasure: Erasure) -> Preview:
    """Writes nothing."""
    found, seen, named, open_ids = Preview(), set(), set[str](), []
    with open_places(root, ledger) as places:
        for place, item in _covered_in(places, erasure):
            if place.spares_open and item.settled_at is None:
                open_ids.append(item.key)
            elif (place.name, item.key) not in seen:
                seen.add((place.name, item.key))
                found.counts[place.name, item.owner.tenant] += 1
                found.open_requests += isinstance(item.stored, Request) and item.stored.open
                named |= item.images
    images = images_of(root, ledger)
    found.images = {each for key in named for each in images.named(key)}
    found.images |= set(images.of_tenant(erasure) if erasure.kind == "tenant" else ())
    found.open_effects = _unerased(ledger, open_ids)
    return found


def erase(
    root: Path, ledger: Ledger, cluster: Cluster, erasure: Erasure, found: Preview, reason: str
) -> Left:
    """Kafka hears first. If the rest is cut short, the workers finish it."""
    require_signature(erasure.operator, reason)
    ErasureTopic(cluster, ledger.database).publish(erasure)
    note(ledger.database, [erasure], reason)
    unpublished = _await_outbox(ledger, cluster, erasure)
    are_clean = apply_erasures(root, ledger)
    its_own = deferred.c.place == Effects.name, deferred.c.erasure == erasure.id
    with ledger.reading() as (connection, _):
        # One that an earlier erasure covers waits under that.
        ids = {
            *connection.scalars(select(deferred.c.key).where(*its_own)),
            *(it["id"] for it in found.open_effects),
        }
    in_use = sum(map(Objects(ledger.settings.objects, root).holds, found.images))
    return Left(_unerased(ledger, ids), in_use, unpublished, not are_clean)


def listed(ledger: Ledger) -> list[JsonObject]:
    """Oldest first, each with how many effects still wait for it."""
    its_own = deferred.c.place == Effects.name, deferred.c.erasure == erasures.c.id
    waiting = select(func.count()).where(*its_own).scalar_subquery().label("open_effects")
    query = select(*erasures.c["id", "at", "kind", "subject", "operator", "reason"], waiting)
    with ledger.reading() as (connection, _):
        return [as_object(row) for row in connection.execute(query.order_by(erasures.c.at))]


def _covered_in(places: Sequence[Place], erasure: Erasure) -> Iterator[tuple[Place, Item]]:
    for place in places:
        for labels in place.walk():
            yield from ((place, item) for some in covered(place, labels, erasure) for item, _ in some)


def _unerased(ledger: Ledger, ids: Collection[str]) -> list[JsonObject]:
    query = select(*intents.c["id", "tenant", "intent"], *effects.c["system", "state"])
    query = query.join_from(intents, effects).where(intents.c.erased.is_(None))
    with ledger.reading() as (connection, _):
        found = (connection.execute(query.where(intents.c.id.in_(some))) for some in batched(ids, 500))
        return [as_object(row) for rows in found for row in rows]


def _await_outbox(ledger: Ledger, cluster: Cluster, erasure: Erasure) -> int:
    """Returns how many of the subject's rows are still there."""
    query = select(outbox.c.value).where(outbox.c.topic.in_([*OUTCOMES, RESUBMISSIONS]))
    nobody, deadline = Owner(None, None, None, erasure.at), time.monotonic() + _OUTBOX_SECONDS
    while True:
        relay.forget(ledger, relay.read_cursor(cluster))
        with ledger.reading() as (connection, _):
            # An outcome and a submission both have the names at their top.
            owners = [*map(nobody.as_written, connection.scalars(query.execution_options(yield_per=AT_ONCE)))]
            count = sum(map(bool, Coverage(connection, erasure).of(owners)))
        if not count or time.monotonic() > deadline:
            return count
        time.sleep(0.2)
