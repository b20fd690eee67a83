"""Lookups that follow rows, named expressions, and lists that are not the payload's."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fivegate import SetupError
from fivegate.gates.pipeline import Pipeline
from fivegate.schemas.records.record import Arrival, Origin

from support.projects import NOW, STRING, closed, codes, judge, load_project, places, submission
from support.shop import SHOP

SCHEMA = closed(order_id=STRING, counts={"type": "array", "items": {"type": "integer"}})
ORDER = {"order": {"table": "orders", "key": "value.order_id", "missing": "unknown_order"}}
CHAIN = {
    "lookups": {
        "makers": {"table": "makers", "keys": "each.item.map(it, it.maker)", "missing": "unknown_maker"},
        **ORDER,
    },
    "let": {"total": "sum(each.item.map(it, it.cost))", "items": "order.items"},
    "each": {
        "item": {
            "in": "items",
            "index": "n",
            "lookups": {"product": {"table": "products", "key": "item.sku", "missing": "unknown_product"}},
            "let": {"count": "value.counts[n]"},
            "rules": {"too_many": {"require": "count <= item.count", "message": "{count} of {product.sku}"}},
            "yields": {"cost": "count * product.price", "maker": "product.maker"},
        }
    },
    "rules": {"too_dear": {"require": "total <= 20"}},
    "effect": {"command": {"total": "total", "from": "makers.map(it, it.land)"}},
}


def load(root, **terms):
    return load_project(root, SCHEMA, files=SHOP, **terms)


def command(root, fields, order_id="A", counts=(), **terms):
    project = load(root, effect={"command": fields}, **terms)
    outcome = judge(project, {"order_id": order_id, "counts": [*counts]})
    return outcome.command or [(reason.code, reason.message) for reason in outcome.reasons]


@pytest.fixture(scope="module")
def chain(tmp_path_factory):
    return load(tmp_path_factory.mktemp("chain"), **CHAIN)


def test_an_order_leads_to_its_items_their_products_and_their_makers(chain):
    outcome = judge(chain, {"order_id": "A", "counts": [2, 1]})
    assert outcome.command == {"total": 13, "from": ["DE", "JP"]}
    tables = [row["table"] for row in outcome.trail[1]["rows"]]
    assert tables == ["orders", "products", "products", "makers", "makers"]


@pytest.mark.parametrize(
    ("order", "counts", "reasons"),
    [
        ("Z", [], [("unknown_order", "/order_id")]),
        ("A", [3, 9], [("too_many", "/order_id")] * 2),
        ("A", [2, 5], [("too_dear", "")]),
        ("A", [2], [("rule_error", "/order_id")]),
        ("B", [1], [("unknown_product", "/order_id")]),
        ("C", [1], [("unknown_maker", "")]),
    ],
)
def test_a_failure_is_not_repeated_by_what_follows_from_it(chain, order, counts, reasons):
    assert places(judge(chain, {"order_id": order, "counts": counts})) == reasons


def test_every_round_stays_within_the_tenant(chain):
    assert codes(judge(chain, {"order_id": "A", "counts": [1]}, tenant="south")) == ["unknown_product"]


def judged(project, orders, fetch):
    pipeline = Pipeline(project._catalog, NOW)
    sent = [json.dumps(submission({"order_id": id, "counts": [1, 1]})).encode() for id in orders]
    records = pipeline.structure([Arrival(Origin("raw", 0, 0), NOW, each) for each in sent], 10**6)
    return pipeline.judge("semantics", records, fetch)


def test_a_batch_asks_once_a_round(chain):
    asked = []

    def fetch(keys):
        asked.append({key.table for key in keys})
        return chain._tables.fetch(keys)

    judged(chain, "ABCZA", fetch)
    assert asked == [{"orders"}, {"products"}, {"makers"}]


def test_a_record_judges_one_version_of_a_row(tmp_path):
    lookups = ORDER | {"again": {"table": "orders", "key": "order.id"}}
    project, versions = load(tmp_path, lookups=lookups, rules={"moved": {"require": "again == order"}}), []

    def fetch(keys):
        versions.append(keys)
        return {key: {"id": "A", "customer": str(len(versions))} for key in keys}

    (record,) = judged(project, "A", fetch)
    assert [*record.rows.values()] == [{"id": "A", "customer": "1"}]


@settings(max_examples=10)
@given(st.permutations(["total", "items"]), st.permutations(["order", "makers"]))
def test_the_order_of_writing_means_nothing(tmp_path_factory, lets, lookups):
    terms = {"let": {n: CHAIN["let"][n] for n in lets}, "lookups": {n: CHAIN["lookups"][n] for n in lookups}}
    project = load(tmp_path_factory.mktemp("order"), **CHAIN | terms)
    assert judge(project, {"order_id": "A", "counts": [2, 1]}).command["total"] == 13


@pytest.mark.parametrize(
    ("lookup", "found"),
    [
        ({"table": "makers", "keys": '["m2", "none", "m1", "m2"]'}, ["m2", None, "m1", "m2"]),
        ({"table": "makers", "keys": "[]"}, []),
        ({"table": "makers", "keys": '["m1"]', "when": "false"}, None),
        ({"table": "stock", "keys": '[["hat", 2], ["hat", 3]]'}, ["hat", None]),
        ({"table": "by_customer", "key": "order.customer"}, ["A", "B"]),
        ({"table": "by_customer", "key": '"nobody"'}, []),
    ],
)
def test_a_lookup_may_give_several_rows(tmp_path, lookup, found):
    fields = {"ids": "found == null ? dyn(null) : found.map(it, it == null ? dyn(null) : it.id)"}
    assert command(tmp_path, fields, lookups=ORDER | {"found": lookup}) == {"ids": found}


@pytest.mark.parametrize(
    ("lookup", "code"),
    [
        ({"table": "by_customer", "key": '"nobody"', "missing": "none"}, "none"),
        ({"table": "makers", "keys": '["m1", "x", "y"]', "missing": "none"}, "none"),
        ({"table": "makers", "keys": "dyn(value.counts)"}, "rule_error"),
        ({"table": "makers", "keys": "dyn(value.order_id)"}, "rule_error"),
        ({"table": "makers", "keys": "context.ids"}, "rule_error"),
        ({"table": "stock", "keys": '[["hat"]]'}, "rule_error"),
    ],
)
def test_several_rows_can_fail_as_one_can(tmp_path, lookup, code):
    ((found, _),) = command(tmp_path, {"n": "size(found)"}, counts=[1], lookups={"found": lookup})
    assert found == code


def test_a_row_that_is_null_leads_to_no_other(tmp_path):
    lookups = {
        "order": {"table": "orders", "key": "value.order_id"},
        "first": {"table": "products", "key": "order.items[0].sku"},
    }
    fields = {"first": "first", "items": "each.item"}
    found = command(tmp_path, fields, "Z", lookups=lookups, each={"item": {"in": "order.items"}})
    assert found == {"first": None, "items": []}


def test_an_item_can_see_its_neighbour_and_what_is_named_of_the_whole_list(tmp_path):
    yields = {"rise": "n == 0 ? 0 : count - value.counts[n - 1]", "share": "100 * count / total"}
    terms = {"let": {"total": "sum(value.counts)"}, "each": {"count": {"in": "value.counts", "index": "n"}}}
    terms["each"]["count"]["yields"] = yields
    found = command(tmp_path, {"all": "each.count"}, counts=[1, 4], **terms)
    assert found == {"all": [{"rise": 0, "share": 20}, {"rise": 3, "share": 80}]}


def test_a_list_may_be_what_another_yields(tmp_path):
    each = {
        "twice": {"in": "each.once", "yields": {"n": "2 * twice.n"}},
        "once": {"in": "counts", "yields": {"n": "once + 1"}},
    }
    assert command(tmp_path, {"all": "each.twice"}, counts=[1, 2], each=each) == {"all": [{"n": 4}, {"n": 6}]}


@pytest.mark.parametrize(
    ("source", "result"),
    [
        ("size(value.counts) > 0 ? first : -1", {"it": -1}),
        ("first", [("rule_error", "command field it: first: Index error: index=0 size=0")]),
        ("[5].map(first, first)", {"it": [5]}),
        ('start + duration("1h")', {"it": "2027-01-01T01:00:00Z"}),
    ],
)
def test_a_name_stands_for_its_expression(tmp_path, source, result):
    let = {"first": "value.counts[0]", "start": 'timestamp("2027-01-01T00:00:00Z")'}
    assert command(tmp_path, {"it": source}, let=let) == result


def test_a_reason_has_the_path_of_what_a_name_reads(tmp_path):
    project = load(tmp_path, let={"n": "size(value.counts)"}, rules={"none": {"require": "n > 0"}})
    assert places(judge(project, {"counts": []})) == [("none", "/counts")]


@pytest.mark.parametrize(
    ("terms", "complaint"),
    [
        ({"let": {"a": "b + 1", "b": "a + 1"}}, "let.a: depends on itself: a → b → a"),
        (
            {"let": {"a": "size(each.n)"}, "each": {"n": {"in": "counts", "yields": {"x": "a"}}}},
            "a → each.n → a",
        ),
        ({"let": {"order": "1"}}, "let.order: is already the name"),
        ({"let": {"now": "1"}}, "let.now: is already the name"),
        ({"let": {"a": "order.itms"}}, "let.a: .*did you mean 'items'"),
        ({"let": {"a": "order.items[0]", "b": "a.sk"}}, "let.b: a has no field 'sk'"),
        (
            {"let": {"a": "size(order.items)"}, "rules": {"r": {"require": "a == 'x'"}}},
            r"a \(an integer\) never",
        ),
        ({"let": {"a": "[now]"}, "effect": {"command": {"at": "a"}}}, "cannot use 'now'"),
        ({"let": {"counts": "[1]"}, "each": {"n": {"in": "counts"}}}, "may be the payload's list"),
        ({"each": {"n": {"in": "order.customer"}}}, "order.customer is not a list"),
        ({"each": {"n": {"in": "counts", "index": "order"}}}, "index: is already the name"),
        ({"each": {"n": {"in": "counts", "let": {"a": "sum(value.counts)"}}}}, "reads all of value.counts"),
        ({"lookups": {"m": {"table": "makers", "keys": "value.order_id"}}}, "must give a list"),
        ({"lookups": {"m": {"table": "makers", "keys": "value.counts"}}}, "never of the type"),
        ({"lookups": {"m": {"table": "makers", "key": "[value.order_id] + []"}}}, "write 'keys'"),
        ({"lookups": {"m": {"table": "makers"}}}, "either 'key' or 'keys'"),
    ],
)
def test_a_mistake_stops_the_load(tmp_path, terms, complaint):
    with pytest.raises(SetupError, match=rf"contract\.yaml:\d+: .*{complaint}"):
        load(tmp_path, **{"lookups": ORDER} | terms)


def test_what_an_item_reads_again_counts_as_effort(tmp_path):
    each = {"n": {"in": "counts", "rules": {"r": {"require": "n in all"}}}}
    project = load(tmp_path, let={"all": "value.counts.map(n, n)"}, each=each)
    assert judge(project, {"counts": [*range(100)]}).outcome == "accepted"
    assert "takes over 1,000,000 steps" in judge(project, {"counts": [*range(6000)]}).reasons[0].message
