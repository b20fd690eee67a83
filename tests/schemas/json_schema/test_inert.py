import pytest

from fivegate import Project, SetupError
from fivegate.schemas.json_schema.inert import inert_keywords
from fivegate.schemas.json_schema.reader import SchemaReader
from fivegate.schemas.mistakes import tolerating

from support.projects import STRING, closed, codes, judge, load_project

INTEGER = {"type": "integer"}
WHOLE = {"$ref": "#/definitions/whole"}
DRAFTS = {
    4: "http://json-schema.org/draft-04/schema#",
    7: "http://json-schema.org/draft-07/schema#",
    2019: "https://json-schema.org/draft/2019-09/schema",
    2020: "https://json-schema.org/draft/2020-12/schema",
}


def complaints(field, draft=2020):
    schema = {"$schema": DRAFTS[draft], "definitions": {"whole": INTEGER}, **closed(a=field)}
    return [(place[-1], complaint) for place, complaint in inert_keywords(SchemaReader(schema))]


@pytest.mark.parametrize(
    ("draft", "field", "keyword", "remedy"),
    [
        (2020, INTEGER | {"maximun": 5}, "maximun", "'maximum'"),
        (2020, STRING | {"max_length": 5}, "max_length", "'maxLength'"),
        (2020, INTEGER | {"le": 5}, "le", "'maximum'"),
        (2020, {"items": {"anyOf": [{"Pattern": "a"}]}}, "Pattern", "'pattern'"),
        (2020, {"dependencies": {"a": {"not": {"requierd": []}}}}, "requierd", "'required'"),
        (7, {"dependencies": {"b": ["a"], "a": {"requierd": []}}}, "requierd", "'required'"),
        (2020, INTEGER | {"unit": "kg"}, "unit", "x-unit"),
        (2020, {"allOf": [WHOLE], "nullable": True}, "nullable", "anyOf"),
        (2020, {"type": ["integer", "null"], "nullable": False}, "nullable", "without null"),
        (4, {"const": 1}, "const", "'enum'"),
        (7, {"prefixItems": [INTEGER]}, "prefixItems", "$schema"),
        (7, {"dependentRequired": {"a": ["b"]}}, "dependentRequired", "$schema"),
        (2019, {"$dynamicRef": "#"}, "$dynamicRef", "$recursiveRef"),
        (2020, {"$recursiveRef": "#"}, "$recursiveRef", "$dynamicRef"),
        (
            2020,
            {"$id": "urn:a", "$schema": DRAFTS[7], "unevaluatedItems": False},
            "unevaluatedItems",
            "draft-07",
        ),
        (7, WHOLE | {"maximum": 5}, "maximum", "allOf"),
        (2020, {"prefixItems": [INTEGER], "additionalItems": False}, "additionalItems", "'items'"),
        (2020, {"then": INTEGER}, "then", "'if'"),
        (2020, {"if": INTEGER}, "if", "'then'"),
        (2020, {"maxContains": 1}, "maxContains", "'contains'"),
        (2020, {"type": "array", "maxLength": 3}, "maxLength", "'maxItems'"),
        (2020, STRING | {"minimum": 3}, "minimum", "'minLength'"),
        (2020, {"anyOf": [WHOLE, {"type": "null"}], "pattern": "a"}, "pattern", "integer or null"),
        (2020, INTEGER | {"format": "date"}, "format", "integer"),
    ],
)
def test_a_keyword_that_checks_nothing_is_named_with_its_remedy(draft, field, keyword, remedy):
    ((found, complaint),) = complaints(field, draft)
    assert (found, remedy in complaint) == (keyword, True), complaint


@pytest.mark.parametrize(
    ("draft", "field"),
    [
        (2020, INTEGER | {"x-unit": {"maximun": 1}, "example": 1, "default": {"maximun": 1}}),
        (2020, closed(nullable=STRING, maximun=STRING) | {"propertyOrdering": ["nullable"]}),
        (2020, {"type": ["string", "null"], "nullable": True, "maxLength": 3}),
        (2020, STRING | {"nullable": False, "additionalProperties": False, "required": []}),
        (2020, WHOLE | {"maximum": 5}),
        (2020, {"$ref": "#/properties/a/parts/b", "parts": {"b": STRING}}),
        (2020, {"dependencies": {"a": ["b"]}}),
        (7, WHOLE | {"description": "x", "type": "integer", "deprecated": True}),
        (7, {"items": [INTEGER], "additionalItems": False, "$defs": {}}),
        (4, {"type": "number", "maximum": 5, "exclusiveMaximum": True, "id": "a"}),
    ],
)
def test_what_means_what_it_says_is_legal(draft, field):
    assert complaints(field, draft) == []


@pytest.mark.parametrize("field", [STRING, STRING | {"enum": ["x"]}, {"enum": ["x"]}])
def test_nullable_lets_null_through_a_contract_but_not_a_schema_as_written(tmp_path, field):
    schema = closed(a=field | {"nullable": True})
    contract = load_project(tmp_path, schema, rules={"empty": {"require": "payload.a in ['x', null]"}})
    assert [codes(judge(contract, {"a": a})) for a in ("x", None)] == [[], []]
    assert "schema_violation" in codes(judge(contract, {"a": 1}))
    assert "schema_violation" in codes(judge(Project.for_schema(schema), {"a": None}))


def test_only_a_contract_that_is_not_yet_published_is_refused(tmp_path):
    schema = closed(a=INTEGER | {"maximun": 5})
    with pytest.raises(SetupError, match=r"schema\.json:7: .*maximun.*'maximum'"):
        load_project(tmp_path, schema)
    with tolerating():
        published = Project.load(tmp_path)
    assert [judge(each, {"a": 9}).outcome for each in (published, Project.for_schema(schema))] == [
        "accepted"
    ] * 2
