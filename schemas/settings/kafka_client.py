"""The librdkafka properties that a deployment may set: all but those that the promise rests on."""

from collections.abc import Iterable, Mapping

from fivegate.schemas.errors import SetupError

VARIABLE_PREFIX = "FIVEGATE_KAFKA_CLIENT_"

# By reason. Each line holds one property under all of its names.
_RESERVED = {
    "exactly-once depends on fivegate's own value": """
        acks request.required.acks
        allow.auto.create.topics
        auto.offset.reset
        delivery.report.only.error
        delivery.timeout.ms message.timeout.ms
        enable.auto.commit auto.commit.enable
        enable.idempotence
        enable.partition.eof
        group.instance.id
        group.protocol
        group.protocol.type
        group.remote.assignor
        isolation.level
        offset.store.method
        partition.assignment.strategy
        partitioner
        queuing.strategy
        statistics.interval.ms
        topic.blacklist
        transaction.timeout.ms
    """,
    "a batch that did not fit would fail for ever; see max_submission_bytes": """
        message.max.bytes
        queue.buffering.max.kbytes
        queue.buffering.max.messages
    """,
    "use kafka.servers": "bootstrap.servers metadata.broker.list",
    "use kafka.prefix and kafka.instance": "group.id transactional.id",
}
RESERVED = {name: reason for reason, names in _RESERVED.items() for name in names.split()}


def refuse_reserved(names: Iterable[str]) -> None:
    for name in names:
        # The library also takes a topic's properties with this prefix.
        if reason := RESERVED.get(name) or RESERVED.get(name.removeprefix("topic.")):
            raise ValueError(f"cannot set {name}: {reason}")


def with_environment(
    client: Mapping[str, str | int | bool], environment: Mapping[str, str]
) -> dict[str, str | int | bool]:
    """FIVEGATE_KAFKA_CLIENT_SASL_USERNAME is sasl.username. An empty variable counts as unset."""
    merged = dict(client)
    for variable, value in sorted(environment.items()):
        if variable.startswith(VARIABLE_PREFIX) and value:
            name = variable.removeprefix(VARIABLE_PREFIX).lower().replace("_", ".")
            try:
                refuse_reserved([name])
            except ValueError as error:
                raise SetupError(f"{variable} {error}") from None
            # It goes last, where it also overrides an alias.
            merged.pop(name, None)
            merged[name] = value
    return merged
