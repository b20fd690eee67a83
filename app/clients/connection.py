"""How a client finds a deployment, and reads its outcomes."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import Any, TypeAlias

from confluent_kafka import Message
from pydantic import TypeAdapter

from fivegate.schemas.errors import SetupError
from fivegate.schemas.mistakes import validated
from fivegate.schemas.records.outcome import Outcome
from fivegate.schemas.settings.project import Settings
from fivegate.store import files
from fivegate.streams.kafka.cluster import Cluster
from fivegate.streams.local import LocalBroker

# A project's folder, or settings in the form of its `fivegate.yaml`.
Deployment: TypeAlias = str | PathLike[str] | Mapping[str, Any]

_OUTCOME = TypeAdapter(Outcome)


@contextmanager
def connect(deployment: Deployment | Cluster) -> Iterator[Cluster]:
    if isinstance(deployment, Cluster):
        yield deployment
        return
    if isinstance(deployment, Mapping):
        settings = validated(Settings, dict(deployment))
        if not settings.kafka.servers:
            raise SetupError('settings need the brokers, as in {"kafka": {"servers": "host:9092"}}')
        yield Cluster(settings.kafka.servers, settings)
        return
    root = Path(deployment)
    settings = files.read_settings(root)
    if settings.kafka.servers:
        yield Cluster(settings.kafka.servers, settings)
        return
    if not (root / files.state_path() / "broker").is_dir():
        raise SetupError(
            f"{root.resolve()} names no Kafka; set FIVEGATE_KAFKA, or start `fivegate run` there"
        )
    with LocalBroker(files.state_folder(root) / "broker") as broker:
        yield Cluster(broker.address, settings)


def read_outcome(cluster: Cluster, message: Message) -> Outcome | None:
    """None for what is no outcome. Fields that a newer release has added are left out."""
    try:
        return _OUTCOME.validate_json(cluster.outcomes.to_json(message))
    except ValueError:
        return None
