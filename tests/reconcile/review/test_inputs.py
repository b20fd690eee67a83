"""Forms that are built from a schema."""

from datetime import date
from typing import Literal

import pytest
from pydantic import BaseModel

from fivegate.reconcile.review.inputs import Input
from fivegate.reconcile.review.reviews import NotAllowed
from fivegate.schemas.json_schema.reader import SchemaReader

from support.maintenance import cases, drafted


class Line(BaseModel):
    sku: str
    quantity: int


class Order(BaseModel):
    due: date
    weight: float
    urgent: bool
    size: Literal[1, 2]
    note: str | None
    code: str = ""
    lines: list[Line]
    extras: dict[str, int] = {}


class Tree(BaseModel):
    name: str
    next: "Tree | None" = None


class OrderClaim(BaseModel):
    value: Order | None


class TreeClaim(BaseModel):
    value: Tree | None


class Payload(BaseModel):
    order: OrderClaim
    tree: TreeClaim


def input_of(name):
    return Input(SchemaReader(Payload.model_json_schema()), (name,))


def test_each_member_has_a_box_of_its_kind_and_a_list_grows():
    boxes = {box["name"].removeprefix("order."): box for box in input_of("order").boxes({})}
    assert {name: box["choices"] or box["hint"] for name, box in boxes.items()} == {
        "due": "such as 2026-01-31",
        "weight": "a number",
        "urgent": ["true", "false"],
        "size": ["1", "2"],
        "note": None,
        "code": None,
        **{
            f"lines.{n}.{name}": hint
            for n in (0, 1)
            for name, hint in (("sku", None), ("quantity", "a whole number"))
        },
        "extras": "as JSON",
    }
    optional = [name for name, box in boxes.items() if box["optional"]]
    assert optional == ["note", "code", "lines.1.sku", "lines.1.quantity", "extras"]
    assert "order.lines.2.sku" in [
        box["name"] for box in input_of("order").boxes({"/order/lines/1/sku": "B"})
    ]


def test_what_is_typed_becomes_a_value_of_the_schemas_types():
    typed = {"due": "2027-01-02", "weight": "۱٫۵", "urgent": "false", "size": "2", "code": "", "note": ""}
    typed |= {"lines/0/sku": "", "lines/1/sku": "007", "lines/1/quantity": "۱۲"}
    assert input_of("order").value({f"/order/{path}": text for path, text in typed.items()}) == {
        "due": "2027-01-02",
        "weight": 1.5,
        "urgent": False,
        "size": 2,
        "note": None,
        "lines": [{"sku": "007", "quantity": 12}],
    }


def test_a_cyclic_schema_ends_in_json():
    assert [box["hint"] for box in input_of("tree").boxes({})] == [None, None, None, "as JSON"]


def test_an_object_is_supplied_by_its_members_or_whole(desk):
    def unsure(draft):
        draft.output["estimated_cost"] = cases.unsupported("ambiguous", "unreadable")

    desk.ask(drafted("a", unsure))
    members = {"/estimated_cost/amount_minor": "۱۲۰۰", "/estimated_cost/currency": "IRR"}
    whole = {"/estimated_cost": '{"amount_minor": 1200, "currency": "IRR"}'}
    for texts in (members, whole):
        assert desk.try_values(texts).command["cost"] == {"amount_minor": 1200, "currency": "IRR"}
    for texts, refusal in [
        (members | {"/estimated_cost/amount_minor": "1,200"}, "schema_violation at /estimated_cost"),
        (members | {"/estimated_cost/currency": ""}, "schema_violation"),
        (members | {"/estimated_cost/vat": "1"}, "/estimated_cost/vat is not asked for"),
        (members | whole, "/estimated_cost/amount_minor is not asked for"),
        ({"/estimated_cost/currency": ""}, "give a value"),
    ]:
        with pytest.raises(NotAllowed, match=refusal):
            desk.try_values(texts)
