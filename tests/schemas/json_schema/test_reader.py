import re

import pytest

from fivegate import SetupError
from fivegate.schemas.mistakes import tolerating

from support.projects import STRING, closed, codes, judge, load_project

OPEN = {"type": "object"}
DRAFT_7 = {"$schema": "http://json-schema.org/draft-07/schema#"}


@pytest.mark.parametrize(
    ("schema", "place"),
    [
        (OPEN, "#"),
        (closed(a={}), "#/properties/a"),
        (closed(a=True), "#/properties/a"),
        (closed(a={"anyOf": [closed(), OPEN]}), "#/properties/a"),
        (closed(a={"type": "object", "additionalProperties": STRING}), "#/properties/a"),
        (closed(a={"type": "array"}), "#/properties/a"),
        (closed(a={"type": "array", "prefixItems": [STRING]}), "#/properties/a"),
        (closed(a={"type": "array", "items": OPEN}), "#/properties/a/items"),
        ({**DRAFT_7, **OPEN, "unevaluatedProperties": False}, "#"),
        (
            {**DRAFT_7, **closed(a={"$ref": "#/definitions/a", **closed()}), "definitions": {"a": OPEN}},
            "#/properties/a",
        ),
        (closed(a={"type": "string", "format": "datetime"}), "#/properties/a"),
        (
            {**closed(a={"$ref": "#/parts/a"}), "parts": {"a": {"type": "string", "format": "phone"}}},
            "#/parts/a",
        ),
    ],
)
def test_a_loose_place_loads_only_if_it_is_intended(tmp_path, schema, place):
    with pytest.raises(SetupError, match=re.escape(f'list "{place}" under structure.intended')):
        load_project(tmp_path, schema)
    # In draft 7, two of these also have a keyword that checks nothing.
    with tolerating():
        assert codes(judge(load_project(tmp_path, schema, structure={"intended": [place]}), {})) == []


@pytest.mark.parametrize(
    "schema",
    [
        closed(format=STRING, pattern={"const": {"format": "x"}}),
        closed(child={"$ref": "#"}),
        closed(pair={"type": "array", "prefixItems": [STRING], "maxItems": 1}),
        {**DRAFT_7, **closed(pair={"type": "array", "items": [STRING], "additionalItems": False})},
        {"allOf": [{"properties": {"a": STRING}}], **OPEN, "unevaluatedProperties": False},
        {**closed(a=closed(b=STRING)), "if": {}, "then": {"properties": {"a": {"required": ["b"]}}}},
        {**DRAFT_7, **closed(a=STRING), "dependencies": {"a": ["a"]}},
    ],
)
def test_a_closed_schema_loads(tmp_path, schema):
    assert codes(judge(load_project(tmp_path, schema), {})) == []
