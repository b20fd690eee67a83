"""Changes to a broker's topics that are in force when the call returns.

Kafka answers once its controller has a change. The broker hears of it later, and on a busy machine
late enough for a test's next step to see the old topics.
"""

from confluent_kafka import OFFSET_END, KafkaException, TopicPartition
from confluent_kafka.admin import (
    AdminClient,
    AlterConfigOpType,
    ConfigEntry,
    ConfigResource,
    NewPartitions,
    NewTopic,
    OffsetSpec,
)

from support.waits import PATIENCE_SECONDS, eventually


def results(futures):
    return [future.result() for future in futures.values()]


class Admin(AdminClient):
    def create(self, topic, partitions=2, config=None):
        results(self.create_topics([NewTopic(topic, partitions, config=config or {})]))
        self._await_leaders(topic, partitions)
        return topic

    def grow(self, topic, partitions):
        results(self.create_partitions([NewPartitions(topic, partitions)]))
        self._await_leaders(topic, partitions)

    def delete(self, topic):
        results(self.delete_topics([topic]))
        eventually(lambda: topic not in self.partition_counts(), f"the end of {topic}")
        return topic

    def configure(self, topic, name, value):
        entry = ConfigEntry(name, value, incremental_operation=AlterConfigOpType.SET)
        results(self.incremental_alter_configs([ConfigResource("topic", topic, incremental_configs=[entry])]))
        eventually(lambda: self.settings(topic)[name] == value, f"{name} of {topic}")

    def trim(self, topic, partitions=(0, 1), before=OFFSET_END):
        """Removes records, as retention would. Returns where the partitions now begin."""
        removed = self.delete_records([TopicPartition(topic, number, before) for number in partitions])
        return [TopicPartition(topic, at.partition, it.result().low_watermark) for at, it in removed.items()]

    def settings(self, topic):
        (entries,) = results(self.describe_configs([ConfigResource("topic", topic)]))
        return {name: entry.value for name, entry in entries.items()}

    def partition_counts(self):
        topics = self.list_topics(timeout=PATIENCE_SECONDS).topics
        return {name: len(topic.partitions) for name, topic in topics.items()}

    def _await_leaders(self, topic, partitions):
        def are_led():
            wanted = {TopicPartition(topic, number): OffsetSpec.latest() for number in range(partitions)}
            try:
                return all(it.offset >= 0 for it in results(self.list_offsets(wanted, request_timeout=5)))
            except KafkaException:
                return False

        eventually(lambda: self.partition_counts().get(topic) == partitions and are_led(), topic)
