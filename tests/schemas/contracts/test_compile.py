import json
import random

import pytest

from fivegate.schemas.contracts.compile import PROFILES, compile_schema
from fivegate.schemas.json_schema.reader import SchemaReader
from fivegate.schemas.mistakes import Mistake

from support.projects import STRING, closed
from support.recorded import RECORDED, needs_recorded
from support.schemas import random_schema, validator, written_for

COMMON = {"type", "properties", "required", "additionalProperties", "items", "enum", "anyOf", "$ref", "$defs"}
BOUNDS = {"minimum", "maximum", "minItems", "maxItems"}
# Written out apart from the profiles, so that a slip in either shows.
TAKEN = {
    "openai": BOUNDS | {"exclusiveMinimum", "exclusiveMaximum", "multipleOf", "pattern", "format"},
    "anthropic": {"pattern", "format", "minItems"},
    "gemini": BOUNDS | {"format", "prefixItems"},
    "bedrock": {"format", "minItems"},
}
TREE = closed(children={"type": "array", "items": {"$ref": "#"}}) | {"required": ["children"]}

each_provider = pytest.mark.parametrize("provider", PROFILES)


def compiled(schema, provider):
    return compile_schema(schema, PROFILES[provider])


def check_promise(schema, provider, rng):
    """Returns whether it found a value that fits both schemas."""
    result = compiled(schema, provider)
    for node in SchemaReader(result.schema).subschemas():
        assert node.keys() <= COMMON | TAKEN[provider] | {"title", "description"}
        assert "$ref" not in node or len(node) == 1
        if node.get("type") == "object" and provider != "gemini":
            assert node["additionalProperties"] is False
            assert provider != "openai" or set(node["required"]) == set(node["properties"])
    # With the listed constraints struck out, the contract's schema must take all that the model can write.
    rest = json.loads(json.dumps(schema))
    for left in sorted(result.enforced_by_gate, key=lambda left: -len(left.path)):
        node = rest
        for step in left.path.split("/")[1:]:
            node = node[int(step) if isinstance(node, list) else step]
        del node[left.keyword]
    values = [written_for(rng, result.schema, result.schema) for _ in range(30)]
    values = list(filter(validator(result.schema).is_valid, values))
    fits_rest = validator(rest).is_valid
    assert [value for value in values if not fits_rest(value)] == [], (schema, result)
    return any(map(validator(schema).is_valid, values))


@each_provider
def test_nothing_is_weakened_in_silence(provider):
    rng, count, passable = random.Random(1), 400, 0
    for _ in range(count):
        schema = random_schema(rng)
        try:
            passable += check_promise(schema, provider, rng)
        except Mistake:
            continue
    assert passable > count / 25


@needs_recorded
@each_provider
def test_every_recorded_schema_compiles_or_names_the_cause(provider):
    rng, causes = random.Random(1), []
    schemas = {json.dumps(each["schema"]): each["schema"] for each in RECORDED if each["schema"] is not None}
    for schema in schemas.values():
        try:
            assert check_promise(schema, provider, rng), schema
        except Mistake as mistake:
            causes.append(str(mistake))
    assert len(causes) < len(schemas) / 10
    known = ("keys of any name", "needs an object", "is recursive", "needs its type")
    assert [cause for cause in causes if not any(words in cause for words in known)] == []


def test_an_optional_field_becomes_required_and_not_nullable():
    result = compiled(closed(note=STRING), "openai")
    assert result.schema == closed(note=STRING) | {"required": ["note"]}
    assert [each.path for each in result.narrowed] == ["/properties/note"]


def test_lists_what_is_left_to_the_gate_and_tells_the_model():
    schema = closed(n={"type": "integer", "minimum": 1, "description": "How many."})
    result = compiled(schema, "anthropic")
    assert [(each.path, each.keyword) for each in result.enforced_by_gate] == [("/properties/n", "minimum")]
    assert result.schema["properties"]["n"] == {"type": "integer", "description": "How many. (minimum: 1)"}
    assert compiled(schema, "openai").enforced_by_gate == []


def test_a_tagged_union_keeps_its_branches():
    cat, dog = (closed(kind={"const": kind}) | {"required": ["kind"]} for kind in ("cat", "dog"))
    result = compiled(closed(pet={"oneOf": [cat, dog]}), "anthropic")
    fits = validator(result.schema).is_valid
    assert [fits({"pet": {"kind": kind}}) for kind in ("cat", "dog", "fox")] == [True, True, False]
    assert [each.keyword for each in result.enforced_by_gate] == ["oneOf"]


def test_a_field_may_have_the_name_of_a_keyword():
    schema = closed(minimum=STRING, properties=STRING, **{"$ref": STRING})
    assert compiled(schema, "anthropic").schema["properties"] == schema["properties"]


def test_reads_the_bounds_of_draft_4():
    number = {"type": "number", "minimum": 0, "exclusiveMinimum": True}
    schema = closed(n=number) | {"$schema": "http://json-schema.org/draft-04/schema#"}
    assert compiled(schema, "openai").schema["properties"]["n"] == {"type": "number", "exclusiveMinimum": 0}


def test_keeps_recursion_where_it_is_taken():
    assert validator(compiled(TREE, "openai").schema).is_valid({"children": [{"children": []}]})
    assert validator(compiled(TREE | {"required": []}, "gemini").schema).is_valid({"children": [{}]})


@pytest.mark.parametrize(
    ("provider", "schema", "cause"),
    [
        ("anthropic", TREE, "is recursive"),
        ("gemini", TREE, "only in a field that is optional"),
        ("openai", closed(next={"$ref": "#"}), "would never end"),
        ("openai", {"type": "array", "items": STRING}, "needs an object"),
        (
            "openai",
            closed(tags={"type": "object", "additionalProperties": STRING}),
            "tags is an object with keys",
        ),
        ("bedrock", closed(extra={}), "extra may be any value"),
        ("openai", closed(a=STRING, b=STRING) | {"maxProperties": 1}, "maxProperties"),
        (
            "openai",
            closed(a=STRING, b=STRING) | {"oneOf": [{"required": ["a"]}, {"required": ["b"]}]},
            "absent",
        ),
        ("openai", closed(a=STRING, b=STRING) | {"not": {"required": ["a", "b"]}}, "absent"),
        ("anthropic", {"type": "object", "properties": {"a": STRING}, "required": ["b"]}, "needs 'b'"),
        ("anthropic", closed(**{f"f{n}": STRING for n in range(25)}), "25 optional properties"),
        ("openai", closed(a={"enum": list(range(1001))}), "1001 enum values"),
        ("gemini", closed(a={"$ref": "https://json-schema.org/draft/2020-12/schema"}), "outside"),
        ("openai", closed(a=STRING) | {"dependentRequired": {"a": ["b"]}}, "absent"),
        ("gemini", False, "no value at all"),
    ],
)
def test_names_what_cannot_be_expressed(provider, schema, cause):
    with pytest.raises(Mistake, match=cause):
        compiled(schema, provider)


def test_refuses_unions_that_multiply_without_end():
    pairs = [{"anyOf": [{"minLength": n}, {"maxLength": n}]} for n in range(30)]
    with pytest.raises(Mistake, match="too large"):
        compiled(STRING | {"allOf": pairs}, "gemini")


@pytest.mark.parametrize("root", [{"type": "string"}, {"anyOf": [{"type": "string"}, {"type": "integer"}]}])
def test_anthropic_takes_any_root_for_an_answer_but_only_an_object_for_a_tool(root):
    profile = PROFILES["anthropic"]
    assert "tool" not in profile.places_for(compile_schema(root, profile).schema)
    assert "tool" in profile.places_for({"type": "object"})
    with pytest.raises(Mistake, match="needs an object"):
        compile_schema(root, profile, for_tool=True)


@pytest.mark.parametrize("listed", [{"enum": ["a", "b\nc"]}, {"const": "b\nc"}])
def test_a_list_with_a_newline_is_left_to_the_gate_for_openai(listed):
    compiled = compile_schema({"type": "object", "properties": {"a": listed}}, PROFILES["openai"])
    assert compiled.schema["properties"]["a"] == {"type": "string"}
    assert [each.keyword for each in compiled.enforced_by_gate] == [*listed]
