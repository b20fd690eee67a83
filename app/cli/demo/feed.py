"""Stands in for the team whose topic of bare responses an example reads."""

from collections.abc import Iterable

import orjson
from confluent_kafka.admin import NewTopic

from fivegate.streams.admin.topics import await_all, await_leaders
from fivegate.streams.kafka import sender
from fivegate.streams.kafka.cluster import Cluster
from fivegate.streams.kafka.transactions import Write


def create_inputs(cluster: Cluster) -> None:
    if topics := list(cluster.settings.inputs):
        await_all(cluster.admin.create_topics([NewTopic(topic, 2) for topic in topics]).values())
        await_leaders(cluster, topics)


def send(cluster: Cluster, submissions: Iterable[tuple[int, bytes]]) -> None:
    if cluster.settings.inputs:
        sender.publish(cluster, ((number, _stripped(cluster, each)) for number, each in submissions))
    else:
        sender.send(cluster, submissions)


def _stripped(cluster: Cluster, submission: bytes) -> Write:
    """The response alone, with its fields where the input's settings look for them."""
    fields = orjson.loads(submission)
    ((topic, terms),) = cluster.settings.inputs.items()
    given = [(filling, fields[name].encode()) for name, filling in terms.fields.items() if name in fields]
    key = next((value for filling, value in given if filling.source == "key"), None)
    headers = [(filling.header, value) for filling, value in given if filling.header]
    return Write(topic, key, fields["output"].encode(), headers)
