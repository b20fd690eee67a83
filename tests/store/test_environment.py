"""The settings that a container gets from its environment."""

import pytest
from confluent_kafka import KafkaException, Producer

from fivegate.schemas.errors import SetupError
from fivegate.schemas.settings.kafka_client import RESERVED
from fivegate.store import files
from fivegate.store.database.engines import locate
from fivegate.streams.kafka.cluster import Cluster


def test_client_settings_come_from_the_environment_and_override_the_file(tmp_path, monkeypatch):
    (tmp_path / "fivegate.yaml").write_text("kafka: {client: {sasl.username: file, client.rack: a}}")
    monkeypatch.setenv("FIVEGATE_KAFKA_CLIENT_SASL_USERNAME", "environment")
    monkeypatch.setenv("FIVEGATE_KAFKA_CLIENT_SASL_PASSWORD", "${A} $(b): #c")
    monkeypatch.setenv("FIVEGATE_KAFKA_CLIENT_CLIENT_RACK", "")
    monkeypatch.setenv("FIVEGATE_INSTANCE", "pod-0")
    kafka = files.read_settings(tmp_path).kafka
    assert kafka.client == {
        "client.rack": "a",
        "sasl.username": "environment",
        "sasl.password": "${A} $(b): #c",
    }
    assert kafka.instance == "pod-0"


@pytest.mark.parametrize("name", [*RESERVED, "topic.acks", "topic.auto.offset.reset"])
def test_a_reserved_setting_is_refused_from_either_place(name, tmp_path, monkeypatch):
    variable = "FIVEGATE_KAFKA_CLIENT_" + name.upper().replace(".", "_")
    monkeypatch.setenv(variable, "1")
    with pytest.raises(SetupError, match=f"{variable} cannot set {name}"):
        files.read_settings(tmp_path)
    monkeypatch.delenv(variable)
    (tmp_path / "fivegate.yaml").write_text(f"kafka: {{client: {{{name}: 1}}}}")
    with pytest.raises(SetupError, match=f"fivegate.yaml:1: .*cannot set {name}"):
        files.read_settings(tmp_path)


@pytest.mark.parametrize("name", ["ACKS", "topic.topic.acks", " acks", "request_required_acks"])
def test_the_library_takes_no_other_spelling(name):
    with pytest.raises(KafkaException, match="No such configuration property"):
        Producer({name: 1})


def test_a_setting_that_the_library_refuses_is_no_outage(tmp_path, monkeypatch):
    monkeypatch.setenv("FIVEGATE_KAFKA_CLIENT_SASL_USER", "x")
    with pytest.raises(SetupError, match=r"sasl\.user"):
        Cluster("", files.read_settings(tmp_path)).partition_counts()


def test_state_can_live_outside_the_project(tmp_path, monkeypatch):
    state = tmp_path / "a?b %41/state"
    monkeypatch.setenv("FIVEGATE_STATE", str(state))
    (root := tmp_path / "project").mkdir()
    assert files.state_folder(root) == state
    assert locate(files.database_url(files.read_settings(root)), root, "it") == state / "fivegate.db"
    assert list(root.iterdir()) == []
