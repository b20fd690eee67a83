"""The `reconcile` role: one process, with a thread for each of its loops and for each system."""

import threading
from contextlib import ExitStack, closing
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from sqlalchemy import select

from fivegate.reconcile.dispatch import Dispatcher
from fivegate.reconcile.forgetting.keeper import keep_ledger
from fivegate.reconcile.gauges import watch_ledger
from fivegate.reconcile.horizon import Horizon
from fivegate.reconcile.intake import CommandStage, ReviewStage, require_up_to_date
from fivegate.reconcile.judging import SLOW_SECONDS
from fivegate.reconcile.ledger.ledger import Ledger
from fivegate.reconcile.metering import note_published
from fivegate.reconcile.relay import Relay
from fivegate.reconcile.systems import Connected
from fivegate.schemas.errors import SetupError
from fivegate.schemas.records.outcome import Outcome
from fivegate.schemas.records.record import Record
from fivegate.store import files
from fivegate.store.database.connection import Database
from fivegate.store.database.schema import effects, intents
from fivegate.streams.admin.registry import Registry
from fivegate.streams.admin.waiting import Lane
from fivegate.streams.kafka.cluster import COMMANDS, LEDGER_INPUT, Cluster
from fivegate.streams.kafka.loop import Loop, Stage
from fivegate.streams.kafka.reader import Reader
from fivegate.streams.kafka.stop import Backoff, Stop
from fivegate.streams.kafka.threads import run_in_threads
from fivegate.streams.stages.lookups import Asking, Lookups, PostponingPipeline
from fivegate.streams.stages.worker import take_slot, transactional_id

if TYPE_CHECKING:
    from fivegate.streams.metering.meter import Meter


def run_reconciler(root: Path, cluster: Cluster, stop: Stop, meter: "Meter | None") -> None:
    """Work until `stop`. The deployment must have been provisioned, and its database migrated."""
    settings = cluster.settings
    with ExitStack() as resources:
        slot = resources.enter_context(take_slot(root, "reconcile"))
        name = transactional_id(cluster, slot)
        systems = [
            resources.enter_context(closing(Connected(system, root, settings, cluster.servers)))
            for system in settings.systems
        ]
        database = resources.enter_context(closing(Database(files.database_url(settings), root)))
        opened = Backoff(stop).retry(lambda: _open(database, cluster))
        if opened is None:
            return
        ledger, topic_id = opened
        if meter:
            watch_ledger(meter, ledger)
        judge = _Judge(Registry(cluster, resources.enter_context(Reader(cluster))))
        tables = resources.enter_context(closing(files.open_tables(root, settings, on_demand=True)))
        lookups = Lookups(tables.fetch, tables.at_hand, SLOW_SECONDS)
        relay = Relay(ledger, cluster, stop, partial(note_published, meter))
        horizon = Horizon(cluster, topic_id)
        resources.callback(horizon.draw_in)
        stages: dict[str, Stage] = {
            "reconcile": CommandStage("effect", cluster, ledger, relay, topic_id, horizon),
            "reviews": ReviewStage(ledger, cluster),
        }
        others = {"reviews": [cluster.name("abstained")]}
        # Reading any of these twice changes nothing, so a group with no offsets starts at the beginning.
        loops = [
            Loop(
                cluster,
                group,
                cluster.name(LEDGER_INPUT[group]),
                0,
                f"{name}.{group}",
                stages[group],
                stop,
                others=others.get(group, ()),
            )
            for group in stages
        ]
        dispatchers = [
            Dispatcher(ledger, system, judge.again, lookups, stop, cluster.telemetry, horizon, slot)
            for system in systems
        ]
        forget = partial(keep_ledger, root, ledger, cluster, stop, lambda: relay.leading)
        work = [relay.run, *(loop.run for loop in loops), *(each.run for each in dispatchers)]
        run_in_threads([*work, forget], stop)


def _open(database: Database, cluster: Cluster) -> tuple[Ledger, str]:
    """Nothing is sent before the ledger is known to be whole."""
    ledger = Ledger(database, cluster.settings)
    require_up_to_date(ledger, cluster)
    in_use = (
        select(effects.c.system, intents.c.adapter)
        .join_from(effects, intents)
        .where(effects.c.due_at.is_not(None), effects.c.settled_at.is_(None))
    )
    with ledger.reading() as (connection, _):
        for system, adapter in connection.execute(in_use.distinct()):
            if system not in cluster.settings.systems or cluster.settings.systems[system].adapter != adapter:
                raise SetupError(
                    f"open effects need the system '{system}' with the adapter '{adapter}'. Keep it in the "
                    "settings until they are settled, and give its successor another name"
                )
    return ledger, cluster.topic_id(COMMANDS)


class _Judge:
    def __init__(self, registry: Registry) -> None:
        self._registry, self._reading = registry, threading.Lock()

    def again(self, records: list[Record], asking: Asking) -> list[Record | Outcome | Lane]:
        with self._reading:
            pipeline = PostponingPipeline(self._registry.catalog(), datetime.now(UTC))
        first = pipeline.judge_or_postpone("semantics", records, asking)
        then = iter(
            pipeline.judge_or_postpone("policy", [it for it in first if isinstance(it, Record)], asking)
        )
        return [next(then) if isinstance(it, Record) else it for it in first]
