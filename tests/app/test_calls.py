import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fivegate import Project, each_call

from support.projects import codes


def response(*arguments, finish="tool_calls", **envelope):
    calls = [
        {"id": f"call_{n}", "type": "function", "function": {"name": "refund", "arguments": text}}
        for n, text in enumerate(arguments)
    ]
    choice = {"index": 0, "finish_reason": finish, "message": {"role": "assistant", "tool_calls": calls}}
    return {"id": "a", "intent": "t", "format": "openai-chat", "output": {"choices": [choice]}} | envelope


def intents(*arguments, **envelope):
    return [each["intent"] for each in each_call(response(*arguments, **envelope))]


def test_each_call_is_judged_on_its_own():
    project = Project.for_schema({"type": "object"})
    outcomes = [project.check(each) for each in each_call(response('{"n": 1}', '{"n"', '{"n": 3}'))]
    assert [(each.id, each.payload, codes(each)) for each in outcomes] == [
        ("a#0", {"n": 1}, []),
        ("a#1", None, ["invalid_json"]),
        ("a#2", {"n": 3}, []),
    ]


@given(st.lists(st.integers(0, 5), min_size=1), st.lists(st.integers(0, 5), min_size=1))
def test_an_intent_follows_the_arguments_alone(first, retry):
    before = intents(*(f'{{"n":{n},"x":"é"}}' for n in first))
    after = intents(*(f'{{ "x": "\\u00e9", "n": {n}.0 }}' for n in retry))
    for n, intent in zip(first, before, strict=True):
        assert [other == intent for other in after] == [m == n for m in retry]


def test_the_longest_intents_stay_legal_and_apart():
    [one], [other] = (intents("{}", intent="x" * 255 + last) for last in "ab")
    assert (len(one), one != other) == (256, True)


def test_text_keeps_every_digit_and_splits_as_a_mapping_does():
    use = '{"type": "tool_use", "id": "t", "name": "refund", "input": {"n": %s}}'
    uses = ", ".join(use % number for number in ("1", "2.00000000000000001"))
    output = f'{{"type": "message", "stop_reason": "tool_use", "content": [{uses}]}}'
    text = (
        f' {{ "\\u0069ntent" :\t"t" ,\r\n"output": {output}, "call": null, "format": "anthropic-messages" }} '
    )
    split = each_call(text)
    assert all(output.encode() in each for each in split)
    assert json.loads(split[0]) == each_call(json.loads(text))[0]
    project = Project.for_schema({"properties": {"n": {"type": "integer"}}})
    assert [project.check(each).outcome for each in split] == ["accepted", "rejected_structure"]


@pytest.mark.parametrize(
    "whole",
    [
        response(),
        response("{}", "{}", finish="length"),
        response("{}", "{}", call=1),
        response("{}", supersedes="t#1"),
        response("{}", tennant="north"),
        response(*["{}"] * 65),
        {"output": {"n": 1}},
    ],
)
def test_what_cannot_be_split_is_unchanged(whole):
    assert each_call(whole) == [whole]
    assert each_call(json.dumps(whole)) == [json.dumps(whole).encode()]


@given(
    st.binary() | st.just(json.dumps(response("{}")).replace('"id": "a"', '"id": "a", "id": "b"').encode())
)
def test_nothing_malformed_is_healed(data):
    assert each_call(data) == [data]
