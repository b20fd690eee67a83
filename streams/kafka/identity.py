"""Which topic a name stands for. One that is deleted and made again keeps its name, and nothing else."""

import time
from collections.abc import Callable, Collection, Mapping
from functools import lru_cache
from typing import NamedTuple

import orjson
from confluent_kafka import KafkaError, KafkaException, TopicCollection

from fivegate.schemas.errors import SetupError, Unavailable
from fivegate.schemas.values import Json
from fivegate.streams.kafka.cluster import CONTRACTS, KEYS, REQUEST_SECONDS, Cluster, Partition, fault
from fivegate.streams.kafka.reader import Reader

_ENTRY = "topic/"
# Any broker may be asked, even one that has just died.
_QUICK_SECONDS = 2
# A broker hears of a new topic a moment after the controller has made it.
_SECOND_LOOK_SECONDS = 1


class Identity(NamedTuple):
    topic_id: str
    # One more each time that an operator adopts a topic of this name.
    generation: int = 1

    def mark(self, text: str) -> str:
        """The first generation has no mark, as in release 0.1.0. No topic's name can hold an @."""
        return text if self.generation == 1 else f"{text}@{self.generation}"

    def entry(self, topic: str) -> dict[str, Json]:
        """For the `contracts` topic."""
        return {f"{_ENTRY}{topic}/{self.generation}": self.topic_id}


def histories(entries: Mapping[str, Json]) -> dict[str, list[Identity]]:
    """Of each topic, by its full name, with the present one last."""
    found: dict[str, list[Identity]] = {}
    for name, topic_id in entries.items():
        topic, _, generation = name.removeprefix(_ENTRY).partition("/")
        if name.startswith(_ENTRY) and generation.isdecimal():
            found.setdefault(topic, []).append(Identity(topic_id, int(generation)))
    return {topic: sorted(its, key=lambda each: each.generation) for topic, its in found.items()}


def entries_among(entries: Mapping[str, Json]) -> dict[str, Json]:
    return {name: value for name, value in entries.items() if name.startswith(_ENTRY)}


def identities(entries: Mapping[str, Json]) -> dict[str, Identity]:
    return {topic: history[-1] for topic, history in histories(entries).items()}


def read_identities(cluster: Cluster) -> dict[str, Identity]:
    partition, prefix = Partition(cluster.name(CONTRACTS), 0), _ENTRY.encode()
    if not (cluster.servers and topic_ids(cluster, [partition.topic])):
        return {}
    entries: dict[str, Json] = {}
    with Reader(cluster) as reader:
        for message in reader.read({partition: 0}, cluster.offsets([partition])):
            if (name := message.key() or b"").startswith(prefix):
                entries.setdefault(name.decode(), orjson.loads(message.value() or b""))
    return identities(entries)


# Read once, since a worker stops if a topic changes.
identities_at_start = lru_cache(maxsize=4)(read_identities)


@lru_cache(maxsize=256)
def origin_topic(cluster: Cluster, topic: str) -> str:
    """As origins spell it. A new topic's offsets start over, and an origin must name one record."""
    identity = identities_at_start(cluster).get(topic)
    return identity.mark(topic) if identity else topic


def topic_ids(cluster: Cluster, topics: Collection[str]) -> dict[str, str]:
    """Of those that exist."""
    return _ask(cluster, topics, REQUEST_SECONDS)()


def replaced(cluster: Cluster, expected: Mapping[str, str]) -> dict[str, str | None]:
    """Those that no longer have their expected id, with the one that they have now, if they exist."""
    if (found := topic_ids(cluster, expected)) != expected:
        time.sleep(_SECOND_LOOK_SECONDS)
        found = topic_ids(cluster, expected)
    return {topic: found.get(topic) for topic in expected if found.get(topic) != expected[topic]}


def require_same(cluster: Cluster, expected: Mapping[str, str]) -> None:
    if not (changed := replaced(cluster, expected)):
        return
    states = [f"{topic} has been deleted{', and made again' if it else ''}" for topic, it in changed.items()]
    command = f"stop the workers and run `fivegate topics adopt {' '.join(changed)}`"
    if cluster.name(KEYS) in changed:
        risk = "an intent could be accepted twice. Workers keep their copies of the keys"
        remedy = f"To rebuild from those, the ledger and the outcomes, {command}"
    else:
        risk = "whatever had not been read there is lost"
        remedy = f"To go on from the beginning of a new one, {command}"
    raise SetupError(f"the topic {'; '.join(states)}, so {risk}. {remedy}")


class Guard:
    """Holds a loop's topics to the ids that were recorded, or else to those that they had at its start."""

    def __init__(self, cluster: Cluster, topics: Collection[str]) -> None:
        self._cluster, recorded = cluster, identities_at_start(cluster)
        self.ids = topic_ids(cluster, topics)
        self.ids |= {topic: recorded[topic].topic_id for topic in topics if topic in recorded}

    def check(self) -> None:
        require_same(self._cluster, self.ids)

    def begin_check(self) -> Callable[[], None]:
        """The result finishes it. Whatever had been read before this call came from the right topics."""
        answer = _ask(self._cluster, self.ids, _QUICK_SECONDS)

        def finish() -> None:
            try:
                found = answer()
            except Unavailable:
                found = _ask(self._cluster, self.ids, _QUICK_SECONDS)()
            if found != self.ids:
                self.check()

        return finish


def _ask(cluster: Cluster, topics: Collection[str], seconds: float) -> Callable[[], dict[str, str]]:
    if not topics:
        return dict
    admin = cluster.admin
    futures = admin.describe_topics(TopicCollection(list(topics)), request_timeout=seconds)

    def answer(_kept_alive: object = admin) -> dict[str, str]:
        ids = {}
        for topic, future in futures.items():
            try:
                ids[topic] = str(future.result().topic_id)
            except KafkaException as exception:
                if (error := exception.args[0]).code() == KafkaError.UNKNOWN_TOPIC_OR_PART:
                    continue
                if isinstance(cause := fault(error), Unavailable):
                    # This client would go on asking the same broker.
                    vars(cluster).pop("admin", None)
                raise cause from None
        return ids

    return answer
