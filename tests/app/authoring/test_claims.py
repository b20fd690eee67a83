"""From a Pydantic model's claims to a contract, its lint and its hostile cases."""

import json
import re
from decimal import Decimal
from typing import Annotated

import yaml
from pydantic import TypeAdapter

from fivegate import Claim, FromSource

from support.projects import STRING, claim_of, closed, submission, write_project

MODELS = """
import datetime, decimal, enum
from typing import Annotated
from pydantic import BaseModel
from fivegate import Claim, FromSource

class Cabin(enum.Enum):
    economy = "economy"
    business = "business"

class Line(BaseModel):
    sku: Annotated[str, FromSource(together="line")]
    cents: Annotated[int, FromSource(together="line", amount={"scale": 2})]
    remark: str

class Order(BaseModel):
    total: Annotated[decimal.Decimal, FromSource(labels=("total",))]
    currency: Annotated[str, FromSource(as_="currency")] | None
    cabin: Annotated[Cabin, FromSource(aliases={"economy": ["coach"]})]
    other_cabin: Cabin
    lines: list[Line]
    due: Claim[datetime.date]
    fee: Annotated[Claim[int], FromSource(labels=["fee"])] | None
    urgent: Claim[bool]
"""


def test_a_models_claims_become_the_contracts_and_its_first_case_passes(fivegate, tmp_path):
    (tmp_path / "ordering.py").write_text(MODELS)
    made = fivegate("contract new order --from ordering.py:Order --locale en-GB")
    assert "Not checked against a source: other_cabin, lines[*].remark, urgent." in " ".join(made.out.split())
    assert "only by your model" not in made.out
    folder = tmp_path / "contracts/order/1.0.0"
    assert yaml.safe_load((folder / "contract.yaml").read_text())["claims"] == {
        "total": {"labels": ["total"]},
        "currency": {"as": "currency"},
        "cabin": {"aliases": {"economy": ["coach"]}},
        "lines[*].sku": {"together": "line"},
        "lines[*].cents": {"together": "line", "amount": {"scale": 2}},
        "due": {},
        "fee": {"labels": ["fee"], "optional": True},
        "urgent": {"value_in_source": False},
    }
    assert "fivegate" not in (folder / "schema.json").read_text()
    tested = fivegate("contract test")
    assert (tested.code, bool(re.search(r"ok +wrong values", tested.out))) == (0, True), tested.out


def test_a_mark_changes_neither_the_models_schema_nor_its_values():
    marked = TypeAdapter(Annotated[Decimal, FromSource(labels=["total"])] | None)
    assert marked.json_schema() == TypeAdapter(Decimal | None).json_schema()
    body = {"status": "supported", "value": 1.5, "evidence_refs": ["s1"], "quote": None}
    assert Claim[Decimal].model_validate(body).value == marked.validate_python(1.5) == Decimal("1.5")


def test_a_planted_value_that_passes_is_a_failure(fivegate, tmp_path):
    sent = submission({"total": 1250}, sources=[{"id": "s", "class": "note", "text": "Total 1250\nPaid 250"}])
    case = {
        "contracts/ticket/1.0.0/cases.jsonl": json.dumps(
            {"name": "a", "outcome": "accepted", "submission": sent}
        )
    }
    write_project(tmp_path, closed(total={"type": "integer"}), claims={"total": {}}, files=case)
    ran = fivegate("contract test")
    assert (ran.code, "cut at /total" in ran.out) == (1, True)
    write_project(tmp_path, closed(total={"type": "integer"}), claims={"total": {"labels": ["total"]}})
    assert fivegate("contract test").code == 0


def test_lint_finds_a_fact_that_reaches_the_command_as_a_judgement(fivegate, tmp_path):
    fields = {
        "order_id": STRING,
        "cost": {"type": "integer"},
        "due": STRING | {"format": "date"},
        "mood": STRING,
    }
    schema = closed(
        **fields, unused={"type": "integer"}, sure={"type": "integer"}, wrapped=claim_of({"type": "integer"})
    )
    claims = {name: {"value_in_source": False} for name in (*fields, "unused", "wrapped")} | {"sure": {}}
    command = {name: f"value.{name}" for name in (*fields, "sure")} | {"wrapped": "payload.wrapped.value"}
    write_project(tmp_path, schema, claims=claims, effect={"command": command})
    findings = map(json.loads, fivegate("contract lint --json").out.splitlines())
    found = {it["field"] for it in findings if it["code"] in ("unchecked", "unclaimed")}
    assert found == {"order_id", "cost", "due", "wrapped"}
