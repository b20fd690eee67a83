"""One worker: one gate, one consumer group, one process."""

import fcntl
import socket
import sqlite3
import threading
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from itertools import count
from pathlib import Path

from fivegate.schemas.errors import SetupError
from fivegate.schemas.records.own_tables import OWN_TABLES
from fivegate.schemas.records.record import GateName
from fivegate.schemas.records.rows import Fetch
from fivegate.schemas.values import digest_json
from fivegate.store import files
from fivegate.streams.admin import observation
from fivegate.streams.admin.feeds import Feed, feeds
from fivegate.streams.admin.registry import Registry
from fivegate.streams.admin.topics import LAYOUT, original_partitions
from fivegate.streams.admin.trimming import trimming
from fivegate.streams.kafka.cluster import INPUT, PLACES, WAITING, Cluster
from fivegate.streams.kafka.identity import identities
from fivegate.streams.kafka.loop import Loop, Stage
from fivegate.streams.kafka.reader import Reader
from fivegate.streams.kafka.stop import Backoff, Stop
from fivegate.streams.kafka.threads import run_in_threads
from fivegate.streams.keys.file import KeyFile, destroy, is_corrupt
from fivegate.streams.keys.held import Keys
from fivegate.streams.stages.gates import ROW_STAGES, EffectStage, StructureStage
from fivegate.streams.stages.lookups import Lookups


def run_worker(gate: GateName, root: Path, cluster: Cluster, stop: Stop) -> None:
    """Work until `stop`. The deployment must have been provisioned."""
    with ExitStack() as resources:
        slot = resources.enter_context(take_slot(root, gate, observing=cluster.observing))
        reader = resources.enter_context(Reader(cluster))
        registry = Registry(cluster, reader)
        Backoff(stop).retry(registry.catch_up)
        if stop.requested:
            return
        if LAYOUT not in registry.entries:
            raise SetupError("this deployment has not been set up; run `fivegate publish`")
        if cluster.name(PLACES) not in identities(registry.entries):
            raise SetupError("this release needs more topics than the last; run `fivegate publish`")
        partitions = registry.entries[LAYOUT][gate]
        name = transactional_id(cluster, slot)

        if gate == "structure":
            Backoff(stop).retry(registry.refuse_untrusted)
            turn = threading.Lock()
            run_in_threads(
                [_feed_loop(cluster, registry, feed, turn, name, stop).run for feed in feeds(cluster)], stop
            )
            return
        resources.enter_context(trimming(cluster, gate, INPUT[gate]))
        stage: Stage
        lanes = None
        if gate == "effect":
            file = resources.enter_context(_key_file(slot / "keys.db"))
            stage = EffectStage(gate, cluster, registry, Keys(cluster, reader, file))
        else:
            resources.enter_context(trimming(cluster, gate, WAITING[gate]))
            tables = resources.enter_context(
                closing(files.open_tables(root, cluster.settings, on_demand=True))
            )
            fetch = _without_ledger(tables.fetch) if cluster.observing else tables.fetch
            lookups, own_reader = Lookups(fetch, tables.at_hand), resources.enter_context(Reader(cluster))
            stage = row_stage = ROW_STAGES[gate](
                gate, cluster, registry, lookups, not tables.in_memory, own_reader
            )
            lanes = resources.enter_context(closing(row_stage.lanes))
        Loop(cluster, gate, cluster.name(INPUT[gate]), partitions, name, stage, stop, lanes=lanes).run()


def _feed_loop(
    cluster: Cluster, registry: Registry, feed: Feed, turn: threading.Lock, name: str, stop: Stop
) -> Loop:
    partitions = original_partitions(registry.entries, feed)
    if partitions is None:
        raise SetupError(f"the input {feed.topic} has not been set up; run `fivegate publish`")
    stage = StructureStage("structure", cluster, registry, feed, turn)
    return Loop(cluster, feed.group, feed.topic, partitions, f"{name}.{feed.group}", stage, stop, "structure")


def _without_ledger(fetch: Fetch) -> Fetch:
    return lambda keys: fetch([key for key in keys if key.table not in OWN_TABLES])


@contextmanager
def take_slot(root: Path, role: str, *, observing: bool = False) -> Iterator[Path]:
    """The first folder that no live worker holds. A restart so takes over its predecessor's id and keys."""
    for number in count():
        slot = (
            files.state_folder(root) / (observation.FOLDER if observing else "workers") / f"{role}-{number}"
        )
        slot.mkdir(parents=True, exist_ok=True)
        with (slot / "lock").open("a") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                continue
            yield slot
            return


def transactional_id(cluster: Cluster, slot: Path) -> str:
    """The same after a restart, and different for every copy of the folder, here or on another host."""
    seed = slot / "id"
    if not seed.exists():
        seed.write_text(uuid.uuid4().hex)
    place = digest_json([socket.gethostname(), ascii(slot.resolve()), seed.read_text()])[:12]
    return cluster.name(f"{slot.name}.{cluster.settings.kafka.instance or place}")


@contextmanager
def _key_file(path: Path) -> Iterator[KeyFile]:
    try:
        with closing(KeyFile(path)) as file:
            yield file
    except sqlite3.DatabaseError as error:
        if not is_corrupt(error):
            raise SetupError(f"{path}: {error}; the keys need a writable disk with room") from None
        # The next start reads them from the topic.
        destroy(path)
        raise
