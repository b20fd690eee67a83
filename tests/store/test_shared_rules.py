import json

import pytest

from fivegate import SetupError
from fivegate.authoring.linting import lint_all
from fivegate.authoring.passport import passport
from fivegate.gates.catalog import Contract
from fivegate.store import files

from support.projects import STRING, closed, codes, judge, load_project, write_project
from support.shop import SHOP

OWN_ORDER = """\
description: The order is the customer's.
lookups:
  order: {table: orders, key: value.title, missing: unknown_order}
rules:
  other_customer:
    require: order.customer == actor
"""
SMALL = {
    "include": ["own-order"],
    "let": {"n": "size(order.items)"},
    "rules": {"big": {"require": "n <= most"}},
}


def load(root, own_order=OWN_ORDER, include=("small", "own-order"), **terms):
    written = SHOP | {"rules/own-order.yaml": own_order, "rules/small.yml": SMALL}
    return load_project(root, files=written, include=[*include], **{"let": {"most": 1}} | terms)


def test_included_rules_apply_once_and_can_use_the_contracts_names(tmp_path):
    project = load(tmp_path)
    assert codes(judge(project, {"title": "A"})) == ["other_customer", "big"]
    assert codes(judge(project, {"title": "B"}, actor="c-1")) == []


def test_what_is_published_is_whole_and_changes_with_a_shared_file(tmp_path):
    project = load(tmp_path)
    contract = project._catalog.contract("ticket@1.0.0")
    published = json.loads(json.dumps(contract.document))
    assert "include" not in published
    assert [*published["rules"]] == ["other_customer", "big"]
    assert Contract(published, project.settings.tables).digest == contract.digest
    changed = load(tmp_path / "changed", OWN_ORDER.replace("actor", "person"))
    assert changed._catalog.contract("ticket@1.0.0").digest != contract.digest


@pytest.mark.parametrize(
    ("terms", "message"),
    [
        (
            {"include": ["own-oder"]},
            r"contract\.yaml:\d+: .*no rules/own-oder.yaml; did you mean 'own-order'",
        ),
        ({"include": ["../fivegate"]}, r"contract\.yaml:\d+: include.0: must be a name"),
        ({"let": {"n": 1}}, r"contract\.yaml:\d+: let.n: is also in .*small\.yml"),
        ({"let": {}}, r"small\.yml:7: rules.big.require: 'most' is not known.*\(for ticket@1.0.0\)"),
        ({"let": {"most": "oder"}}, r"contract\.yaml:\d+: let.most: 'oder' is not known"),
        ({"own_order": OWN_ORDER.replace(".customer", ".custmer")}, r"own-order\.yaml:6: .*'customer'"),
        ({"own_order": OWN_ORDER.replace("== actor", "== 5")}, r"own-order\.yaml:6: .*never equals"),
        ({"own_order": OWN_ORDER + "policy: p"}, r"own-order\.yaml:7: policy: is not a known key"),
    ],
)
def test_a_mistake_is_reported_in_the_file_that_has_it(tmp_path, terms, message):
    with pytest.raises(SetupError, match=message):
        load(tmp_path, **terms)


@pytest.mark.parametrize(
    ("source", "found"),
    [
        ("loud", ["note"]),
        ("kept.map(it, it.a)", ["lines[*].a"]),
        ("each.line.map(it, it.twice)", ["lines[*].b"]),
        ("each.item", []),
        ("each.word", ["note"]),
        ("value.sizes[order.id]", ["sizes"]),
    ],
)
def test_lint_follows_a_value_through_names_and_lists(tmp_path, source, found):
    lines = {"type": "array", "items": closed(a=STRING, b=STRING)}
    shared = {
        "include": ["own-order"],
        "let": {"loud": "value.note.upperAscii()", "kept": "value.lines", "words": 'loud.split(" ")'},
        "each": {
            "line": {"in": "kept", "let": {"b": "line.b + line.b"}, "yields": {"twice": "b", "a": "line.a"}},
            "item": {"in": "order.items"},
            "word": {"in": "words"},
        },
    }
    write_project(
        tmp_path,
        closed(title=STRING, note=STRING, lines=lines, sizes=closed(A=STRING)),
        files=SHOP | {"rules/own-order.yaml": OWN_ORDER, "rules/names.yaml": shared},
        include=["names"],
        effect={"command": {"it": source}},
    )
    assert [each.field for each in lint_all(tmp_path, None)[1] if each.code == "unclaimed"] == found


def test_a_rules_digest_changes_with_the_names_that_it_uses(tmp_path):
    def digests(root, limit):
        load(root, let={"most": "limit + 1", "limit": limit})
        return passport(files.read_definitions(root, files.read_settings(root)), "ticket@1.0.0")["rules"]

    one, other = digests(tmp_path / "one", 1), digests(tmp_path / "other", 2)
    assert [name for name in one if one[name] != other[name]] == ["big"]
