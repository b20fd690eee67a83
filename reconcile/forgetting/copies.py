"""Until when Kafka can hold a copy. Nothing can be taken out of the middle of a topic."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from confluent_kafka.admin import ConfigResource

from fivegate.schemas.records.outcome import OUTCOMES
from fivegate.streams.admin.feeds import feeds
from fivegate.streams.kafka.cluster import COMMANDS, PASSED, REQUEST_SECONDS, Cluster, kafka_faults

_KAFKAS_SEGMENT_MS = 7 * 86_400_000
_CENTURY_MS = 100 * 365 * 86_400_000


@dataclass(frozen=True)
class Copies:
    # From all topics but those that follow. None if there is no other.
    gone_by: datetime | None
    never_gone_from: list[str]


def copies_in_kafka(cluster: Cluster, now: datetime) -> Copies:
    """Of what was written until `now`. A segment takes records for a while, and goes when its last is old."""
    between_gates = set(map(cluster.name, PASSED.values()))
    topics = [*(feed.topic for feed in feeds(cluster)), *map(cluster.name, (COMMANDS, *OUTCOMES))]
    wanted = [ConfigResource("topic", topic) for topic in (*topics, *between_gates)]
    lives, lasting = [], []
    for resource, future in cluster.admin.describe_configs(wanted, request_timeout=REQUEST_SECONDS).items():
        with kafka_faults():
            its = {name: entry.value for name, entry in future.result().items()}
        life = int(its["retention.ms"]) + int(its.get("segment.ms") or _KAFKAS_SEGMENT_MS)
        if "delete" in its["cleanup.policy"] and int(its["retention.ms"]) >= 0 and life < _CENTURY_MS:
            lives.append(life)
        # A gate removes what it has consumed from an input that has no retention.
        elif resource.name not in between_gates:
            lasting.append(resource.name)
    return Copies(now + timedelta(milliseconds=max(lives)) if lives else None, sorted(lasting))
