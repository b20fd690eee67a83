import pytest

from fivegate.gates.rounds import resolve

from support.projects import codes, judge, load_project
from support.shop import SHOP

POLICY = {
    "revision": 1,
    "lookups": {
        "products": {
            "table": "products",
            "keys": "order.items.map(it, it.sku)",
            "missing": "unknown_product",
        },
        "order": {"table": "orders", "key": "command.title"},
    },
    "let": {"dearest": "math.greatest(products.map(it, it.price))"},
    "deny": {"no_order": {"when": "order == null"}},
    "review": {"dear": {"when": "dearest > 2"}},
    "allow": {"cheap": {"when": "true"}},
}


@pytest.mark.parametrize(
    ("order", "reasons"), [("A", ["dear"]), ("B", ["unknown_product"]), ("C", []), ("Z", ["unknown_product"])]
)
def test_a_policys_lookups_follow_rows_and_its_rules_use_names(tmp_path, order, reasons):
    project = load_project(tmp_path, files=SHOP | {"policies/p.yaml": POLICY}, policy="p")
    assert codes(judge(project, {"title": order})) == reasons


def test_a_key_that_one_record_has_asked_for_is_not_asked_again_in_a_later_round():
    def judging(*rounds):
        for keys in rounds:
            rows = yield keys
        return sorted(rows.keys() & keys)

    def fetch(keys):
        asked.append(sorted(keys))
        return {key: {} for key in keys}

    asked = []
    assert resolve([None] * 2, [judging("a", "bc"), judging("b", "a")], fetch) == [["b", "c"], ["a"]]
    assert asked == [["a", "b"], ["c"]]
