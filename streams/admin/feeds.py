"""The topics that the structure gate reads. Each has a group of its own, so one can be added at any time."""

from typing import NamedTuple

from fivegate.schemas.settings.inputs import InputSettings
from fivegate.streams.kafka.cluster import RAW, RESUBMISSIONS, Cluster


class Feed(NamedTuple):
    group: str
    # In full, since an input does not carry our prefix.
    topic: str
    terms: InputSettings

    @property
    def entry(self) -> str:
        """Published once the group has its first offsets, with their number."""
        return f"feed/{self.group}"


def input_group(topic: str) -> str:
    return f"input.{topic}"


def inputs(cluster: Cluster) -> list[Feed]:
    return [Feed(input_group(topic), topic, terms) for topic, terms in cluster.settings.inputs.items()]


def feeds(cluster: Cluster) -> list[Feed]:
    if cluster.observing:
        return inputs(cluster)
    return [
        Feed("structure", cluster.name(RAW), raw_terms(cluster)),
        Feed(RESUBMISSIONS, cluster.name(RESUBMISSIONS), InputSettings(start="earliest")),
        *inputs(cluster),
    ]


def raw_terms(cluster: Cluster) -> InputSettings:
    return InputSettings(start="earliest", tenants=cluster.settings.raw.tenants)
