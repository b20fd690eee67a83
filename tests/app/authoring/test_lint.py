import json

import pytest

from fivegate.schemas.contracts.lint import lint_schema

from support.projects import STRING, claim_of, closed, write_project

SHORT = STRING | {"maxLength": 9}
NUMBER = {"type": "number"}


def found(ran):
    return [(each["code"], each["field"]) for each in map(json.loads, ran.out.splitlines())]


@pytest.mark.parametrize(
    ("name", "field", "codes"),
    [
        ("size", {"type": "integer", "default": 1}, ["default"]),
        ("default", SHORT, []),
        ("extra", {"type": "object"}, ["open_object"]),
        ("unitPrice", NUMBER, ["float_money"]),
        ("total_cost", {"anyOf": [NUMBER, {"type": "null"}]}, ["float_money"]),
        ("tax_rate", NUMBER, []),
        ("amount", {"type": "integer"}, []),
        ("created_at", SHORT, ["time_without_zone"]),
        ("created_at", STRING | {"format": "date-time"}, []),
        ("format", SHORT, []),
        ("note", STRING, ["unbounded_string"]),
        ("note", {"type": "array", "items": STRING}, ["unbounded_string"]),
        ("note", STRING | {"pattern": "^a+$"}, ["unbounded_string"]),
        ("note", STRING | {"pattern": "^a|b$"}, ["unbounded_string"]),
        ("note", STRING | {"pattern": r"^(a|b)[+*]\d{3}$"}, []),
        *((name, SHORT, ["trusted_name"]) for name in ("approved", "Role", "tenantId", "policy_version")),
        ("idempotency-key", SHORT, ["trusted_name"]),
    ],
)
def test_judges_a_field(name, field, codes):
    assert [finding.code for finding in lint_schema(closed(**{name: field}), [])] == codes


def test_lists_every_open_object_of_a_contract_that_does_not_load(fivegate, tmp_path):
    write_project(tmp_path, closed(a={"type": "object"}, b={"type": "object"}))
    ran = fivegate("contract lint --json")
    assert (ran.code, found(ran)) == (1, [("open_object", "a"), ("open_object", "b")])
    last = json.loads(ran.out.splitlines()[-1])
    assert '"b"' in (tmp_path / last["file"]).read_text().splitlines()[last["line"] - 1]


def test_finds_what_reaches_the_command_with_no_claim(fivegate, tmp_path):
    lines = {"type": "array", "items": closed(sku=claim_of(SHORT), count={"type": "integer"})}
    command = {
        "skus": "value.lines.map(line, line.sku)",
        "all": "value.lines",
        "asset": "payload.asset.value",
        "quote": "payload.asset.quote",
        "tenant": "tenant",
    }
    write_project(
        tmp_path,
        closed(asset=claim_of(SHORT), lines=lines, summary=SHORT),
        claims={"asset": {}, "lines[*].sku": {}},
        effect={"command": command},
        files={"contracts/ticket/1.0.0/lint.yaml": {"ignore": {"unbounded_string": ["*"]}}},
    )
    assert found(fivegate("contract lint --json")) == [
        ("unclaimed", "lines[*].count"),
        ("unclaimed", "asset.quote"),
    ]


def test_the_advice_on_keeping_a_finding_works(fivegate, tmp_path):
    write_project(tmp_path, closed(title=SHORT))
    ran = fivegate("contract lint ticket")
    assert (ran.code, "no claim behind title" in ran.out) == (1, True)
    (tmp_path / "contracts/ticket/1.0.0/lint.yaml").write_text(ran.out.splitlines()[-1].strip())
    assert fivegate("contract lint ticket").code == 0


@pytest.mark.parametrize(
    ("field", "code"),
    [
        ({"type": "array", "items": {"type": "number"}}, "float_money"),
        ({"type": "object", "additionalProperties": {"type": "number"}}, "float_money"),
        ({"type": "object", "additionalProperties": {"type": "string"}}, "unbounded_string"),
    ],
)
def test_looks_inside_lists_and_mappings(fivegate, tmp_path, field, code):
    (tmp_path / "in.json").write_text(json.dumps(closed(prices=field)))
    assert code in fivegate("contract lint in.json").out
