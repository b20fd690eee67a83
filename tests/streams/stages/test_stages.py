"""What the stages write, with no broker."""

import json
from types import SimpleNamespace

import pytest
from confluent_kafka import Message, murmur2
from msgspec.structs import replace

from fivegate.gates.catalog import Catalog, Contract
from fivegate.gates.pipeline import ROW_GATES, Pipeline
from fivegate.schemas.records.record import Arrival, Origin
from fivegate.schemas.records.submission import Envelope
from fivegate.schemas.settings.project import Settings
from fivegate.streams.admin.topics import LAYOUT
from fivegate.streams.encodings import wire

from support.projects import NOW, STRING, closed, source, submission
from support.stages import row_stage

SETTINGS = Settings(max_submission_bytes=65_536)


def through(gate, text, copies=1, **damage):
    """A record whose command has the text many times over."""
    terms = {"id": "ticket", "version": "1.0.0", "owner": "o", "policy": "allow-everyone"}
    command = {f"copy{number}": "value.text" for number in range(copies)}
    catalog = Catalog()
    catalog.contracts["ticket@1.0.0"] = Contract(
        terms | {"structure": {"schema": closed(text=STRING)}, "effect": {"command": command}}, {}
    )
    value = json.dumps(submission({"text": text}, sources=[source("P-101 leaks")])).encode()
    pipeline = Pipeline(catalog, NOW)
    arrived = pipeline.structure([Arrival(Origin("raw", 0, 0), NOW, value)], 65_536)
    [record] = pipeline.judge_in_turn(ROW_GATES[: ROW_GATES.index(gate)], arrived, lambda _: {})
    registry = SimpleNamespace(
        catalog=lambda: catalog,
        catalog_so_far=Catalog,
        catch_up=lambda: None,
        entries={LAYOUT: {"effect": 12}},
    )
    stage = row_stage(gate, SETTINGS, registry)
    (write,) = stage.process([Message(value=wire.encode(replace(record, **damage)))])
    return write


@pytest.mark.parametrize(("character", "topic"), [("a", "passed.policy"), ("\x01", "rejected_policy")])
def test_no_key_is_taken_by_a_record_whose_accepted_outcome_would_not_fit(character, topic):
    """Both take the same room between gates, but JSON spells the second in six bytes."""
    write = through("policy", character * 10_000, copies=50)
    assert write.topic == f"fivegate.{topic}"
    assert len(write.value) < SETTINGS.max_message_bytes


def test_sources_that_ride_parsed_go_as_far_as_the_evidence_gate():
    assert wire.decode(through("semantics", "a").value).envelope.sources[0].text == "P-101 leaks"
    assert wire.decode(through("evidence", "a").value).envelope.sources is None


def test_a_record_goes_where_a_producer_that_keys_by_intent_put_it():
    intent = submission({})["intent"].encode()
    assert [through(gate, "a").key for gate in ROW_GATES] == [intent] * 3
    assert through("policy", "a").partition == murmur2(intent, 12)


@pytest.mark.parametrize("gate", ["semantics", "evidence"])
def test_a_payload_and_trail_that_are_not_json_get_an_outcome(gate):
    outcome = json.loads(through(gate, "a", payload_json=b"{oops", entries_json=(b"{oops",)).value)
    assert [entry["gate"] for entry in outcome["trail"]] == [gate]
    assert (outcome["outcome"], outcome["reasons"][0]["code"]) == (f"rejected_{gate}", "internal_error")


@pytest.mark.parametrize("gate", ROW_GATES)
def test_a_deadline_with_no_zone_gets_an_outcome(gate):
    envelope = Envelope(contract="ticket@1.0.0", deadline=NOW.replace(tzinfo=None))
    outcome = json.loads(through(gate, "a", envelope=envelope).value)
    assert (outcome["outcome"], outcome["reasons"][0]["code"]) == (f"rejected_{gate}", "internal_error")
