"""A deployment that only looks on: it reads another's traffic, and writes under a prefix of its own.

Each run is a new one, so an edited contract needs no new version. A project's folder remembers its last.
"""

import fcntl
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path

from confluent_kafka import KafkaError

from fivegate.schemas.errors import SetupError
from fivegate.schemas.records.record import GATES
from fivegate.schemas.values import Model
from fivegate.store import files
from fivegate.streams.admin.feeds import input_group, raw_terms
from fivegate.streams.admin.topics import await_all, own_topics
from fivegate.streams.kafka.cluster import RAW, REQUEST_SECONDS, Cluster

FOLDER = "observation"
# Set for the workers of an observation.
VARIABLE = "_FIVEGATE_OBSERVING"


class _Note(Model):
    prefix: str
    reads_raw: bool
    groups: list[str]


def last(root: Path, real: Cluster) -> Cluster | None:
    note = _note(root)
    return _view(real, note, None) if note else None


def resume(root: Path, real: Cluster) -> Cluster:
    """For a worker, which must never fall back on the real deployment."""
    if (view := last(root, real)) is None:
        raise SetupError(f"{_path(root)} has been removed; run `fivegate run --observe` again")
    return view


def begin(root: Path, real: Cluster, since: datetime | None) -> Cluster:
    """Its topics are still to be made. Call this only under `exclusively`."""
    reads_raw = real.name(RAW) in real.partition_counts()
    topics = [*real.settings.inputs, *([real.name(RAW)] if reads_raw else [])]
    if not topics:
        raise SetupError(
            f"there is nothing to observe: the settings name no inputs, and there is no {real.name(RAW)}"
        )
    clear(root, real)
    note = _Note(
        prefix=real.name(f"observe.{uuid.uuid4().hex[:8]}."),
        reads_raw=reads_raw,
        groups=[*GATES, *(input_group(topic) for topic in topics)],
    )
    _path(root).parent.mkdir()
    _path(root).write_text(note.model_dump_json())
    return _view(real, note, since)


def clear(root: Path, real: Cluster) -> bool:
    """Delete the last observation, if there is one. Call this only under `exclusively`."""
    if note := _note(root):
        view = _view(real, note, None)
        topics = list(set(map(view.name, own_topics(view))) & view.partition_counts().keys())
        groups = view.admin.delete_consumer_groups(
            list(map(view.name, note.groups)), request_timeout=REQUEST_SECONDS
        )
        # After a crash its members linger. Kafka then drops the group by itself.
        await_all(groups.values(), harmless={KafkaError.GROUP_ID_NOT_FOUND, KafkaError.NON_EMPTY_GROUP})
        if topics:
            deleted = view.admin.delete_topics(topics, request_timeout=3 * REQUEST_SECONDS)
            await_all(deleted.values(), harmless={KafkaError.UNKNOWN_TOPIC_OR_PART})
    shutil.rmtree(_path(root).parent, ignore_errors=True)
    return note is not None


@contextmanager
def exclusively(root: Path) -> Iterator[None]:
    with (files.state_folder(root) / f"{FOLDER}.lock").open("a") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise SetupError("`fivegate run --observe` is running in this folder; stop it first") from None
        yield


def _view(real: Cluster, note: _Note, since: datetime | None) -> Cluster:
    settings, inputs = real.settings, dict(real.settings.inputs)
    if note.reads_raw:
        inputs[real.name(RAW)] = raw_terms(real).model_copy(update={"start": "latest"})
    if since is not None:
        inputs = {topic: terms.model_copy(update={"start": since}) for topic, terms in inputs.items()}
    kafka = settings.kafka.model_copy(update={"prefix": note.prefix, "partitions": 1})
    changes: dict[str, object] = {"kafka": kafka, "inputs": inputs, "systems": {}}
    if registry := settings.schema_registry:
        changes["schema_registry"] = registry.model_copy(update={"submissions": None, "outcomes": None})
    return Cluster(real.servers, settings.model_copy(update=changes), observing=True)


def _note(root: Path) -> _Note | None:
    path = _path(root)
    return _Note.model_validate_json(path.read_bytes()) if path.exists() else None


def _path(root: Path) -> Path:
    return root / files.state_path() / FOLDER / "note.json"
