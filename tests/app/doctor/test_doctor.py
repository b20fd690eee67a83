"""`fivegate doctor` on the real broker, as one thing after another is broken."""

import json
from contextlib import closing

import pytest

from fivegate.cli.connect import deploy
from fivegate.doctor import brokers
from fivegate.doctor.examination import examine
from fivegate.doctor.topics import replication_problems
from fivegate.runtime.roles import migrate
from fivegate.store import files
from fivegate.streams.kafka.cluster import Cluster

from support import free_port
from support.cmms import FaultyCmms, FaultyHandler
from support.deployment import Deployment

CONTRACT = "contracts/maintenance-triage/1.0.0/contract.yaml"


@pytest.fixture
def patient(kafka, tmp_path, postgres_url, monkeypatch):
    cmms = FaultyCmms()
    with closing(Deployment(tmp_path / "project", kafka.address, effects=True)) as deployment:
        deployment.cmms = cmms
        given = {"CMMS_URL": cmms.url, "FIVEGATE_DATABASE": postgres_url, "FIVEGATE_KAFKA": kafka.address}
        deployment.environment |= given
        for name, value in given.items():
            monkeypatch.setenv(name, value)
        yield deployment
    cmms.go_down()


def opened(deployment):
    settings = files.read_settings(deployment.root)
    return Cluster(settings.kafka.servers, settings), files.read_definitions(deployment.root, settings)


def said(deployment, status="failed"):
    """By check."""
    found = {}
    for check, finding in examine(deployment.root, *opened(deployment), reconciles=True):
        if finding.status == status:
            found[check] = f"{found.get(check, '')}{finding.detail}: {finding.remedy}\n"
    return found


def test_each_fault_is_named_with_its_remedy(patient, monkeypatch):
    new = patient.command("doctor", "--json", status=1).stdout.splitlines()
    failed = {each["check"]: str(each) for each in map(json.loads, new) if each["status"] == "failed"}
    assert failed.keys() == {"topics", "database"}
    assert "fivegate publish" in failed["topics"]
    assert "fivegate migrate" in failed["database"]

    cluster, definitions = opened(patient)
    deploy(cluster, definitions)
    migrate(patient.root, cluster.settings)
    assert said(patient) == {}
    assert said(patient, "warning").keys() == {"encryption", "access", "brokers", "replication", "workers"}
    patient.command("doctor", "--strict", status=1)

    patient.admin.configure(patient.prefix + "keys", "cleanup.policy", "delete")
    patient.admin.configure(patient.prefix + "accepted", "max.message.bytes", "1000")
    patient.admin.configure(patient.prefix + "commands", "retention.ms", "3600000")
    patient.admin.configure(patient.prefix + "raw", "unclean.leader.election.enable", "true")
    patient.admin.grow(patient.prefix + "passed.policy", 3)
    patient.produce(b"unread", partition=0)
    patient.producer.flush()
    patient.admin.trim(patient.prefix + "raw", [0])
    patient.edit(CONTRACT, "risk: high", "risk: low")
    monkeypatch.setattr(FaultyHandler, "do_GET", lambda handler: handler.reply(401, {}))
    patient.configure(
        tables={"extra": {"query": "SELECT * FROM absent", "key": "id", "columns": {"id": "string"}}}
    )
    expected = {
        "topic settings": ["cleanup.policy is delete", "max.message.bytes is 1000", "fivegate publish"],
        "replication": ["unclean.leader.election.enable=false"],
        "partitions": ["has 3 partitions, but must keep its original 2"],
        "offsets": ["structure has lost its place in partitions [0]", "--reset-offsets"],
        "contracts": ["published with other content"],
        "table extra": ["tables.extra"],
        "system cmms": ["correct its credentials"],
    }
    failed = said(patient)
    assert failed.keys() == expected.keys()
    assert [word for check, words in expected.items() for word in words if word not in failed[check]] == []
    assert "commands" in said(patient, "warning")["retention"]
    assert patient.cmms.orders == []


def test_what_is_down_does_not_hide_the_rest(patient, monkeypatch):
    closed = f"127.0.0.1:{free_port()}"
    monkeypatch.setenv("FIVEGATE_KAFKA", closed)
    monkeypatch.setenv("FIVEGATE_DATABASE", f"postgresql://user:PASSWORD@{closed}/db")
    monkeypatch.setenv("CMMS_URL", f"http://{closed}")
    monkeypatch.setattr(brokers, "REQUEST_SECONDS", 0.5)
    failed = said(patient)
    assert failed.keys() == {"kafka", "database", "system cmms"}
    assert "Connection refused" in failed["kafka"]
    assert "unreachable" in failed["system cmms"]
    assert "PASSWORD" not in str(failed)


@pytest.mark.parametrize(
    ("replicas", "in_sync", "least", "expected"),
    [
        (3, 3, 2, []),
        (3, 2, 2, ["warning: replicas are out of sync"]),
        (3, 1, 2, ["failed: too few replicas are in sync to take writes"]),
        (3, 3, 1, ["warning: a committed record can rest on one broker"]),
        (3, 3, 3, ["warning: one lost broker stops all writes"]),
        (1, 1, 2, ["warning: fewer than 3 replicas"]),
    ],
)
def test_replication(replicas, in_sync, least, expected):
    problems = replication_problems(replicas, in_sync, least, unclean=False)
    assert [f"{each.status}: {each.detail}" for each in problems] == expected
