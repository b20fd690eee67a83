"""Every kind of fault. Each breaks one thing, mends it, and raises if it could not do either."""

import shutil
import time
from collections.abc import Callable
from contextlib import contextmanager, suppress
from typing import NamedTuple

import psutil
import psycopg
from confluent_kafka import KafkaException
from confluent_kafka.admin import AlterConfigOpType, ConfigEntry, ConfigResource

from fivegate.streams.kafka.transactions import TRANSACTION_SECONDS

from faults.brokers import NODES
from faults.rig import PARTITIONS, ROLES, RUNS, TABLE
from support.waits import PATIENCE_SECONDS, eventually


class Missed(Exception):
    """Nothing was broken, so the fault does not count."""


def kill_worker(rig, rng, role):
    worker = rig.worker(role)
    # So that it is past its start, and dies at work.
    time.sleep(max(0, worker.create_time() + 3 - time.time()) + rng.random())
    _kill(rig.worker(role))


def freeze_worker(rig, rng, role):
    """Another takes its partitions, and it wakes after its session and its transaction have timed out."""
    with _spare(rig, role):
        with _frozen(rig.worker(role)):
            time.sleep(TRANSACTION_SECONDS + 2)
        time.sleep(2)


def scale(rig, rng, role):
    with _spare(rig, role):
        time.sleep(rng.uniform(2, 4))


def delete_local_state(rig, rng, _):
    worker = rig.worker("effect")
    if not (slot := rig.slot(worker)):
        raise Missed("the worker has ended")
    with _frozen(psutil.Process(rig.supervisor("effect").pid)):
        _kill(worker)
        shutil.rmtree(slot)


def restore_after_compaction(rig, rng, role):
    topic = rig.topic("keys")
    before = sum(rig.brokers.compacted_to(topic).values())
    _set(rig, topic, {"segment.ms": "1000", "min.cleanable.dirty.ratio": "0"})
    eventually(lambda: sum(rig.brokers.compacted_to(topic).values()) > before, "the keys to be compacted")
    _set(rig, topic, {"segment.ms": "86400000", "min.cleanable.dirty.ratio": "0.5"})
    delete_local_state(rig, rng, role)


def kill_leader(rig, rng, _):
    topic = rng.choice(["raw", "passed.policy", "keys", "commands", "accepted"])
    _crash_broker(rig, rig.brokers.leader(rig.topic(topic), rng.randrange(PARTITIONS)))


def kill_group_coordinator(rig, rng, _):
    _crash_broker(rig, rig.brokers.group_coordinator(rig.topic(rng.choice(ROLES))))


def kill_transaction_coordinator(rig, rng, _):
    """That of the relay, whose id is known."""
    _crash_broker(rig, rig.brokers.transaction_coordinator(rig.topic("relay")))


def cut_kafka_commit(rig, rng, _):
    _cut(rig.brokers.blade, rng)


def cut_database_commit(rig, rng, _):
    _cut(rig.database_blade, rng)


def restart_database(rig, rng, _):
    """Half of the time with no checkpoint, as after a crash."""
    if rng.random() < 0.5:
        rig.postgres.crash()
    rig.postgres.stop()
    time.sleep(rng.random())
    rig.postgres.start()


def restore_database(rig, rng, _):
    """From a backup that is some seconds old, by the steps in docs/guides/effects.md."""
    backup = rig.folder / "backup"
    eventually(lambda: rig.cmms.orders, "the first work order")
    rig.postgres_program("pg_dump", "--schema=ledger", "--format=custom", "--compress=0", f"--file={backup}")
    orders = len(rig.cmms.orders)
    eventually(lambda: len(rig.cmms.orders) > orders + 5, "work that the backup does not know of")
    time.sleep(rng.uniform(0, 2))
    with rig.whole_ledger:
        rig.stop(RUNS[-1])
        _restore(rig, backup)
    rig.start(RUNS[-1])


def table_down(rig, rng, _):
    """It fails or hangs. The other contract goes on, and the gate is killed as records wait and resume."""
    with psycopg.connect(rig.postgres.url) as connection:
        # Until this is committed, every query of the table hangs.
        connection.execute(f"ALTER TABLE {TABLE} RENAME TO away")
        if rng.random() < 0.5:
            connection.commit()
        try:
            eventually(rig.waiting, "records to be set aside")
            _kill(rig.worker("semantics"))
            before, orders = eventually(rig.waiting), len(rig.cmms.orders)
            eventually(lambda: (rig.waiting() or 0) > before, "its successor to set more aside")
            eventually(lambda: len(rig.cmms.orders) > orders + 2, "the other contract's work orders")
        finally:
            connection.execute(f"ALTER TABLE away RENAME TO {TABLE}")
    time.sleep(rng.uniform(0, 2))
    _kill(rig.worker("semantics"))


def system_down(rig, rng, _):
    rig.cmms.go_down()
    time.sleep(rng.uniform(0.5, 3))
    rig.cmms.come_back()


def system_hangs(rig, rng, _):
    rig.cmms.spell = rng.choice(["hangs, then acts", "acts, then hangs"])
    time.sleep(rng.uniform(0.5, 2))
    rig.cmms.spell = None


def restart_everything(rig, rng, _):
    for node in NODES:
        rig.brokers.stop(node)
        rig.brokers.start(node)
    restart_database(rig, rng, None)
    for roles in RUNS:
        rig.stop(roles)
        rig.start(roles)


class Kind(NamedTuple):
    inject: Callable
    # Of 500 faults.
    weight: int
    # What no other fault may touch meanwhile. With none, it takes one role, drawn from the seed.
    parts: tuple[str, ...] = ()


KINDS = {
    kind.inject.__name__: kind
    for kind in [
        Kind(kill_worker, 160),
        Kind(freeze_worker, 15),
        Kind(scale, 35),
        Kind(delete_local_state, 6, ("effect",)),
        Kind(restore_after_compaction, 3, ("effect", "brokers")),
        Kind(kill_leader, 6, ("brokers",)),
        Kind(kill_group_coordinator, 4, ("brokers",)),
        Kind(kill_transaction_coordinator, 4, ("brokers",)),
        Kind(cut_kafka_commit, 100, ("kafka proxy",)),
        Kind(cut_database_commit, 84, ("database proxy",)),
        Kind(restart_database, 20, ("database",)),
        Kind(restore_database, 2, ("brokers", "database", "database proxy", "reconcile")),
        Kind(table_down, 10, ("database", "semantics")),
        Kind(system_down, 25, ("cmms",)),
        Kind(system_hangs, 25, ("cmms",)),
        Kind(restart_everything, 1, ("brokers", "database", *ROLES)),
    ]
}


def _restore(rig, backup):
    rig.postgres.execute("DROP SCHEMA ledger CASCADE")
    rig.postgres_program("pg_restore", "--single-transaction", backup)
    # It refuses while the group remembers a member.
    tries = (rig.command("effects", "recover", "--operator", "sre-1") for _ in range(20))
    assert any(done.returncode == 0 for done in tries), "the ledger was not recovered"


def _cut(blade, rng):
    if not blade.cut(delivered=rng.random() < 0.5, patience=PATIENCE_SECONDS / 2):
        raise Missed("no commit came")


def _kill(worker):
    worker.kill()
    with suppress(psutil.NoSuchProcess):
        eventually(lambda: not worker.is_running() or worker.status() == psutil.STATUS_ZOMBIE)


def _crash_broker(rig, node):
    rig.brokers.kill(node)
    rig.brokers.start(node)


@contextmanager
def _frozen(process):
    process.suspend()
    try:
        yield
    finally:
        process.resume()


@contextmanager
def _spare(rig, role):
    run = rig.spawn((role,))
    rig.worker(role, run)
    try:
        yield
    finally:
        rig.end(run)


def _set(rig, topic, settings):
    entries = [ConfigEntry(*each, incremental_operation=AlterConfigOpType.SET) for each in settings.items()]

    def done():
        admin, change = rig.brokers.new_admin(), ConfigResource("topic", topic, incremental_configs=entries)
        with suppress(KafkaException):
            return [each.result() for each in admin.incremental_alter_configs([change]).values()]

    eventually(done, f"the settings of {topic}")
