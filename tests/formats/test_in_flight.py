"""A release's deployment, stopped with records waiting at every step, goes on under this one."""

import json
import sqlite3
from base64 import b64decode
from contextlib import closing

import pytest
from confluent_kafka import ConsumerGroupTopicPartitions, TopicPartition
from confluent_kafka.admin import NewTopic

from fivegate.doctor.topics import TopicChecks
from fivegate.store import files
from fivegate.streams.admin.topics import await_all, await_leaders
from fivegate.streams.admin.upgrade import gates_with_old_workers
from fivegate.streams.kafka.cluster import COMMANDS, Cluster

from support.cmms import FaultyCmms
from support.deployment import Deployment
from support.projects import write_files
from support.upgrade import GROUPS, OUTCOME_OF, PREFIX, PROJECT, SAMPLES, STEPS, submissions
from support.waits import eventually


def restore(sample, deployment, cluster):
    topics = sample["topics"]
    new = [NewTopic(name, len(it["partitions"]), config=it["config"]) for name, it in topics.items()]
    await_all(cluster.admin.create_topics(new).values())
    await_leaders(cluster, [*topics])
    producer = cluster.producer()
    for name, topic in topics.items():
        for number, records in enumerate(topic["partitions"]):
            for key, value in records:
                producer.produce(name, value and b64decode(value), key and b64decode(key), number)
    assert producer.flush(30) == 0
    for group, offsets in sample["offsets"].items():
        places = [TopicPartition(cluster.name(GROUPS[group]), int(it), at) for it, at in offsets.items()]
        if places:
            request = [ConsumerGroupTopicPartitions(cluster.name(group), places)]
            await_all(cluster.admin.alter_consumer_group_offsets(request).values())
    with closing(sqlite3.connect(deployment.root / "ledger.db")) as database, database:
        database.executescript("\n".join(sample["ledger"]))
        # A copy of a topic has another id.
        database.execute("UPDATE fivegate_progress SET topic_id = ?", [cluster.topic_id(COMMANDS)])


def published_beside_an_old_worker(deployment, cluster):
    with closing(cluster.consumer("evidence", client_id="fivegate")) as worker:
        worker.subscribe([cluster.name("passed.semantics")])
        eventually(lambda: worker.poll(0.1) is not None or worker.assignment())
        deployment.command("publish")
        (finding,) = TopicChecks(cluster).upgrade()
    return finding


@pytest.mark.parametrize("path", sorted(SAMPLES.glob("*.json")), ids=lambda path: path.stem)
def test_nothing_is_lost_or_done_twice(path, kafka, tmp_path):
    sample, cmms = json.loads(path.read_text()), FaultyCmms()
    for group in STEPS[1:]:
        held = sum(map(len, sample["topics"][PREFIX + GROUPS[group]]["partitions"]))
        assert held > sum(sample["offsets"][group].values()), f"nothing waits for {group}"
    for order in sample["orders"]:
        cmms.create(order)
    write_files(tmp_path / "stored", PROJECT)
    with closing(Deployment(tmp_path / "project", kafka.address, tmp_path / "stored")) as deployment:
        deployment.prefix = PREFIX
        deployment.configure(kafka={"prefix": PREFIX})
        deployment.environment["CMMS_URL"] = cmms.url
        cluster = Cluster(kafka.address, files.read_settings(deployment.root))
        restore(sample, deployment, cluster)
        # Records keep their old form while an old worker may read them.
        assert (
            "replace the old workers of evidence"
            in published_beside_an_old_worker(deployment, cluster).remedy
        )

        deployment.start()
        deployment.send(submissions("upgraded"))
        expected = [
            (it["id"], OUTCOME_OF[it["id"].split()[0]])
            for step in (*STEPS, "upgraded")
            for it in submissions(step)
        ]
        deployment.wait_for(len(expected))
        assert sorted((each["id"], each["outcome"]) for each in deployment.settle()) == sorted(expected)
        assert list(cmms.counts.values()) == [1] * (len(STEPS) + 1)
        assert deployment.audit().violations == []
        # This release's workers do not count as old.
        assert gates_with_old_workers(cluster) == []
        checks = TopicChecks(cluster)
        assert [it.status for it in (*checks.settings(), *checks.upgrade())] == ["ok", "ok"]
    cmms.go_down()
