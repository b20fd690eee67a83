"""How the JVM and Kafka are set up: one node, quick to start, on a machine that it shares."""

JVM_FLAGS = (
    "-Xms128m",
    "-Xmx1g",
    # On two cores, G1 and the optimising compiler cost more time than they win back.
    "-XX:+UseSerialGC",
    "-XX:TieredStopAtLevel=1",
    "-XX:+ExitOnOutOfMemoryError",
    # Its file in the temporary folder would outlive a killed JVM.
    "-XX:-UsePerfData",
    # Kafka needs both, and Java would fill the log with warnings about them.
    "--enable-native-access=ALL-UNNAMED",
    "--sun-misc-unsafe-memory-access=allow",
    "-Djava.net.preferIPv4Stack=true",
    "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
    "-Dorg.slf4j.simpleLogger.showDateTime=true",
    "-Dorg.slf4j.simpleLogger.dateTimeFormat=yyyy-MM-dd'T'HH:mm:ss.SSSXXX",
    # This logger writes STARTED_LINE.
    "-Dorg.slf4j.simpleLogger.log.kafka.server.KafkaRaftServer=info",
)

STARTED_LINE = b"Kafka Server started"

_MIB = 1024 * 1024

_FIXED = {
    "process.roles": "broker,controller",
    "node.id": 1,
    "controller.listener.names": "CONTROLLER",
    "listener.security.protocol.map": "PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT",
    "offsets.topic.replication.factor": 1,
    "transaction.state.log.replication.factor": 1,
    "transaction.state.log.min.isr": 1,
    # With one partition each, a coordinator that answers for one id is ready for every id.
    "offsets.topic.num.partitions": 1,
    "transaction.state.log.num.partitions": 1,
    # After a crash, the broker cannot start until its old registration has timed out.
    "broker.heartbeat.interval.ms": 1000,
    "broker.session.timeout.ms": 4000,
    "group.initial.rebalance.delay.ms": 0,
    "group.min.session.timeout.ms": 1000,
    "offsets.retention.minutes": 100 * 365 * 24 * 60,
    "transaction.abort.timed.out.transaction.cleanup.interval.ms": 1000,
    "message.max.bytes": 32 * _MIB,
    # The default takes 128 MiB of the heap at the start.
    "log.cleaner.dedupe.buffer.size": 16 * _MIB,
}


def server_properties(*, data: str, address: str, controller: str) -> str:
    settings = _FIXED | {
        "log.dirs": data,
        "listeners": f"PLAINTEXT://{address},CONTROLLER://{controller}",
        "advertised.listeners": f"PLAINTEXT://{address}",
        "controller.quorum.voters": f"1@{controller}",
    }
    return "".join(f"{name}={value}\n" for name, value in settings.items())
