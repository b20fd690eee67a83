"""From the topics into the journal: as a stage of the loop, or all at once."""

import logging
import re
import time
from collections.abc import Callable, Sequence
from datetime import UTC, datetime, timedelta
from itertools import takewhile

import orjson
from confluent_kafka import Message
from confluent_kafka.admin import OffsetSpec

from fivegate.reconcile.journal.journal import Journal
from fivegate.schemas.batches import batched
from fivegate.schemas.errors import FivegateError, describe_bug
from fivegate.schemas.json_schema.shape import EACH
from fivegate.schemas.records.outcome import OUTCOMES
from fivegate.schemas.records.record import BATCH_BYTES, BATCH_RECORDS, GATES, Origin, record_id
from fivegate.schemas.values import JsonObject, digest
from fivegate.streams.admin.feeds import Feed, feeds
from fivegate.streams.admin.progress import GateProgress, gate_progress, of_groups
from fivegate.streams.encodings import wire
from fivegate.streams.kafka.cluster import CONTRACTS, JOURNAL, Cluster, Partition
from fivegate.streams.kafka.loop import Loop
from fivegate.streams.kafka.reader import Reader, partition_of
from fivegate.streams.kafka.stop import Stop
from fivegate.streams.kafka.transactions import Write
from fivegate.streams.stages.arrivals import arrival_of, unpack

_LABELS = ("tenant", "contract", "intent", "action_key")
_MAX_LABEL = 512
_MAX_FIELD, _MAX_STEPS = 100, 6
_CLAIM_PARTS = ("value", "quote", "evidence_refs")
_CONTROL = re.compile(r"[\x00-\x1f]")
# Nothing waits for the journal, so it lets a batch gather, and spares the broker and the database.
_LINGER_SECONDS = 0.25
_CLOCK_SKEW = timedelta(minutes=1)
_REBUILT_AT_ONCE = 200

Store = Callable[[Sequence[JsonObject], Sequence[JsonObject]], int]

log = logging.getLogger(__name__)


class Feeder:
    def __init__(self, journal: Journal, cluster: Cluster, store: Store) -> None:
        """`store` stands for the journal's own, and keeps out what has been erased."""
        self._journal, self._cluster, self._keep = journal, cluster, store
        self._feeds = {feed.topic: feed for feed in feeds(cluster)}
        self.topics = _topics(cluster)
        self._is_behind = False

    def loop(self, transactional_id: str, stop: Stop) -> Loop:
        first, *others = self.topics
        return Loop(
            self._cluster,
            JOURNAL,
            first,
            0,
            transactional_id,
            self,
            stop,
            others=others,
            first_offsets=self.starts,
        )

    def assigned(self, partitions: Sequence[int]) -> None:
        pass

    def process(self, batch: Sequence[Message]) -> list[Write]:
        self._store(batch)
        self._is_behind = len(batch) >= BATCH_RECORDS or sum(map(len, batch)) >= BATCH_BYTES // 2
        return []

    def committed(self) -> None:
        time.sleep(0 if self._is_behind else _LINGER_SECONDS)

    def rebuild(self) -> int:
        """Add whatever the topics still hold and the journal lacks. Returns how many rows that was."""
        self._journal.count_fields(lambda value, at: outcome_row(value, at)["fields"])
        partitions = self._cluster.partitions_named(self.topics)
        with Reader(self._cluster) as reader:
            messages = reader.read(self.starts(partitions), self._cluster.offsets(partitions))
            return sum(map(self._store, batched(messages, _REBUILT_AT_ONCE)))

    def starts(self, partitions: Sequence[Partition]) -> dict[Partition, int]:
        """Past what is too old to keep, and what an input held before the gates began to read it."""
        starts, oldest = self._cluster.offsets(partitions), datetime.now(UTC) - self._journal.retention
        since = {topic: max(oldest, self._began(feed) or oldest) for topic, feed in self._feeds.items()}
        for moment in {since.get(each.topic, oldest) for each in partitions}:
            its_own = [each for each in partitions if since.get(each.topic, oldest) == moment]
            spec = OffsetSpec.for_timestamp(max(wire.to_milliseconds(moment), 0))
            starts |= {each: at for each, at in self._cluster.offsets(its_own, spec).items() if at >= 0}
        return starts

    def _began(self, feed: Feed) -> datetime | None:
        if feed.terms.start != "latest":
            return feed.terms.start if isinstance(feed.terms.start, datetime) else None
        ends = self._cluster.offsets(self._cluster.partitions([CONTRACTS]))
        with Reader(self._cluster) as reader:
            entries = reader.read(dict.fromkeys(ends, 0), ends)
            times = [each.timestamp()[1] for each in entries if each.key() == feed.entry.encode()]
        return wire.from_milliseconds(times[0]) - _CLOCK_SKEW if times else None

    def _store(self, batch: Sequence[Message]) -> int:
        now, submissions, outcomes = datetime.now(UTC), [], []
        for message in batch:
            try:
                if feed := self._feeds.get(partition_of(message).topic):
                    submissions.append(self._submission(feed, message, now))
                else:
                    value = self._cluster.outcomes.to_json(message)
                    outcomes.append(outcome_row(value, arrival_of(message, None, now).received_at))
            except FivegateError:
                raise
            except Exception as error:
                log.error(
                    "A record of %s is left out of the journal: %s", message.topic(), describe_bug(error)
                )
        return self._keep(submissions, outcomes)

    def _submission(self, feed: Feed, message: Message, now: datetime) -> JsonObject:
        arrival, unpacked = unpack(self._cluster, feed, message, now)
        (envelope, _, faults), origin, its_digest = (
            unpacked.open(),
            str(arrival.origin),
            digest(arrival.value),
        )
        return {name: getattr(envelope, name) for name in _LABELS} | {
            "record": record_id(origin, its_digest),
            "origin": origin,
            "at": arrival.received_at,
            "digest": its_digest,
            "attempt": envelope.id or origin,
            "replay_of": arrival.replay_of,
            "envelope": arrival.envelope,
            "bare": arrival.bare,
            "person": envelope.person
            if faults and arrival.bare
            else None
            if faults
            else envelope.person or "",
            "value": arrival.value[: self._cluster.settings.max_submission_bytes],
        }


def outcome_row(value: bytes, at: datetime) -> JsonObject:
    """Raises on anything that the tables would refuse, since that would fail its batch for ever."""
    outcome = orjson.loads(value)
    origin, its_digest = str(Origin(**outcome["origin"])), outcome["submission"]["digest"]
    codes = [each["code"] for each in outcome["reasons"]]
    needed = {"attempt": outcome["id"], "origin": origin, "digest": its_digest, "reason": (codes or [""])[0]}
    labels = {name: outcome[name] for name in (*_LABELS, "replay_of", "release", "language")}
    labels["receipt_id"] = (outcome["receipt"] or {}).get("id")
    texts = [*needed.values(), *codes, *(each for each in labels.values() if each is not None)]
    if outcome["outcome"] not in OUTCOMES or outcome["gate"] not in GATES or not all(map(_fits, texts)):
        raise ValueError("not an outcome")
    fields = {_field_at(each["path"]) for each in outcome["reasons"]} - {""}
    return {
        **needed,
        **labels,
        "record": record_id(origin, its_digest),
        "outcome": outcome["outcome"],
        "gate": outcome["gate"],
        "reasons": f" {' '.join(codes)} ",
        "fields": "\n".join(["", *sorted(fields), ""]) if fields else "",
        "at": at,
        "person": _person_of(outcome),
        "value": value,
    }


def lags(cluster: Cluster, reader: Reader) -> dict[str, GateProgress]:
    """Of the gates, the reconciler and the journal itself."""
    return of_groups(cluster, reader)[0] | {
        JOURNAL: gate_progress(cluster, reader, JOURNAL, *_topics(cluster))
    }


def _topics(cluster: Cluster) -> list[str]:
    return [*(feed.topic for feed in feeds(cluster)), *map(cluster.name, OUTCOMES)]


def _person_of(outcome: JsonObject) -> str | None:
    """None where its labels cannot tell."""
    person = outcome.get("on_behalf_of") or outcome.get("actor") or ""
    is_sure = "on_behalf_of" in outcome and outcome["outcome"] != "rejected_structure"
    return person if is_sure and _fits(person) else None


def _field_at(path: str) -> str:
    """`lines[*].sku` for any item's, and a claim for any of its parts, so that one fault has one name."""
    steps = [step.replace("~1", "/").replace("~0", "~") for step in path.split("/")[1:]]
    own = [*steps[:1], *takewhile(lambda step: step not in _CLAIM_PARTS, steps[1:_MAX_STEPS])]
    name = "".join(EACH if step.isdecimal() else f".{step}" for step in own).removeprefix(".")
    return _CONTROL.sub(" ", name[:_MAX_FIELD])


def _fits(label: object) -> bool:
    return isinstance(label, str) and len(label) <= _MAX_LABEL and "\0" not in label
