import json
from datetime import UTC, datetime
from types import SimpleNamespace

import pytest
from prometheus_client import generate_latest

from fivegate.gates.catalog import Catalog, Contract
from fivegate.gates.pipeline import Pipeline
from fivegate.schemas.records.record import Arrival, Origin, Record
from fivegate.streams.encodings import wire
from fivegate.streams.kafka.transactions import Write
from fivegate.streams.metering.contracts import Contracts
from fivegate.streams.metering.second_opinion import SecondOpinion, SecondValidator
from fivegate.streams.telemetry.judged import Judged
from fivegate.streams.telemetry.metrics import Metrics

from support.monitoring import Scrape

DIALECT = "https://json-schema.org/draft/2020-12/schema"


def document(schema):
    terms = {"id": "c", "version": "1.0.0", "owner": "o", "policy": "allow-everyone"}
    return terms | {"waive": ["tenant", "actor", "intent"], "structure": {"schema": schema}}


@pytest.mark.parametrize(
    ("first", "second", "output", "result"),
    [
        ("integer", "integer", "1", "agreed"),
        ("integer", "integer", "1.5", "agreed"),
        ("number", "integer", "1.5", "disagreed"),
        ("integer", "number", "1.5", "disagreed"),
        ("integer", "integer", "1" + " " * 70_000, "skipped"),
    ],
    ids=lambda value: value[:10],
)
def test_it_compares_what_passed_and_what_did_not(first, second, output, result):
    """To make them differ, each validator is given a schema of its own."""
    catalog, now, metrics = Catalog(), datetime.now(UTC), Metrics()
    catalog.contracts["c@1.0.0"] = Contract(document({"type": first}), {})
    value = json.dumps({"contract": "c@1.0.0", "output": output}).encode()
    arrival = Arrival(Origin("raw", 0, 0), now, value)
    [judged] = Pipeline(catalog, now).structure([arrival], 2**20)
    written = wire.encode(judged) if isinstance(judged, Record) else judged.to_json()
    write = Write("topic", None, written, judged=Judged.of(arrival, judged))
    entries = {"contract/c@1.0.0": document({"type": second})}
    opinion = SecondOpinion(metrics, Contracts(SimpleNamespace(entries=entries, catch_up=lambda: None)))
    opinion.sample([write] * 10)
    scrape = Scrape(generate_latest(metrics.registry).decode())
    assert scrape.total("fivegate_second_opinions_total", result=result) == 1
    assert scrape.total("fivegate_second_opinions_total") == 1


def test_a_pattern_that_python_would_backtrack_on_is_answered_at_any_depth():
    schema = {"$schema": DIALECT, "pattern": r"^(\p{L}+)+$", "items": {"$ref": "#"}}
    assert SecondValidator(schema).accepts([["a" * 100 + "!"]]) is False
    assert SecondValidator(schema).accepts([["a" * 100]]) is True


def test_it_gives_up_where_the_cost_has_no_bound():
    nested = 0
    for _ in range(40):
        nested = [nested]
    branch = {"type": "array", "items": {"$ref": "#"}}
    assert SecondValidator({"anyOf": [branch, branch]}).accepts(nested) is None
    assert SecondValidator({"patternProperties": {"^(a+)+$": False}}).accepts({"a" * 100 + "!": 1}) is None
