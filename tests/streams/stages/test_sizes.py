"""Under the default settings, every write fits a managed cluster's 8 MiB. With no broker."""

import json
import random
import threading
from base64 import b64encode
from types import SimpleNamespace

import pytest
from confluent_kafka import Message

from fivegate.gates.catalog import Catalog, Contract
from fivegate.schemas.settings.project import MIB, Settings
from fivegate.streams.admin.feeds import feeds
from fivegate.streams.admin.topics import LAYOUT, topic_needs
from fivegate.streams.admin.upgrade import UPGRADED
from fivegate.streams.encodings import wire
from fivegate.streams.kafka.cluster import Cluster
from fivegate.streams.stages.gates import ROW_STAGES, EffectStage, StructureStage

from support.projects import STRING, closed, source, submission
from support.stages import row_stage

CLUSTER = Cluster("", Settings())
LARGE = 4 * MIB - 200_000
PROSE = " ".join(random.Random(1).choices(json.__doc__.replace('"', "").replace("\\", "").split(), k=50_000))


def prose(length):
    return (PROSE * (length // len(PROSE) + 1))[:length]


def journey(sent, *, upgraded=True, **terms):
    """Each gate's write, up to the outcome."""
    catalog = Catalog()
    schema = closed(code=STRING, text=STRING)
    terms |= {"id": "ticket", "version": "1.0.0", "owner": "o", "policy": "allow-everyone"}
    catalog.contracts["ticket@1.0.0"] = Contract(
        terms | {"structure": {"schema": schema}, "claims": {"code": {}}}, {}
    )
    entries = {LAYOUT: {"effect": 1}} | ({UPGRADED: True} if upgraded else {})
    registry = SimpleNamespace(
        catalog=lambda: catalog, catalog_so_far=Catalog, catch_up=list, entries=entries
    )
    keys = SimpleNamespace(begin=list, held=lambda _: {}, stage=lambda *_: [])
    stages = [
        StructureStage("structure", CLUSTER, registry, feeds(CLUSTER)[0], threading.Lock()),
        *(row_stage(gate, CLUSTER.settings, registry) for gate in ROW_STAGES),
        EffectStage("effect", CLUSTER, registry, keys),
    ]
    values = [json.dumps(sent).encode()]
    for stage in stages:
        (write,) = stage.process(
            [Message(topic="in", partition=0, offset=0, value=values[-1], timestamp=(0, -1))]
        )
        values.append(write.value)
        assert len(write.value) < 8 * MIB - 60_000
        if not write.topic.startswith("fivegate.passed."):
            break
    return values[1:-1], json.loads(values[-1])


def cited(code="P-101", text="", long="", **envelope):
    return submission(
        {"code": code, "text": text}, sources=[source("P-101"), source(long, "long")], **envelope
    )


@pytest.mark.parametrize("limit", [1024, MIB, 2 * MIB, 4 * MIB])
def test_up_to_the_default_limit_no_topic_asks_for_more(limit):
    needs = topic_needs(Cluster("", Settings(max_submission_bytes=limit))).values()
    assert 2 * limit <= max(each.get("max.message.bytes", 0) for each in needs) <= 8 * MIB


def test_sources_ride_once():
    between, outcome = journey(cited(long=prose(100_000)))
    assert outcome["outcome"] == "accepted"
    assert [len(each) < 103_000 for each in between] == [True] * 4


def test_until_the_upgrade_is_over_they_also_ride_parsed():
    between, outcome = journey(cited(), upgraded=False)
    assert outcome["outcome"] == "accepted"
    assert [len(wire.decode(each).envelope.sources or ()) for each in between] == [2, 2, 0, 0]


@pytest.mark.parametrize(
    ("place", "upgraded"), [("long", True), ("long", False), ("text", True), ("context", True)]
)
def test_a_large_submission_passes_wherever_its_bytes_are(place, upgraded):
    text = prose(LARGE if place == "text" else 4 * MIB - 1000)
    _, outcome = journey(cited(**{place: {"it": text} if place == "context" else text}), upgraded=upgraded)
    assert (outcome["outcome"], outcome["reasons"]) == ("accepted", [])


def test_a_rejection_that_cannot_hold_the_bytes_keeps_its_reason():
    _, outcome = journey(cited("P-102", text=prose(4 * MIB - 10_000)[:LARGE] + '"' * 90_000))
    assert [each["code"] for each in outcome["reasons"]] == ["value_not_in_source"]
    assert (outcome["submission"]["whole"], len(outcome["submission"]["text"])) == (False, 1024)


def test_what_cannot_be_made_to_fit_is_refused_before_it_takes_a_key():
    _, outcome = journey(cited(text=b64encode(random.Random(1).randbytes(LARGE * 3 // 4)).decode()))
    assert (outcome["gate"], outcome["reasons"][0]["code"]) == ("semantics", "limit_exceeded")
