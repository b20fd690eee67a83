"""The auditor, on a real deployment in which each kind of violation is planted."""

import json
import sqlite3
import uuid
from contextlib import closing
from datetime import UTC, datetime

from confluent_kafka import ConsumerGroupTopicPartitions, TopicPartition

from fivegate.reconcile.audit.checks import CHECKS
from fivegate.store import files
from fivegate.streams.kafka.cluster import Cluster
from fivegate.streams.kafka.reader import Reader

from support.admin import results
from support.maintenance import drafted
from support.waits import eventually

CONTRACT = "contracts/maintenance-triage/1.0.0/contract.yaml"
FINE = ["told twice", "gone", "doubled", "renumbered", "sent twice", "uncharged", "forged"]


def origin(outcome):
    return "{topic}:{partition}:{offset}".format(**outcome["origin"])


def test_it_tells_work_in_flight_from_each_kind_of_violation(deploy, cmms, tmp_path, monkeypatch):
    ledger, theirs = tmp_path / "ledger.db", f"responses-{uuid.uuid4().hex}"
    deployment = deploy(f"sqlite:///{ledger}", patience="1s")
    budget = "  budgets: {orders: {amount: 1, period: lifetime, limit: 100}}\n"
    deployment.edit(CONTRACT, "  system: cmms\n", "  system: cmms\n" + budget)
    fields = {"tenant": "north", "actor": "tech-1", "intent": {"from": "key"}}
    bare = {"start": "latest", "contract": "maintenance-triage@1.0.0", "format": "text", "fields": fields}
    deployment.configure(inputs={theirs: bare})
    deployment.admin.create(theirs, 1)
    deployment.producer.produce(theirs, b"from before the start", b"early")
    deployment.producer.flush()
    for name in ("FIVEGATE_DATABASE", "CMMS_URL"):
        monkeypatch.setenv(name, deployment.environment[name])
    cluster = Cluster(deployment.servers, files.read_settings(deployment.root))

    def audited(since=None):
        findings = deployment.audit(since)
        return findings.counts, {each.kind: set(each.places) for each in findings.violations}

    workers = deployment.start()
    told = {
        each["id"]: each
        for each in deployment.judged([*map(drafted, FINE), drafted("denied", actor="nobody")])
    }
    for name, fault in [("refused", 422), ("settled", "alters"), ("in doubt", 500)]:
        cmms.fault = lambda _, fault=fault: fault
        (told[name],) = deployment.judged([drafted(name)])
    signed = "--operator", "sre-1", "--reason", "seen"
    deployment.command(
        "effects", "settle", told["settled"]["ledger"]["id"], "--done", cmms.orders[-1]["id"], *signed
    )
    deployment.producer.produce(
        theirs, drafted("first", lambda draft: draft.envelope.update(format="text"))["output"], b"first"
    )
    deployment.producer.produce(theirs, b"not JSON", b"bare")
    deployment.producer.flush()
    told["bare"] = next(each for each in deployment.wait_for(14) if each["intent"] == "bare")

    # One waits in the ledger, one between two gates, and one before the first.
    turned_away = []
    cmms.fault = lambda body: turned_away.append(body) or 429
    deployment.send([drafted("waiting")])
    eventually(lambda: turned_away)
    deployment.stop(*workers[2:])
    deployment.send([drafted("skipped")])
    eventually(lambda: deployment.status()["gates"]["evidence"]["lag"])
    deployment.stop(*workers[:2])
    deployment.send([drafted("unread")])
    counts, violations = audited()
    assert violations == {}
    assert [counts[name] for name in ("records", "outcomes", "in_flight", "indeterminate")] == [16, 14, 3, 1]

    def republish(outcome, **changes):
        changed = json.loads(outcome["message"].value()) | changes
        deployment.produce(json.dumps(changed).encode(), changed["outcome"])

    def read(topic):
        partitions = cluster.partitions([topic])
        with Reader(cluster) as reader:
            return list(reader.read(dict.fromkeys(partitions, 0), cluster.offsets(partitions)))

    keys, origins = (
        {name: part(each) for name, each in told.items()} for part in (lambda it: it["action_key"], origin)
    )
    at = {
        json.loads(each.value())["id"]: f"{each.topic()}:{each.partition()}:{each.offset()}"
        for each in read("raw")
    }
    ends = [
        TopicPartition(*each, end)
        for each, end in cluster.offsets(cluster.partitions(["passed.semantics"])).items()
    ]
    results(
        deployment.admin.alter_consumer_group_offsets(
            [ConsumerGroupTopicPartitions(cluster.name("evidence"), ends)]
        )
    )
    republish(told["told twice"])
    republish(told["denied"], origin=(invented := told["denied"]["origin"] | {"offset": 999}))
    command = next(each for each in read("commands") if keys["sent twice"].encode() in each.value())
    deployment.produce(command.value(), "commands", key=command.key(), partition=command.partition())
    deployment.producer.flush()
    order = cmms.visible(keys["doubled"])[0]
    for name in ("doubled", "denied", "refused"):
        cmms.create(order | {"external_ref": keys[name]})
    cmms.visible(keys["renumbered"])[0]["id"] = "WO-0"
    cmms._by_reference.pop(keys["gone"])
    ids = {name: (each["ledger"] or {}).get("id") for name, each in told.items()}
    with closing(sqlite3.connect(ledger)) as database, database:
        for (trigger,) in database.execute(
            "SELECT name FROM sqlite_master WHERE type = 'trigger'"
        ).fetchall():
            database.execute(f"DROP TRIGGER {trigger}")
        database.execute("DELETE FROM fivegate_settlements WHERE id = ?", [ids["uncharged"]])
        database.execute("UPDATE fivegate_effects SET receipt_id = 'WO-1' WHERE id = ?", [ids["forged"]])
        database.execute("UPDATE fivegate_effects SET due_at = NULL WHERE state = 'ready'")
    deployment.admin.trim(cluster.name("rejected_structure"))
    deployment.admin.delete(cluster.name("cursor"))
    planted = {
        "topic_replaced": {cluster.name("cursor")},
        "lost": {at["skipped"], at["waiting"], origins["bare"]},
        "second_outcome": {origins["told twice"]},
        "outcome_without_record": {origin({"origin": invented})},
        "second_command": {keys["sent twice"]},
        "ledger_disagrees": {origins["forged"]},
        "effect_missing": {keys["gone"], keys["renumbered"], keys["forged"]},
        "second_effect": {keys["doubled"]},
        "effect_of_rejected": {keys["denied"], keys["refused"]},
        "budget_unbalanced": {"orders/north//lifetime", origins["uncharged"]},
    }
    assert planted.keys() == CHECKS.keys()
    assert audited()[1] == planted
    shown = deployment.command("audit", status=1).stdout
    assert "second_effect (1)" in shown
    assert keys["doubled"] in shown

    # Retention explains a missing outcome, and no effect that nobody watches.
    deployment.admin.configure(cluster.name("rejected_structure"), "retention.ms", "1")
    counts, violations = audited()
    assert counts["past_retention"]
    assert violations["lost"] == {at["waiting"]}

    cmms.go_down()
    counts, violations = audited(datetime.now(UTC))
    assert (counts["records"], counts["keys_asked"], counts["keys_unanswered"]) == (0, 0, 2)
    assert violations.keys() == {"lost", "budget_unbalanced", "topic_replaced"}
