"""Topics that are deleted and made again, and offsets that Kafka drops. Nothing is lost in silence."""

import json
import shutil
import sqlite3
from collections import Counter
from concurrent import futures
from contextlib import closing
from datetime import UTC, datetime
from unittest.mock import Mock

from confluent_kafka import Producer

from fivegate.doctor.topics import TopicChecks
from fivegate.reconcile.forgetting.erasing import draft
from fivegate.schemas.records.record import GATES
from fivegate.store import files
from fivegate.streams.kafka.cluster import Cluster

from support.deployment import Deployment, plain_submissions
from support.waits import PATIENCE_SECONDS, eventually


def cluster_of(deployment):
    return Cluster(deployment.servers, files.read_settings(deployment.root))


def delete(deployment, topic):
    return deployment.admin.delete(deployment.prefix + topic)


def make_again(deployment, topic):
    name = deployment.admin.create(delete(deployment, topic))
    deployment.producer = Producer({"bootstrap.servers": deployment.servers})
    return name


def drop_offsets(deployment):
    """As Kafka does after 7 days. It refuses while a group has members."""

    def are_dropped():
        answers = deployment.admin.delete_consumer_groups([deployment.prefix + gate for gate in GATES])
        futures.wait(answers.values())
        return all("GROUP_ID_NOT_FOUND" in str(each.exception()) for each in answers.values())

    eventually(are_dropped)


def test_gates_go_on_after_their_offsets_are_dropped_but_stop_at_a_raw_that_is_made_again(deployment):
    submissions, workers = plain_submissions(350, seed=81), deployment.start()
    deployment.send(submissions[:250])
    deployment.wait_for(1)
    for worker in workers:
        worker.kill()
    deployment.send(submissions[250:300])
    drop_offsets(deployment)
    structure, *_ = deployment.start()
    assert [each.status for each in TopicChecks(cluster_of(deployment)).offsets()] == ["ok"]
    deployment.wait_for(300)
    assert "going on from their copy" in deployment.log

    raw = make_again(deployment, "raw")
    deployment.send(submissions[300:])
    assert structure.wait(PATIENCE_SECONDS) == 2
    assert f"fivegate topics adopt {raw}" in deployment.log
    assert f"{raw} has been deleted, and made again" in deployment.command("publish", status=2).stderr
    assert [(each.kind, each.places) for each in deployment.audit().violations] == [("topic_replaced", [raw])]
    assert len(deployment.poll()) == 300

    other = deployment.prefix + "accepted"
    assert "already has" in deployment.command("topics", "adopt", other, status=2).stderr
    assert f"{raw}@2" in deployment.command("topics", "adopt", raw).stdout
    deployment.worker("structure")
    outcomes = deployment.wait_for(350)
    assert sorted((each["id"], each["outcome"]) for each in outcomes) == sorted(
        (each["id"], "accepted") for each in submissions
    )
    assert Counter(each["origin"]["topic"] for each in outcomes) == {raw: 300, f"{raw}@2": 50}
    assert len({json.dumps(each["origin"]) for each in outcomes}) == 350
    audit = deployment.audit()
    assert (audit.counts["records"], audit.counts["in_flight"], audit.violations) == (50, 0, [])

    # An erasure tells the old topic's offsets from the new one's.
    erasure = draft(Mock(clock=lambda: datetime.now(UTC)), cluster_of(deployment), {"person": "p"}, "dpo-1")
    origins = ("{topic}:{partition}:{offset}".format(**each["origin"]) for each in outcomes)
    assert all(erasure.is_after(origin, erasure.at) for origin in origins)
    assert not erasure.is_after(f"{raw}@2:0:1000", erasure.at)

    # What knows of the other topics' identities is no exception.
    contracts = delete(deployment, "contracts")
    assert f"adopt {contracts}`" in deployment.command("publish", status=2).stderr
    deployment.command("topics", "adopt", contracts)
    assert [each.value() for each in deployment.records("contracts") if each.key().endswith(b"raw/2")]


def test_keys_made_again_stop_the_gate_and_are_rebuilt_from_whatever_knows_them(kafka, tmp_path):
    with closing(Deployment(tmp_path / "project", kafka.address, effects=True)) as deployment:
        deployment.start_services()
        workers = dict(zip([*GATES, "reconcile"], deployment.start(), strict=True))
        submissions = plain_submissions(12, seed=82)
        assert {each["outcome"] for each in deployment.judged(submissions)} == {"accepted"}
        taken = {each.key(): each.partition() for each in deployment.records("keys")}
        keys, slot = make_again(deployment, "keys"), deployment.root / ".fivegate/workers/effect-0"
        deployment.send(submissions)
        assert workers["effect"].wait(PATIENCE_SECONDS) == 2
        assert deployment.worker("effect").wait(PATIENCE_SECONDS) == 2
        assert deployment.log.count("an intent could be accepted twice") == 2
        assert (len(deployment.poll()), deployment.records("keys")) == (12, [])

        def rebuilt(*options):
            delete(deployment, "keys")
            lines = deployment.command("topics", "adopt", keys, *options).stdout.splitlines()
            found = {each.key(): each.partition() for each in deployment.records("keys")}
            return [int(line.split()[0]) for line in lines[:3]], found

        assert rebuilt() == ([12, 0, 0], taken)
        elsewhere = shutil.move(slot, tmp_path / "elsewhere") / "keys.db"
        assert rebuilt() == ([0, 12, 0], taken)
        # As release 0.1.0 left it.
        with closing(sqlite3.connect(elsewhere)) as copy:
            copy.execute("ALTER TABLE keys DROP COLUMN partition")
        assert rebuilt("--from", elsewhere) == ([12, 0, 0], taken)
        deployment.configure(systems={})
        assert rebuilt() == ([0, 0, 12], taken)

        shutil.move(elsewhere.parent, slot)
        deployment.worker("effect")
        repeats = deployment.wait_for(24)[12:]
        assert {(each["outcome"], each["duplicate_of"]["id"] == each["id"]) for each in repeats} == {
            ("duplicate", True)
        }
        assert "former-keys.db" in deployment.log
