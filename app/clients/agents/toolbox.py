"""One process's connections to a deployment, which all of its conversations share."""

import threading
import time
from collections import Counter
from collections.abc import Mapping
from contextlib import ExitStack, closing
from datetime import datetime, timedelta
from pathlib import Path
from typing import Self

from confluent_kafka import murmur2
from confluent_kafka.admin import OffsetSpec

from fivegate.clients.agents.memory import Memory
from fivegate.clients.connection import Deployment, connect, read_outcome
from fivegate.clients.producer import Producer
from fivegate.reconcile.ledger.ledger import open_ledger
from fivegate.schemas.contracts.contract import ContractTerms
from fivegate.schemas.errors import SetupError
from fivegate.schemas.records.outcome import OUTCOMES, Outcome
from fivegate.streams.admin.registry import Registry
from fivegate.streams.encodings import wire
from fivegate.streams.kafka.reader import Reader

_CONTRACTS_SECONDS = 5
_CLOCK_SKEW = timedelta(minutes=1)


class Toolbox:
    """Give it to each `Tools` in place of the deployment. Safe across threads and event loops."""

    def __init__(self, deployment: Deployment = ".", *, producer: Producer | None = None) -> None:
        """A `producer` of the same deployment is shared, and stays its maker's to close."""
        with ExitStack() as stack:
            self._cluster = stack.enter_context(connect(deployment))
            self.settings = settings = self._cluster.settings
            if isinstance(deployment, Mapping) and settings.database is None:
                raise SetupError("tools need the deployment's database; add 'database' to the settings")
            root = Path() if isinstance(deployment, Mapping) else Path(deployment)
            self.ledger = stack.enter_context(open_ledger(root, settings))
            self.memory = Memory(self.ledger.database)
            self._reader = stack.enter_context(Reader(self._cluster))
            self._registry, self._reading = Registry(self._cluster, self._reader), threading.Lock()
            self._contracts, self._read_at = self._registry.in_force(self.ledger.clock()), time.monotonic()
            self.producer = producer or stack.enter_context(closing(Producer(deployment)))
            self._resources = stack.pop_all()

    def contracts(self) -> list[ContractTerms]:
        """Those that are published and in force, as of a few seconds ago."""
        with self._reading:
            if time.monotonic() - self._read_at > _CONTRACTS_SECONDS:
                self._contracts, self._read_at = (
                    self._registry.in_force(self.ledger.clock()),
                    time.monotonic(),
                )
            return self._contracts

    def outcomes_of(self, intent: str, since: datetime) -> list[Outcome]:
        """Read from the topics, for a call that this process did not see end."""
        key, cluster = intent.encode(), self._cluster
        every = cluster.partitions(OUTCOMES)
        counts = Counter(each.topic for each in every)
        own = [each for each in every if each.number == murmur2(key, counts[each.topic])]
        firsts = cluster.offsets(own, OffsetSpec.for_timestamp(wire.to_milliseconds(since - _CLOCK_SKEW)))
        starts, ends = {each: first for each, first in firsts.items() if first >= 0}, cluster.offsets(own)
        with self._reading:
            messages = [each for each in self._reader.read(starts, ends) if each.key() == key]
        return [outcome for each in messages if (outcome := read_outcome(cluster, each))]

    def close(self) -> None:
        self._resources.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
