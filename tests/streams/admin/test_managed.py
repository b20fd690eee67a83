"""The default set-up, on a broker with a managed cluster's limits and MSK's IAM sign-in."""

import json
import random
import time
from base64 import b64decode
from contextlib import closing, contextmanager

import pytest
from aws_msk_iam_sasl_signer import MSKAuthTokenProvider
from confluent_kafka import KafkaException
from confluent_kafka.admin import NewTopic

from fivegate.cli.connect import deploy_patiently
from fivegate.schemas.errors import SetupError
from fivegate.schemas.settings.project import Settings
from fivegate.store.files import Definitions
from fivegate.streams.admin import acls
from fivegate.streams.admin.topics import await_leaders
from fivegate.streams.admin.trimming import Trimmer
from fivegate.streams.kafka import msk_iam
from fivegate.streams.kafka.cluster import Cluster
from fivegate.streams.kafka.reader import Reader

from support.deployment import Deployment
from support.managed import managed_kafka, sign_in_as
from support.projects import STRING, closed, source, submission, write_project
from support.waits import eventually

LIMIT = Settings().max_submission_bytes


@pytest.fixture(scope="module")
def broker(services, tmp_path_factory):
    with managed_kafka(tmp_path_factory.mktemp("managed")) as broker:
        yield broker


@pytest.fixture(autouse=True)
def _signed_in(monkeypatch):
    sign_in_as(monkeypatch, "admin")


def iam(broker):
    return {"sasl.mechanism": "AWS_MSK_IAM", "ssl.ca.pem": broker.certificate}


def cluster_on(broker, prefix, **settings):
    kafka = {"prefix": prefix, "partitions": 1, "client": iam(broker)}
    return Cluster(broker.address, Settings(kafka=kafka, **settings))


def at_the_limit(id, code, filler):
    sent = submission({"code": code}, id=id, intent=id, sources=[source("P-101"), source("", "long")])
    sent["sources"][1]["text"] = filler[: (LIMIT - len(json.dumps(sent))) // (len(json.dumps(filler[0])) - 2)]
    assert LIMIT - 1 <= len(json.dumps(sent)) <= LIMIT
    return sent


@contextmanager
def clients_that_outlive_their_tokens(broker, monkeypatch):
    """They lie idle for the length of the block, and must work after it."""
    monkeypatch.setattr(MSKAuthTokenProvider, "DEFAULT_TOKEN_EXPIRY_SECONDS", 4)
    monkeypatch.setattr(msk_iam, "_SHARED_SECONDS", 0.2)
    cluster = cluster_on(broker, "idle.")
    producer, admin = cluster.producer(), cluster.admin
    admin.create_topics([NewTopic("idle.in", 1)])["idle.in"].result()
    await_leaders(cluster, ["idle.in"])
    with Reader(cluster) as reader:
        expired_at = time.monotonic() + 4.5
        yield
        time.sleep(max(0, expired_at - time.monotonic()))
        producer.produce("idle.in", b"late")
        assert producer.flush(20) == 0
        partitions = cluster.partitions(["in"])
        ends = eventually(lambda: all((ends := cluster.offsets(partitions)).values()) and ends)
        assert [it.value() for it in reader.read(dict.fromkeys(partitions, 0), ends)] == [b"late"]
    assert cluster.admin is admin


def test_the_largest_submissions_pass_or_come_back_whole(broker, tmp_path, monkeypatch):
    claims = {"code": {}}
    files = {"fivegate.yaml": {"key_window": "400d"}}
    (tmp_path / "example").mkdir()
    example = write_project(tmp_path / "example", closed(code=STRING), claims=claims, files=files)
    with closing(
        Deployment(
            tmp_path / "project", broker.address, example, client=broker.client("admin"), own_broker=True
        )
    ) as deployment:
        deployment.configure(kafka={"client": iam(broker), "partitions": 1})
        noise = random.Random(1).randbytes(LIMIT // 2).hex()
        sent = [at_the_limit("right", "P-101", noise), at_the_limit("wrong", "P-102", noise)]
        sent.append(at_the_limit("quotes", 102, '"' * LIMIT))
        with monkeypatch.context() as briefly, clients_that_outlive_their_tokens(broker, briefly):
            deployment.start()
            right, wrong, quotes = deployment.judged(sent)
        assert [it["outcome"] for it in (right, wrong, quotes)] == [
            "accepted",
            "rejected_evidence",
            "rejected_structure",
        ]
        assert wrong["submission"]["text"] == json.dumps(sent[1])
        assert b64decode(quotes["submission"]["base64"]).decode() == json.dumps(sent[2])
        findings = map(json.loads, deployment.command("doctor", "--json").stdout.splitlines())
        statuses = {each["check"]: each["status"] for each in findings}
        assert [statuses[it] for it in ("encryption", "access", "topic settings")] == ["ok", "skipped", "ok"]

        admin = cluster_on(broker, deployment.prefix)
        roles = acls.role_grants(admin)
        acls.create(
            admin, ((f"User:{role}", grant) for role in ("evidence", "operator") for grant in roles[role])
        )
        trimmers = {}
        for role in ("operator", "evidence"):
            sign_in_as(monkeypatch, role)
            trimmers[role] = Trimmer(cluster_on(broker, deployment.prefix), "evidence", "passed.semantics")
            trimmers[role].trim()
        sign_in_as(monkeypatch, "operator")
        with pytest.raises(SetupError, match="fivegate topics acls"):
            trimmers["operator"].trim()
        sign_in_as(monkeypatch, "evidence")
        trimmers["evidence"].trim()
        partitions = admin.partitions(["passed.semantics"])
        with Reader(admin) as reader:
            assert list(reader.read(dict.fromkeys(partitions, 0), admin.offsets(partitions))) == []


def test_what_the_cluster_refuses_is_named(broker):
    cluster = cluster_on(broker, "large.", max_submission_bytes=LIMIT + 1)
    with pytest.raises(SetupError, match=r"above 8388608.*lower max_submission_bytes"):
        deploy_patiently(cluster, Definitions([], []))
    with pytest.raises(KafkaException, match=r"segment\.ms cannot be set"):
        cluster.admin.create_topics([NewTopic("other", 1, config={"segment.ms": "14400000"})])[
            "other"
        ].result()
