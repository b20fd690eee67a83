import copy
import random
from collections import Counter

import pytest

from fivegate import SetupError
from fivegate.schemas.contracts.diff import diff_contracts, diff_schemas, refuse_breaking, worst

from support.projects import STRING, claim_of, closed
from support.schemas import DRAFT_7, mutated, random_schema, random_value, validator, written_for

SAFE, UNKNOWN, BREAKING = "safe", "unknown", "breaking"
CONTRACT = {
    "id": "ticket",
    "version": "1.0.0",
    "owner": "support",
    "structure": {"schema": closed(title=STRING), "tools": ["file"]},
    "claims": {"title": {"sources": ["note"], "max_age": "1d"}},
    "rules": {"short": {"require": "size(value.title) < 9"}},
    "policy": "allow-everyone",
    "effect": {"command": {"title": "value.title", "tenant": "tenant"}},
}


def verdict(changes):
    return worst(each.producers for each in changes), worst(each.consumers for each in changes)


def edited(path, value, contract=CONTRACT):
    """None removes the key."""
    contract = node = copy.deepcopy(contract)
    *way, last = path.split(".")
    for key in way:
        node = node.setdefault(key, {})
    node[last] = value
    if value is None:
        del node[last]
    return contract


def test_no_value_disproves_a_pair_that_is_called_safe():
    rng, pairs, proofs = random.Random(1), 1500, Counter()
    for _ in range(pairs):
        old = random_schema(rng)
        new = mutated(rng, old if rng.random() < 0.7 else mutated(rng, old))
        producers, consumers = verdict(diff_schemas(old, new))
        assert verdict(diff_schemas(old, copy.deepcopy(old))) == (SAFE, SAFE)
        for side, narrow, wide in ((producers, old, new), (consumers, new, old)):
            if side != SAFE:
                continue
            fits_narrow, fits_wide = validator(narrow).is_valid, validator(wide).is_valid
            values = [
                make for _ in range(25) for make in (written_for(rng, narrow, narrow), random_value(rng))
            ]
            fitting = list(filter(fits_narrow, values))
            assert [value for value in fitting if not fits_wide(value)] == [], (narrow, wide)
            proofs[old != new and bool(fitting)] += 1
    # Calling everything unknown would be sound too.
    assert proofs[True] > pairs / 3


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ({"maxLength": 5}, {"maxLength": 4}, (BREAKING, SAFE)),
        ({"enum": ["a"]}, {"enum": ["a", "b"]}, (SAFE, BREAKING)),
        ({"enum": [1]}, {"enum": [True]}, (BREAKING, BREAKING)),
        ({"enum": [1, 2]}, {"enum": [2.0, 1]}, (SAFE, SAFE)),
        ({"type": "integer"}, {"type": "number"}, (SAFE, BREAKING)),
        ({"minimum": 0}, {"exclusiveMinimum": 0}, (BREAKING, SAFE)),
        ({"multipleOf": 2}, {"multipleOf": 4}, (BREAKING, SAFE)),
        (STRING, {"anyOf": [{"type": "null"}, STRING]}, (SAFE, BREAKING)),
        ({"anyOf": [STRING, {"type": "null"}]}, {"anyOf": [{"type": "null"}, STRING]}, (SAFE, SAFE)),
        ({"type": ["string", "null"]}, {"anyOf": [STRING, {"type": "null"}]}, (SAFE, SAFE)),
        ({"pattern": "^a"}, {"pattern": "^b"}, (UNKNOWN, UNKNOWN)),
        ({"description": "In cents."}, {"description": "In euros."}, (UNKNOWN, UNKNOWN)),
        ({"not": {"maxLength": 5}}, {"not": {"maxLength": 6}}, (UNKNOWN, UNKNOWN)),
        (closed(), closed(a=STRING), (SAFE, UNKNOWN)),
        (closed(), closed(a=STRING) | {"required": ["a"]}, (BREAKING, UNKNOWN)),
        (closed(a=STRING), closed(), (BREAKING, SAFE)),
        (closed(a=STRING) | {"required": ["a"]}, closed(a=STRING), (SAFE, BREAKING)),
        (closed(a=STRING), closed(a={"$ref": "#/$defs/a"}) | {"$defs": {"a": STRING}}, (SAFE, SAFE)),
        (STRING, STRING | {"$schema": DRAFT_7}, (UNKNOWN, UNKNOWN)),
    ],
)
def test_classifies_a_schema_change(old, new, expected):
    assert verdict(diff_schemas(old, new)) == expected


def test_finds_a_change_behind_a_recursive_reference():
    def tree(most):
        node = closed(name={"maxLength": most}, children={"items": {"$ref": "#/$defs/node"}})
        return closed(top={"$ref": "#/$defs/node"}) | {"$defs": {"node": node}}

    [change] = diff_schemas(tree(9), tree(8))
    assert (change.path, change.what, change.producers) == ("top.name", "maxLength 9 → 8", BREAKING)


@pytest.mark.parametrize(
    ("path", "value", "expected"),
    [
        ("owner", "sales", (SAFE, SAFE)),
        ("description", "New words.", (UNKNOWN, UNKNOWN)),
        ("structure.tools", [], (BREAKING, SAFE)),
        ("structure.limits.depth", 8, (BREAKING, SAFE)),
        ("claims.title.max_age", "24h", (SAFE, SAFE)),
        ("claims.title.max_age", "1h", (BREAKING, SAFE)),
        ("claims.title.optional", True, (SAFE, BREAKING)),
        ("claims.title.sources", ["note", "photo"], (SAFE, UNKNOWN)),
        ("rules.short", None, (SAFE, UNKNOWN)),
        ("rules.long", {"require": "true"}, (UNKNOWN, SAFE)),
        ("rules.short.require", "true", (UNKNOWN, UNKNOWN)),
        ("rules.short.message", "too long", (SAFE, SAFE)),
        ("effect.command.tenant", None, (UNKNOWN, BREAKING)),
        ("later", 1, (UNKNOWN, UNKNOWN)),
        ("claims.title.later", 1, (UNKNOWN, UNKNOWN)),
        ("rules.long", {"require": "true", "later": 1}, (UNKNOWN, UNKNOWN)),
        ("effect.later", {}, (UNKNOWN, UNKNOWN)),
    ],
)
def test_classifies_a_change_of_terms(path, value, expected):
    [change] = diff_contracts(CONTRACT, edited(path, value))
    assert (change.path, (change.producers, change.consumers)) == (path, expected)


LISTED = CONTRACT | {
    "releases": ["r1", "r2"],
    "claims": {"total": {"amount": {"scale": 2}}, "tax": {}},
    "each": {"line": {"in": "lines", "rules": {"small": {"require": "line < 9"}}}},
    "urls": {"link": ["https://a.example/"]},
    "adapters": {"0": {"to": {"drop": ["title"]}}},
}


@pytest.mark.parametrize(
    ("path", "value", "expected"),
    [
        ("each.line.rules.odd", {"require": "line % 2 == 1"}, (UNKNOWN, SAFE)),
        ("each.line.rules", None, (SAFE, UNKNOWN)),
        ("each.line.rules.small.message", "too large", (SAFE, SAFE)),
        ("each.line.rules.small.require", "line < 8", (UNKNOWN, UNKNOWN)),
        ("each.line.lookups.row", {"table": "t", "key": "line"}, (UNKNOWN, UNKNOWN)),
        ("each.tag", {"in": "tags"}, (UNKNOWN, SAFE)),
        ("claims.tax.amount", {"scale": 2}, (BREAKING, UNKNOWN)),
        ("claims.total.amount.scale", 3, (BREAKING, BREAKING)),
        ("claims.total.amount.formats", ["1,250.00"], (BREAKING, UNKNOWN)),
        ("claims.total.amount.formats", ["1 250,00", "1,250.00", "1.250,00"], (SAFE, SAFE)),
        ("releases", ["r2"], (BREAKING, SAFE)),
        ("releases", ["r1", "r2", "r3"], (SAFE, UNKNOWN)),
        ("urls", None, (SAFE, BREAKING)),
        ("paths.file", ["reports/"], (BREAKING, SAFE)),
        ("adapters", None, (SAFE, UNKNOWN)),
        ("adapters.0.to.drop", [], (SAFE, UNKNOWN)),
    ],
)
def test_classifies_lists_amounts_and_limits(path, value, expected):
    assert verdict(diff_contracts(LISTED, edited(path, value, LISTED))) == expected


def test_a_version_and_a_spelt_out_default_are_no_change():
    assert (
        diff_contracts(CONTRACT, edited("claims.title.optional", False) | {"version": "2.0.0", "waive": []})
        == []
    )


def test_a_breaking_change_needs_a_major_version():
    tighter = edited("structure.schema.properties.title.maxLength", 5)
    with pytest.raises(
        SetupError, match=r"ticket@1.10.0 breaks the producers of ticket@1.9.0 \(payload.title"
    ):
        refuse_breaking(tighter | {"version": "1.10.0"}, [CONTRACT | {"version": "1.9.0"}])
    with pytest.raises(SetupError, match=r"ticket@1.1.0 breaks the producers of ticket@1.0.0"):
        refuse_breaking(CONTRACT, [tighter | {"version": "1.1.0"}])
    refuse_breaking(tighter | {"version": "2.0.0"}, [CONTRACT])
    refuse_breaking(tighter | {"id": "other", "version": "1.1.0"}, [CONTRACT])
    refuse_breaking(edited("structure.schema.properties.note", STRING) | {"version": "1.1.0"}, [CONTRACT])


@pytest.mark.parametrize(
    ("terms", "breaks"),
    [
        ({"claims": {"extra": {"optional": True}}}, False),
        ({"claims": {"rows[*].sku": {}}}, False),
        ({"urls": {"link": ["https://example.com/"]}, "paths": {"link": ["a/"]}}, False),
        ({"claims": {"extra": {}}}, True),
        ({"claims": {"title": {"optional": True}}}, True),
        ({"urls": {"title": ["https://example.com/"]}}, True),
    ],
)
def test_a_new_optional_field_may_bring_its_own_terms_in_a_minor_version(terms, breaks):
    rows = {"type": "array", "items": closed(sku=claim_of(STRING))}
    wider = closed(title=claim_of(STRING), extra=claim_of(STRING), link=STRING, rows=rows)
    old = {"structure": {"schema": closed(title=claim_of(STRING))}}
    changes = diff_contracts(old, {"structure": {"schema": wider}} | terms)
    assert any(change.breaks for change in changes) == breaks
