"""From Kafka's messages to arrivals, and from a feed's records to the submissions that they stand for."""

import re
from contextlib import suppress
from datetime import UTC, datetime
from operator import methodcaller
from typing import cast

from confluent_kafka import TIMESTAMP_LOG_APPEND_TIME, Message
from msgspec.structs import replace

from fivegate.gates.structure.inputs import RecordHeaders, Unpacked, fill, wrap
from fivegate.schemas.records.outcome import Reason
from fivegate.schemas.records.record import Arrival, Origin
from fivegate.streams.admin.feeds import Feed
from fivegate.streams.encodings import submissions, wire
from fivegate.streams.encodings.frames import MAGIC, BadFrame
from fivegate.streams.kafka.cluster import RESUBMISSIONS, Cluster
from fivegate.streams.kafka.identity import origin_topic
from fivegate.streams.kafka.reader import offset_of

# Both are believed only on `resubmissions`, which no producer may write to.
REPLAY_HEADER = "fivegate-replay-of"
_ENVELOPE_HEADER = "fivegate-envelope"

_TRACEPARENT = re.compile(rb"[0-9a-f]{2}-[0-9a-f]{32}-[0-9a-f]{16}-[0-9a-f]{2}")
_ORIGIN = re.compile(rb"[\w.-]{1,249}(@\d{1,10})?:\d{1,10}:\d{1,19}")
_LAST_MILLISECOND = wire.to_milliseconds(datetime(9999, 1, 1, tzinfo=UTC))


def replay_headers(arrival: Arrival) -> dict[str, str | None]:
    """For sending an arrival's bytes to `resubmissions`, to be judged as they first were."""
    envelope = arrival.envelope.decode() if arrival.bare and arrival.envelope else None
    return {REPLAY_HEADER: str(arrival.origin), _ENVELOPE_HEADER: envelope}


def arrival_of(message: Message, headers: RecordHeaders, now: datetime, topic: str | None = None) -> Arrival:
    """`topic` is the origin's, where that is not the message's."""
    kind, milliseconds = message.timestamp()
    time = wire.from_milliseconds(milliseconds) if 0 <= milliseconds < _LAST_MILLISECOND else now
    return Arrival(
        Origin(topic or message.topic() or "", message.partition() or 0, offset_of(message)),
        # A producer's clock must not keep a record young.
        time if kind == TIMESTAMP_LOG_APPEND_TIME else min(time, now),
        message.value() or b"",
        message.key(),
        _label(headers, "traceparent", _TRACEPARENT) if headers else None,
    )


def _label(headers: RecordHeaders, name: str, form: re.Pattern[bytes]) -> str | None:
    value = dict(headers or ()).get(name)
    return value.decode() if value and form.fullmatch(value) else None


# The library can return a list and leave an exception set. Python notices that in any call but a direct one
# that it has optimised, after which the exception would come out of some later line.
_list_headers = methodcaller("headers")


def headers_of(message: Message) -> RecordHeaders:
    try:
        return cast(RecordHeaders, _list_headers(message) or ())
    except (UnicodeDecodeError, SystemError):
        # The library cannot list headers if any one's name is not UTF-8.
        return None


def unpack(cluster: Cluster, feed: Feed, message: Message, now: datetime) -> tuple[Arrival, Unpacked]:
    headers = headers_of(message)
    arrival, terms = arrival_of(message, headers, now, origin_topic(cluster, feed.topic)), feed.terms
    fits = len(arrival.value) <= cluster.settings.max_submission_bytes
    envelope, reasons = fill(terms, arrival.key, headers) if terms.contract else (None, [])
    if feed.group == RESUBMISSIONS:
        arrival = replace(arrival, replay_of=_label(headers, REPLAY_HEADER, _ORIGIN))
        envelope = dict(headers or ()).get(_ENVELOPE_HEADER)
    if envelope is not None:
        # An envelope that lacks a field must not be replayed as if it were whole.
        arrival = replace(arrival, envelope=None if reasons else envelope, bare=True)
        unpacked = wrap(envelope, message.value(), reasons) if fits else Unpacked(envelope)
    elif not (fits and arrival.value.startswith(MAGIC)):
        unpacked = Unpacked(arrival.value if fits else b"")
    elif cluster.frames:
        try:
            submission, envelope = submissions.decode(cluster.frames, arrival.value)
            arrival, unpacked = replace(arrival, envelope=envelope), Unpacked(submission)
        except BadFrame as error:
            unpacked = Unpacked(b"", [Reason("bad_envelope", "", str(error))])
    else:
        hint = "the record begins with a zero byte; if that is Confluent's frame, set schema_registry"
        unpacked = Unpacked(b"", [Reason("bad_envelope", "", hint)])
    return arrival, unpacked if terms.tenants is None else replace(unpacked, tenants=terms.tenants)


def reopen(cluster: Cluster, arrival: Arrival) -> Unpacked:
    """What `unpack` would make of an arrival that was kept whole, if it came again as a resubmission."""
    if arrival.bare and arrival.envelope:
        return wrap(arrival.envelope, arrival.value)
    if cluster.frames and arrival.value.startswith(MAGIC):
        with suppress(BadFrame):
            return Unpacked(submissions.decode(cluster.frames, arrival.value)[0])
    return Unpacked(arrival.value)
