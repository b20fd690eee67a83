import json

import pytest

from fivegate import Project
from fivegate.gates.structure import strict_json

from support.projects import STRING, closed, codes, judge, load_project, places

ANY = Project.for_schema(True)


def in_text(payload):
    return json.dumps({"output": payload})


def in_call_string(payload):
    message = {"tool_calls": [{"type": "function", "function": {"name": "t", "arguments": payload}}]}
    body = {"choices": [{"index": 0, "finish_reason": "tool_calls", "message": message}]}
    return json.dumps({"format": "openai-chat", "output": body})


def anthropic_body(payload, stop="tool_use"):
    block = f'{{"type": "tool_use", "name": "t", "input": {payload}}}'
    return f'{{"type": "message", "stop_reason": "{stop}", "content": [{block}]}}'


def in_body_text(payload):
    return json.dumps({"format": "anthropic-messages", "output": anthropic_body(payload)})


def in_body_object(payload):
    return f'{{"format": "anthropic-messages", "output": {anthropic_body(payload)}}}'


def as_object(payload):
    return f'{{"output": {payload}}}'


every_carrier = pytest.mark.parametrize(
    "carry", [in_text, in_call_string, in_body_text, in_body_object, as_object]
)


@every_carrier
@pytest.mark.parametrize(
    ("value", "code"),
    [
        ('{"k": 1, "k": 1}', "duplicate_key"),
        (r'{"k": 1, "\u006b": 2}', "duplicate_key"),
        (r'"\u0000"', "invalid_unicode"),
        (r'{"\u0000": 1}', "invalid_unicode"),
        (r'"\ud800"', "invalid_unicode"),
        (r'"\udc00x"', "invalid_unicode"),
        ("NaN", "invalid_json"),
        ("[0.5, NaN]", "invalid_json"),
        ("[0.5, -Infinity]", "invalid_json"),
        ("1e999", "number_out_of_range"),
        ("1e-999", "number_out_of_range"),
        ("1e99999999999999999999", "number_out_of_range"),
        ("9007199254740992", "number_out_of_range"),
        ("-9007199254740992", "number_out_of_range"),
        ("1.00000000000000000001", "number_out_of_range"),
        pytest.param("9" * 5000, "number_out_of_range", id="long integer"),
        pytest.param("[" * 64 + "]" * 64, "limit_exceeded", id="65 levels"),
        pytest.param("[" * 5000 + "]" * 5000, "limit_exceeded", id="5001 levels"),
    ],
)
def test_a_flaw_has_the_same_reason_wherever_the_payload_sits(carry, value, code):
    assert codes(ANY.check(carry(f'{{"a": {value}}}'))) == [code]


@every_carrier
@pytest.mark.parametrize(
    "value",
    [
        "9007199254740991",
        "-9007199254740991",
        "0.1",
        "1.0",
        "6.02e23",
        r'"\\u0000"',
        r'"\ud83d\ude00"',
        pytest.param("[" * 63 + "]" * 63, id="64 levels"),
    ],
)
def test_what_is_just_within_bounds_passes_unchanged(carry, value):
    assert ANY.check(carry(f'{{"a": {value}}}')).payload == {"a": json.loads(value)}


@pytest.mark.parametrize(
    "text", ["{'a': 1}", '{"a": 1,}', "{} {}", "{} // x", "01", '"a\nb"', "\ufeff{}", '{"a": ']
)
def test_near_json_is_not_healed(text):
    assert codes(ANY.check({"output": text})) == ["invalid_json"]


def test_the_terminal_state_comes_before_a_flaw_in_the_payload():
    body = anthropic_body('{"k": 1, "k": NaN}', stop="max_tokens")
    assert codes(ANY.check(f'{{"format": "anthropic-messages", "output": {body}}}')) == ["truncated"]


def test_a_huge_float_is_a_number_but_no_integer():
    project = Project.for_schema(closed(count={"type": "integer"}, mass={"type": "number"}))
    assert project.check({"output": '{"count": 2.0, "mass": 1e20}'}).outcome == "accepted"
    assert places(project.check({"output": '{"count": 1e20}'})) == [("number_out_of_range", "/count")]


@pytest.mark.parametrize(
    ("limits", "path"),
    [({"string": 2}, "/a/0"), ({"array": 1}, "/a"), ({"depth": 1}, "/a"), ({"bytes": 20}, "")],
)
def test_a_contract_sets_its_own_limits(tmp_path, limits, path):
    project = load_project(
        tmp_path, closed(a={"type": "array", "items": STRING}), structure={"limits": limits}
    )
    assert places(judge(project, {"a": ["abc", "d"]})) == [("limit_exceeded", path)]


@pytest.mark.parametrize("depth", range(1, 6))
def test_many_containers_side_by_side_are_no_deeper_than_one(depth):
    value = [{"a": "[{", "b": []}] * 50 + [{"c": [[1]]}]
    if depth >= 4:
        assert strict_json.checked(value, strict_json.Bounds(depth)) is value
    else:
        with pytest.raises(strict_json.Flaw, match="limit_exceeded"):
            strict_json.checked(value, strict_json.Bounds(depth))
