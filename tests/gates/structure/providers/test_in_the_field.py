"""What real servers and gateways send, where it differs from the formats that they imitate."""

import json

import pytest

from fivegate import Project, each_call
from fivegate.clients import submission as encoded
from fivegate.schemas.records.record import Arrival, Origin

from support.projects import NOW, STRING, closed, codes, load_project, submission

CHAT, RESPONSES, CLAUDE = "openai-chat", "openai-responses", "anthropic-messages"
GUARDRAIL = "amazon-bedrock-guardrailAction"
ONE, TWO = '{"a": "1"}', '{"a": "2"}'
TEXT = {"type": "text", "text": ONE}


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    """The payload of each call, or else why it was stopped."""
    terms = {"tools": ["f", "bank.g"], "repairs": ["reasoning", "fence"]}
    project = load_project(tmp_path_factory.mktemp("project"), closed(a=STRING), structure=terms)

    def judge(format, output, project=project):
        outcomes = map(project.check, each_call(submission(output, format=format)))
        return [
            codes(each)[0] if each.reasons else json.dumps(each.payload, ensure_ascii=False)
            for each in outcomes
        ]

    return judge


def chat(reason="stop", **choice):
    return {"choices": [{"finish_reason": reason, "message": {"content": ONE}, **choice}]}


def chunk(reason=None, choice=(), **delta):
    return {"choices": [{"finish_reason": reason, "delta": delta, **dict(choice)}]}


def part(arguments, name=None, **place):
    return {"function": {"name": name, "arguments": arguments}, **place}


def stream(*parts):
    return [*(chunk(tool_calls=[each]) for each in parts), chunk("tool_calls")]


def item(arguments=ONE, name="f", **more):
    return {"type": "function_call", "name": name, "arguments": arguments, **more}


def response(*output, **more):
    return {"object": "response", "status": "completed", "output": [*output], **more}


def events(final, *steps):
    made = [{"type": f"response.output_item.{step}", "output_index": n, "item": it} for step, n, it in steps]
    return [*made, {"type": "response.completed", "response": response(*final)}]


def claude(*content, reason="end_turn"):
    return {"type": "message", "stop_reason": reason, "content": [*content]}


def claude_stream(*fragments, **last):
    deltas = [{"type": "input_json_delta", "partial_json": each} for each in fragments]
    return [
        {"type": "message_start", "message": {"content": []}},
        {"type": "content_block_start", "content_block": {"type": "tool_use", "name": "f", "input": {}}},
        *({"type": "content_block_delta", "delta": delta} for delta in deltas),
        {"type": "content_block_stop"},
        {"type": "message_delta", "delta": {"stop_reason": "tool_use"}},
        {"type": "message_stop", **last},
    ]


@pytest.mark.parametrize(
    ("natives", "result"),
    [
        ("MAX_TOKENS length max_output_tokens model_context_window_exceeded incomplete", "truncated"),
        ("SAFETY RECITATION guardrail_intervened content_filtered", "filtered"),
        ("refusal", "refused"),
        ("MALFORMED_FUNCTION_CALL malformed_tool_use network_error error failed", "provider_error"),
        ("OTHER pause_turn", "unknown_state"),
        ("STOP end_turn tool_use completed novel", ONE),
    ],
)
def test_a_gateways_native_reason_outranks_its_own(results, natives, result):
    for native in natives.split():
        for place in (
            {"native_finish_reason": native},
            {"provider_specific_fields": {"native_finish_reason": native}},
        ):
            assert results(CHAT, chat(**place)) == [result]
            assert results(CHAT, [chunk(content=ONE), chunk("stop", place)]) == [result]


@pytest.mark.parametrize(
    ("action", "result"), [("INTERVENED", "filtered"), ("NONE", ONE), ("NEW", "unknown_state")]
)
def test_a_guardrail_counts_on_any_body_or_event(results, action, result):
    mark = {GUARDRAIL: action}
    for format, output in [
        (CHAT, chat() | mark),
        (CHAT, [chunk(content=ONE) | mark, chunk("stop") | {GUARDRAIL: "NONE"}]),
        (CLAUDE, claude(TEXT) | mark),
        (CLAUDE, claude_stream(ONE, **mark)),
        (CLAUDE, {"recordId": "1", "modelOutput": claude(TEXT) | mark}),
    ]:
        assert results(format, output) == [result]


HIGH, LOW, GIFT = '{"a": "\ud83c', '\udf81"}', '{"a": "🎁"}'
FALLBACK = {"type": "fallback"}
USE = {"type": "tool_use", "name": "f", "input": {}}
CASES = {
    "at the token limit": (
        RESPONSES,
        response(item(), max_output_tokens=9, usage={"output_tokens": 9}),
        "truncated",
    ),
    "below it": (RESPONSES, response(item(), max_output_tokens=9, usage={"output_tokens": 8}), ONE),
    "no limit": (RESPONSES, response(item(), max_output_tokens=None, usage={}), ONE),
    "namespaces": (
        RESPONSES,
        response(item(namespace="f"), item(TWO, "g", namespace="bank"), item("{}", namespace="test")),
        *(ONE, TWO, "unexpected_tool"),
    ),
    "items not repeated": (RESPONSES, events([], ("added", 0, item("")), ("done", 0, item())), ONE),
    "an item never done": (
        RESPONSES,
        events([], ("done", 0, item()), ("added", 1, item(""))),
        "unknown_state",
    ),
    "an item skipped": (RESPONSES, events([], ("done", 1, item())), "unknown_state"),
    "a call dropped": (
        RESPONSES,
        events([item()], ("done", 0, item()), ("done", 1, item(TWO))),
        "unknown_state",
    ),
    "end_turn in a body": (CHAT, chat("end_turn"), ONE),
    "end_turn, then stop": (CHAT, [chunk("end_turn", content=ONE), chunk("stop")], ONE),
    "end_turn alone": (CHAT, [chunk("end_turn", content=ONE)], "unknown_state"),
    "no index": (CHAT, stream(part(ONE[:4], "f", id="x"), part(ONE[4:]), part(TWO, "f", id="y")), ONE, TWO),
    "one index": (
        CHAT,
        stream(
            part(ONE[:4], "f", id="x", index=0),
            part(TWO, "f", id="y", index=0),
            part(ONE[4:], id="x", index=0),
        ),
        *(ONE, TWO),
    ),
    "an id for each fragment": (
        CHAT,
        stream(part("", "f", id="x", index=0), part(ONE, id="y", index=0)),
        ONE,
    ),
    "a late id": (CHAT, stream(part(ONE[:4], "f", index=0), part(ONE[4:], "f", id="x", index=0)), ONE),
    "abandoned": (CHAT, stream(part("", "f", id="x"), part(ONE, "f", id="y")), "invalid_json", ONE),
    "empty, where arguments are possible": (CHAT, stream(part("", "f", id="x")), "invalid_json"),
    "a lost call": (CHAT, chat("tool_calls"), "unknown_state"),
    "a lost streamed call": (CHAT, [chunk(content=ONE), chunk("function_call")], "unknown_state"),
    "a lost tool_use": (CLAUDE, claude(TEXT, reason="tool_use"), "unknown_state"),
    "a lost toolUse": (
        "bedrock-converse",
        {"stopReason": "tool_use", "output": {"message": {"content": [{"text": ONE}]}}},
        "unknown_state",
    ),
    "text across a fallback": (
        CLAUDE,
        claude(TEXT | {"text": ONE[:4]}, FALLBACK, TEXT | {"text": ONE[4:]}),
        ONE,
    ),
    "a call before a fallback": (CLAUDE, claude(USE, FALLBACK, TEXT), "unknown_state"),
    "halves in calls": (
        CHAT,
        stream(part(HIGH, "f", index=0), part(LOW), part(ONE, "f", index=1)),
        GIFT,
        ONE,
    ),
    "halves in text": (CHAT, [chunk(content=HIGH), chunk("stop", content=LOW)], GIFT),
    "halves in blocks": (CLAUDE, claude_stream(HIGH, LOW), GIFT),
    "a half that stays": (CHAT, stream(part(HIGH, "f"), part('"}')), "invalid_unicode"),
    "a half in a body": (CHAT, chat() | {"id": "\ud83c"}, "invalid_unicode"),
}


@pytest.mark.parametrize("name", CASES)
def test_a_response_is_read_with_no_guess(results, name):
    format, output, *expected = CASES[name]
    assert results(format, output) == expected
    if isinstance(output, list):
        assert results(format, "".join(f"data: {json.dumps(each)}\n\n" for each in output)) == expected


def test_a_split_character_hides_no_other_flaw_and_its_record_can_be_reviewed():
    project = Project.for_schema(True)
    text = encoded([chunk(content=HIGH), chunk("stop", content=LOW)], contract="a@1.0.0", format=CHAT)
    assert project.check(text).outcome == "accepted"
    assert Arrival(Origin("raw", 0, 0), NOW, text).read_envelope().format == CHAT
    for flawed in (
        text.replace(b'"finish_reason":"stop"', b'"finish_reason":"length","finish_reason":"stop"'),
        text.replace(b"a@1.0.0", rb"\ud83c"),
        text.replace(rb"\ud83c", "\ud83c".encode(errors="surrogatepass")),
    ):
        assert project.check(flawed).outcome == "rejected_structure"


def test_empty_arguments_pass_only_if_the_call_ended_and_takes_none(results, tmp_path):
    bare = load_project(tmp_path, closed(), structure={"tools": ["f"]})
    assert results(CHAT, stream(part("", "f", id="x")), bare) == ["{}"]
    assert results(RESPONSES, response(item("")), bare) == ["{}"]
    assert results(CHAT, stream(part("", "f", id="x"), part("{}", "f", id="y")), bare) == [
        "invalid_json",
        "{}",
    ]
    unstopped = [each for each in claude_stream() if each["type"] != "content_block_stop"]
    assert results(CLAUDE, unstopped, bare) == ["invalid_json"]


@pytest.mark.parametrize(
    ("text", "result"),
    [
        (f"It is not {TWO}.\n</think>\n{ONE}", ONE),
        (f"Hm.</thinking>```json {ONE} ```", ONE),
        (f"<reasoning>Hm.</reasoning>~~~\n{ONE}\n~~~", ONE),
        (f"```{ONE}```", ONE),
        ('```json{"a": "</think>"}```', '{"a": "</think>"}'),
        (f"{TWO}</think>{ONE}", "invalid_json"),
        (f'{{"a": "</think>{ONE}', "invalid_json"),
        (f"Hm.</think>{TWO}</think>{ONE}", "invalid_json"),
        (f"Well. <think>Hm.</think>{ONE}", "invalid_json"),
        (f"```python{ONE}```", "invalid_json"),
        (f"```json{ONE}``` ```json{TWO}```", "invalid_json"),
    ],
)
def test_a_repair_finds_the_answer_only_where_there_is_one(results, text, result):
    assert results("text", text) == [result]
