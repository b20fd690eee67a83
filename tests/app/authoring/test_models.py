"""A contract that starts from a Pydantic model takes nothing that the model refuses, or says so."""

import json
import sys

import pytest

from fivegate import Project

from support.projects import judge

HEAD = """
import dataclasses, enum, re
from collections.abc import Sequence
from datetime import date, datetime
from annotated_types import Predicate
from typing_extensions import TypedDict
from decimal import Decimal
from typing import Annotated, Literal
from pydantic import *
class Claim(BaseModel):
    status: Literal["supported", "absent"]
    value: str | None
    evidence_refs: list[str]
class Card(BaseModel):
    kind: Literal["card"]
    digits: int
class Bank(BaseModel):
    kind: Literal["bank"]
    iban: str
class Holder(BaseModel):
    name: Claim
class Cash(BaseModel):
    kind: Literal["cash"] = "cash"
class Colour(enum.Enum):
    red = "red"
class Point(TypedDict):
    x: int
@dataclasses.dataclass
class Span:
    start: int
    def __post_init__(self): assert self.start
"""


@pytest.fixture
def start(fivegate, tmp_path):
    def run(body):
        (tmp_path / "models.py").write_text(f"{HEAD}class Ticket(BaseModel):\n    {body}")
        ran = fivegate("contract new ticket --from models.py:Ticket")
        assert ran.code == 0, ran.err
        return ran.out

    return run


@pytest.mark.parametrize(
    ("field", "good", "bad"),
    [
        ("Decimal", [12.5, -3], ["abc", "12.50"]),
        ("Decimal | None = Field(gt=0, le=500)", [None, 0.01, 500], ["-5", "9999", 0, 500.01]),
        (
            "Decimal = Field(max_digits=6, decimal_places=2)",
            [cents / 100 for cents in range(-999_999, 1_000_000, 7919)],
            [1.234, 10_000, -10_000],
        ),
        ("Decimal = Field(max_digits=3, decimal_places=1, ge=0, le=1000)", [0, 99.9], [-1, 100]),
        ("Decimal = Field(multiple_of=Decimal('0.25'), decimal_places=1)", [0.5], [0.25, 0.1]),
        ("Decimal = Field(decimal_places=2)", [9_999_999_999_999.99, 1_234_567_890.07, 0.29], [1e-7]),
        ("UUID4", ["00000000-0000-4000-8000-000000000000"], ["x", "00000000-0000-1000-8000-000000000000"]),
        ("dict[Annotated[str, Field(pattern='^a')], int]", [{"ab": 1}], [{"b": 1}, {"a": "x"}]),
        ("Card | Cash = Field(discriminator='kind')", [{"kind": "cash"}], [{}]),
        ("HttpUrl", ["https://example.com/a"], ["javascript:alert(1)", "file:///notes", "httpx://a"]),
    ],
)
def test_a_types_limits_hold_at_the_gate(start, tmp_path, field, good, bad):
    assert "only by your model" not in start(f"a: {field}")
    project = Project.load(tmp_path)
    assert [each for each in good + bad if judge(project, {"a": each}).outcome == "accepted"] == good
    for each in good:
        sys.modules["models"].Ticket.model_validate_json(json.dumps({"a": each}))


@pytest.mark.parametrize(
    ("body", "place"),
    [
        ("a: PastDate", "Ticket.a"),
        ("a: list[NaiveDatetime]", "Ticket.a"),
        ("type: date | None = Field(gt=date(2020, 1, 1))", "Ticket.type"),
        ("a: Annotated[int, AfterValidator(lambda a: a)]", "Ticket.a"),
        ("a: Annotated[Card, AfterValidator(lambda a: a)]", "Ticket.a"),
        ("a: int\n    @model_validator(mode='after')\n    def check(self): return self", "Ticket"),
        ("a: Annotated[str, StringConstraints(strip_whitespace=True)]", "Ticket.a"),
        ("a: list[Annotated[str, StringConstraints(to_upper=True)]]", "Ticket.a"),
        ("a: Annotated[str, Predicate(str.islower)]", "Ticket.a"),
        ("a: str = Field(pattern=re.compile('^a$', re.IGNORECASE))", "Ticket.a"),
        ("a: str = Field(pattern=r'^\\D+$')", "Ticket.a"),
        ("a: bytes = Field(max_length=3)", "Ticket.a"),
        ("a: Json[list[int]]", "Ticket.a"),
        ("a: PaymentCardNumber", "Ticket.a"),
        ("a: dict[int, str]", "Ticket.a"),
        ("a: int = Field(validation_alias=AliasPath('b', 0))", "Ticket.a"),
        ("a: Annotated[PositiveInt, WithJsonSchema({'type': 'integer'})]", "Ticket.a"),
        ("a: int = Field(ge=3, json_schema_extra={'minimum': 0})", "Ticket.a"),
        ("a: Span", "Span"),
        ("a: str\n    model_config = ConfigDict(str_strip_whitespace=True)", "Ticket"),
        ("a: str\n    model_config = ConfigDict(str_max_length=3)", "Ticket"),
        ("a: int\n    def model_post_init(self, _): assert self.a", "Ticket"),
        ("a: int\n    _b: int = 0\n    def model_post_init(self, _): assert self.a", "Ticket"),
        ("a: int\n    def __init__(self, **given): super().__init__(**given)", "Ticket"),
    ],
)
def test_names_the_checks_that_the_schema_lacks(start, body, place):
    assert f"Checked only by your model: {place}. " in start(body)


def test_a_model_that_its_schema_states_in_full_gets_no_warning(start):
    lines = [
        "model_config = ConfigDict(use_enum_values=True, frozen=True, strict=True, extra='forbid')",
        "a: Colour = Field(alias='A', description='x', examples=['red'], deprecated=True)",
        "b: Sequence[Point] = Field(default_factory=list, json_schema_extra={'x-unit': 'kg'})",
        "c: tuple[int, AwareDatetime] | set[UUID4] | None = None",
        r"d: str = Field('1', pattern=r'^\d+$', max_length=9, exclude=True)",
        "e: RootModel[list[PositiveFloat]] | list['Ticket']",
        "f: int = Field(validation_alias=AliasChoices('f', 'g'))",
        "_cache: int = 0",
        "@computed_field\n    @property\n    def total(self) -> int: return 1",
        "@field_serializer('f')\n    def spelt(self, f): return str(f)",
    ]
    said = start("\n    ".join(lines))
    assert ("only by your model" in said, "as notes" in said) == (False, False)


def test_a_bound_under_pydantics_own_name_holds_and_a_strange_key_becomes_a_note(start, tmp_path):
    assert "x-unit on a" in start("a: int | float = Field(ge=1, json_schema_extra={'unit': 'kg'})")
    project = Project.load(tmp_path)
    assert [judge(project, {"a": a}).outcome for a in (1, 0.5)] == ["accepted", "rejected_structure"]


def test_a_schemas_file_with_a_misspelt_keyword_starts_no_contract(fivegate, tmp_path):
    (tmp_path / "a.json").write_text('{"type": "integer",\n"maximun": 5}')
    code, _, err = fivegate("contract new ticket --from a.json")
    assert (code, "a.json:2" in err, "'maximum'" in err) == (2, True, True)


@pytest.mark.parametrize(
    ("field", "payload", "outcome"),
    [
        ("Claim | None = None", {}, "accepted"),
        ("Claim | None", {"a": None}, "accepted"),
        ("Holder | None", {"a": None}, "accepted"),
        ("Holder | Card", {"a": {"kind": "card", "digits": 1}}, "accepted"),
        ("list[Claim | None]", {"a": [None]}, "accepted"),
        ("Claim", {"a": {"status": "absent", "value": None, "evidence_refs": []}}, "abstained"),
        (
            "list[Holder] | None = None",
            {"a": [{"name": {"status": "absent", "value": None, "evidence_refs": []}}]},
            "abstained",
        ),
    ],
)
def test_a_claim_is_optional_where_the_model_can_do_without_it(
    start, fivegate, tmp_path, field, payload, outcome
):
    start(f"a: {field}")
    assert judge(Project.load(tmp_path), payload).outcome == outcome
    assert fivegate("contract test").code == 0


@pytest.mark.parametrize(
    "union", ["Card | Bank | None", "Annotated[Card | Bank, Field(discriminator='kind')]"]
)
def test_a_fault_in_a_tagged_union_names_its_field(start, tmp_path, union):
    start(f"a: {union}")
    outcome = judge(Project.load(tmp_path), {"a": {"kind": "bank", "iban": 5}})
    assert [reason.path for reason in outcome.reasons] == ["/a/iban"]


def test_a_file_may_have_the_name_of_another_module(fivegate, tmp_path):
    (tmp_path / "types.py").write_text(HEAD)
    assert fivegate("contract new ticket --from types.py:Holder").code == 0


def test_a_file_that_exits_is_no_success(fivegate, tmp_path):
    (tmp_path / "models.py").write_text("raise SystemExit(0)")
    code, _, err = fivegate("contract new ticket --from models.py:Ticket")
    assert (code, "does not import" in err) == (2, True)


def test_hostile_cases_reach_optional_fields(start, fivegate):
    start("a: int\n    due: datetime | None = None\n    more: list['Ticket'] = []")
    ran = fivegate("contract test")
    assert (ran.code, "zones" in ran.out) == (0, True)
