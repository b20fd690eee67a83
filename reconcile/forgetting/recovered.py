"""A recovery enters whole records, and settles them as of now. What had gone before it must go again."""

from collections.abc import Iterator
from datetime import datetime
from pathlib import Path

from confluent_kafka.admin import OffsetSpec

from fivegate.reconcile.forgetting.in_ledger import Effects
from fivegate.reconcile.forgetting.keeper import apply_erasures
from fivegate.reconcile.forgetting.place import WINDOW
from fivegate.reconcile.ledger.ledger import Ledger
from fivegate.reconcile.operations.recovery import settlements_among
from fivegate.schemas.batches import batched
from fivegate.schemas.records.outcome import OUTCOMES
from fivegate.streams.encodings import wire
from fivegate.streams.kafka.cluster import Cluster
from fivegate.streams.kafka.reader import Reader


def erase_again(root: Path, ledger: Ledger, cluster: Cluster) -> None:
    if retention := ledger.settings.retention:
        place = Effects(ledger)
        for ids in batched(_settled_before(cluster, ledger.clock() - retention), WINDOW):
            for items in place.items(ids):
                if items:
                    place.erase([(item, None) for item in items])
    apply_erasures(root, ledger)


def _settled_before(cluster: Cluster, cutoff: datetime) -> Iterator[str]:
    """By the outcomes' times. There are none unless Kafka keeps records for longer than the ledger."""
    partitions = cluster.partitions(name for name in OUTCOMES if name != "indeterminate_effect")
    ends = cluster.offsets(partitions)
    later = cluster.offsets(partitions, OffsetSpec.for_timestamp(max(0, wire.to_milliseconds(cutoff))))
    ends |= {partition: first for partition, first in later.items() if first >= 0}
    with Reader(cluster) as reader:
        messages = reader.read(cluster.offsets(partitions, OffsetSpec.earliest()), ends)
        yield from (id for id, _ in settlements_among(map(cluster.outcomes.to_json, messages)))
