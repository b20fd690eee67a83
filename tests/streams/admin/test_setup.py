"""Faults of the set-up stop the gates, with the remedy. They never lose or repeat a record."""

import os
from contextlib import closing

from fivegate.cli.connect import deploy_patiently
from fivegate.schemas.errors import Unavailable
from fivegate.schemas.records.record import BATCH_RECORDS
from fivegate.schemas.settings.project import KafkaSettings, Settings
from fivegate.store.files import Definitions
from fivegate.streams.admin import topics
from fivegate.streams.kafka.cluster import KEYS, Cluster, Partition
from fivegate.streams.kafka.transactions import Transactions, Write

from support.admin import results
from support.deployment import plain_submissions
from support.waits import eventually


def test_topics_that_exist_get_the_settings_that_the_promise_needs(deployment):
    raw, keys, passed = (deployment.prefix + name for name in ("raw", "keys", "passed.evidence"))
    deployment.admin.create(raw, 1, {"cleanup.policy": "compact"})
    deployment.admin.create(keys, 3, {"segment.ms": "172800000"})
    deployment.admin.create(passed, 1, {"retention.bytes": "1000000000"})
    deployment.configure(key_window="30d")
    deployment.command("publish")
    # The last of its changes to reach the broker.
    eventually(lambda: deployment.admin.settings(passed)["segment.ms"] == "14400000")
    raw_config, keys_config, passed_config = map(deployment.admin.settings, (raw, keys, passed))
    assert keys_config["segment.ms"] == "172800000"
    assert [passed_config[it] for it in ("retention.ms", "retention.bytes")] == ["-1", "-1"]
    assert raw_config["cleanup.policy"] == "delete"
    assert raw_config["message.timestamp.type"] == "LogAppendTime"
    assert keys_config["cleanup.policy"] == "compact,delete"
    assert int(keys_config["retention.ms"]) == 60 * 86_400_000
    assert deployment.admin.partition_counts()[deployment.prefix + "passed.policy"] == 3


def test_the_keys_of_a_whole_batch_fit_in_one_partition_however_long_their_ids(deployment):
    deployment.command("publish")
    cluster = Cluster(deployment.servers, Settings(kafka={"prefix": deployment.prefix}))
    place = Partition(cluster.name(KEYS), 0)
    writes = [Write(place.topic, b"key", os.urandom(2000), None, 0) for _ in range(BATCH_RECORDS)]
    with closing(Transactions(cluster, cluster.name("writer"))) as transactions:
        transactions.commit(writes, {}, None)
    assert cluster.offsets([place])[place] >= BATCH_RECORDS


def test_several_runs_can_start_at_once_in_one_folder(deployment):
    runs = [
        deployment.run(*roles)
        for roles in (("structure", "effect"), ("semantics", "effect"), ("evidence", "policy"))
    ]
    eventually(lambda: deployment.log.count("Running ") == 3 or any(run.poll() for run in runs))
    assert {o["outcome"] for o in deployment.judged(plain_submissions(20, seed=41))} == {"accepted"}
    assert [run.poll() for run in runs] == [None] * 3


def test_a_changed_partition_count_stops_the_gates(deployment):
    deployment.command("publish")
    deployment.admin.grow(deployment.prefix + "passed.policy", 3)
    assert "has 3 partitions, but must keep its original 2" in deployment.command("run", status=2).stderr


def test_a_deleted_keys_topic_is_not_made_again_in_silence(deployment):
    deployment.command("publish")
    deployment.admin.delete(deployment.prefix + "keys")
    assert "an intent could be accepted twice" in deployment.command("run", status=2).stderr


def test_an_added_partition_is_read_from_its_beginning_and_gets_one_to_wait_in(deployment):
    def waiting_partitions():
        counts = deployment.admin.partition_counts()
        return [counts[f"{deployment.prefix}waiting.{it}"] for it in ("evidence", "policy")]

    deployment.command("publish")
    for topic in ("passed.evidence", "raw"):
        deployment.admin.grow(deployment.prefix + topic, 3)
    reports = []
    deployment.produce(b"early", partition=2, on_delivery=lambda error, _: reports.append(error))
    deployment.producer.flush()
    assert [error is None for error in reports] == [True]
    deployment.start("structure")
    assert deployment.wait_for(1)[0]["origin"]["partition"] == 2
    eventually(lambda: waiting_partitions() == [2, 3])


def test_lost_offsets_of_which_there_is_no_copy_stop_the_gate(deployment):
    deployment.command("publish")
    deployment.produce(None, "places", key=f"structure {deployment.prefix}raw 0")
    deployment.producer.flush()
    results(deployment.admin.delete_consumer_groups([deployment.prefix + "structure"]))
    complaint = deployment.command("run", "structure", status=2).stderr
    assert "has lost its place" in complaint
    assert "--reset-offsets" in complaint


def test_records_deleted_before_they_were_read_stop_the_gate(deployment):
    deployment.command("publish")
    for _ in range(3):
        deployment.produce(b"{}", partition=0)
    deployment.producer.flush()
    deployment.admin.trim(deployment.prefix + "raw", [0], before=2)
    assert "has lost its place" in deployment.command("run", "structure", status=2).stderr
    assert deployment.poll() == []


def test_publishing_waits_for_a_new_clusters_coordinators(kafka, monkeypatch):
    refusals = [Unavailable("Kafka: Coordinator load in progress")]
    start_group = topics._start_group

    def slow_to_load(*arguments):
        if refusals:
            raise refusals.pop()
        return start_group(*arguments)

    monkeypatch.setattr(topics, "_start_group", slow_to_load)
    cluster = Cluster(kafka.address, Settings(kafka=KafkaSettings(prefix="patient.", partitions=1)))
    deploy_patiently(cluster, Definitions([], []))
    assert not refusals
    assert list(topics.committed_offsets(cluster, "effect").values()) == [0]
