"""Stores a release's deployment with records waiting at every step: uv run python tests/write_in_flight.py

Give the path of another release's `fivegate` to store that one's. Never change an earlier release's file.
"""

import json
import os
import sqlite3
import subprocess
import sys
import tempfile
from base64 import b64encode
from contextlib import closing
from pathlib import Path

from confluent_kafka.admin import ConfigResource

from fivegate.schemas.records.record import GATES
from fivegate.schemas.settings.project import Settings
from fivegate.streams.admin.progress import gate_progress
from fivegate.streams.admin.topics import committed_offsets
from fivegate.streams.kafka.cluster import Cluster
from fivegate.streams.kafka.reader import Reader
from fivegate.streams.local import LocalBroker

from support.cmms import FaultyCmms
from support.deployment import FIVEGATE
from support.projects import write_files
from support.upgrade import GROUPS, PREFIX, PROJECT, SAMPLES, STEPS, submissions
from support.waits import eventually


def leave_in_flight(program, root, cluster, reader, cmms):
    """Each round runs one role fewer, so its records wait for that role."""
    environment = os.environ | {"FIVEGATE_KAFKA": cluster.servers, "CMMS_URL": cmms.url}
    options = {"cwd": root, "env": environment}
    write_files(root, PROJECT)
    for command in ("migrate", "publish"):
        subprocess.run([program, command], check=True, **options)
    roles = [*GATES, "reconcile"]
    running = [subprocess.Popen([program, "run", role, "--no-setup"], **options) for role in roles]

    def is_idle(role):
        return not gate_progress(cluster, reader, role, cluster.name(GROUPS[role])).lag

    try:
        for step in STEPS:
            lines = "\n".join(map(json.dumps, submissions(step)))
            subprocess.run([program, "send", "-"], input=lines, text=True, check=True, **options)
            eventually(lambda: all(map(is_idle, roles[: len(running)])))
            eventually(lambda: list(records(cluster, reader, cluster.partitions(["accepted"]))))
            if running:
                running[-1].terminate()
                running.pop().wait()
    finally:
        for process in running:
            process.terminate()


def records(cluster, reader, partitions):
    return reader.read(dict.fromkeys(partitions, 0), cluster.offsets(partitions))


def stored(root, cluster, reader):
    """Offsets are counts of records, since the markers of transactions cannot be written back."""
    topics, offsets = {}, {}
    for name in sorted(name for name in cluster.partition_counts() if name.startswith(PREFIX)):
        resource, partitions = ConfigResource("topic", name), cluster.partitions_named([name])
        config = cluster.admin.describe_configs([resource])[resource].result()
        held = {each: list(records(cluster, reader, [each])) for each in partitions}
        topics[name] = {
            "config": {key: it.value for key, it in sorted(config.items()) if it.source == 1},
            "partitions": [[[_spelt(it.key()), _spelt(it.value())] for it in each] for each in held.values()],
        }
        for group in (group for group, topic in GROUPS.items() if cluster.name(topic) == name):
            committed = committed_offsets(cluster, group)
            offsets[group] = {
                each.number: sum(it.offset() < committed[each] for it in held[each])
                for each in partitions
                if each in committed
            }
    with closing(sqlite3.connect(root / "ledger.db")) as database:
        return {"topics": topics, "offsets": offsets, "ledger": [*database.iterdump()]}


def _spelt(data):
    return None if data is None else b64encode(data).decode()


if __name__ == "__main__":
    program, cmms = sys.argv[1] if sys.argv[1:] else FIVEGATE, FaultyCmms()
    version = subprocess.check_output([program, "--version"], text=True).split()[-1]
    with tempfile.TemporaryDirectory() as scratch, LocalBroker(Path(scratch, "kafka")) as kafka:
        root, cluster = Path(scratch, "project"), Cluster(kafka.address, Settings(kafka={"prefix": PREFIX}))
        root.mkdir()
        with Reader(cluster) as reader:
            leave_in_flight(program, root, cluster, reader, cmms)
            sample = stored(root, cluster, reader) | {"orders": cmms.orders}
    (SAMPLES / f"{version}.json").write_text(json.dumps(sample, indent=1) + "\n")
