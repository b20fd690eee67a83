"""What the recordings lack, in examples of our own, and what holds when those are damaged."""

import copy
import json
from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fivegate.gates.structure.providers import FORMATS, read_response, uses_media_type
from fivegate.gates.structure.providers.response import Embedded, Response, ToolCall
from fivegate.gates.structure.strict_json import Flaw

CHAT, RESPONSES, CLAUDE, GEMINI, BEDROCK = FORMATS[1:]
SECRET = "key sk-4f9a is wrong"


def sse(events, end="\n"):
    return "".join(f"data: {json.dumps(event, ensure_ascii=False)}{end}{end}" for event in events)


def json_lines(events):
    return "".join(json.dumps(event, ensure_ascii=False) + "\n" for event in events)


def chat(reason="stop", choice=(), **message):
    return {"choices": [{"finish_reason": reason, "message": {"content": "hi", **message}, **dict(choice)}]}


def chunk(reason=None, index=0, **delta):
    return {"choices": [{"index": index, "finish_reason": reason, "delta": delta}]}


def call_chunk(index, arguments, name=None, id=None):
    return chunk(tool_calls=[{"index": index, "id": id, "function": {"name": name, "arguments": arguments}}])


def answer(text="hi", **fields):
    return {"type": "message", "content": [{"type": "output_text", "text": text}], **fields}


def responses(status="completed", output=None, **fields):
    return {"object": "response", "status": status, "output": output or [answer()], **fields}


def incomplete(reason):
    return responses("incomplete", [answer(status="incomplete")], incomplete_details={"reason": reason})


def claude(reason="end_turn", *content):
    return {"type": "message", "stop_reason": reason, "content": [*content] or [CLAUDE_TEXT]}


def gemini(reason="STOP", *parts):
    return {"candidates": [{"finishReason": reason, "content": {"parts": [*parts] or [{"text": "hi"}]}}]}


def bedrock(reason="end_turn", *content):
    return {"stopReason": reason, "output": {"message": {"content": [*content] or [{"text": "hi"}]}}}


def openai_line(body, status=200):
    return {"custom_id": "a", "response": {"status_code": status, "body": body}, "error": None}


def failed_openai_line(code):
    return {"custom_id": "a", "response": None, "error": {"code": code, "message": SECRET}}


def claude_line(type, **fields):
    return {"custom_id": "a", "result": {"type": type, **fields}}


def claude_delta(index, type, **fields):
    return {"type": "content_block_delta", "index": index, "delta": {"type": type, **fields}}


def bedrock_delta(index, **delta):
    return {"contentBlockDelta": {"contentBlockIndex": index, "delta": delta}}


def partial_args(*arguments):
    return [
        gemini(None, {"functionCall": {"name": "f", "willContinue": True}}),
        *(gemini(None, {"functionCall": {"partialArgs": [a], "willContinue": True}}) for a in arguments),
        gemini("STOP", {"functionCall": {}}),
    ]


def at(path, **fields):
    return {"jsonPath": path, **fields}


def without(events, *positions):
    return [event for position, event in enumerate(events) if position not in positions]


CLAUDE_TEXT = {"type": "text", "text": "hi"}
CLAUDE_CALL = {"type": "tool_use", "name": "f", "input": {}}
CLAUDE_ERROR = {"type": "error", "error": {"type": "overloaded_error", "message": SECRET}}
RESPONSES_CALL = {"type": "function_call", "name": "f", "arguments": '{"a":1}'}
BODIES = {CHAT: chat(), RESPONSES: responses(), CLAUDE: claude(), GEMINI: gemini(), BEDROCK: bedrock()}

# Each says "h\u2028i", calls f with {"a":1}, and ends with its proof of the end.
STREAMS = {
    CHAT: [
        {"choices": []},
        chunk(content="h\u2028", reasoning="hm"),
        chunk(content="i"),
        call_chunk(0, '{"a"', "f", "call_a"),
        call_chunk(0, ":1}"),
        chunk("tool_calls"),
    ],
    RESPONSES: [
        {"type": "response.output_text.delta", "output_index": 0, "delta": "h\u2028"},
        {"type": "response.output_text.delta", "output_index": 0, "delta": "i"},
        {"type": "response.output_item.added", "output_index": 1, "item": {"name": "f"}},
        {"type": "response.function_call_arguments.delta", "output_index": 1, "delta": '{"a":1}'},
        {"type": "response.completed", "response": responses(output=[answer("h\u2028i"), RESPONSES_CALL])},
    ],
    CLAUDE: [
        {"type": "message_start", "message": {"content": []}},
        {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
        claude_delta(0, "text_delta", text="h\u2028i"),
        claude_delta(0, "citations_delta", citation={}),
        {"type": "content_block_stop", "index": 0},
        {"type": "content_block_start", "index": 1, "content_block": CLAUDE_CALL},
        claude_delta(1, "input_json_delta", partial_json='{"a"'),
        claude_delta(1, "input_json_delta", partial_json=":1}"),
        {"type": "content_block_stop", "index": 1},
        {"type": "message_delta", "delta": {"stop_reason": "tool_use"}},
        {"type": "message_stop"},
    ],
    GEMINI: [
        gemini(None, {"text": "hm", "thought": True}, {"text": "h\u2028"}),
        gemini(None, {"thoughtSignature": "x"}, {"text": "i"}),
        *partial_args(at("$.a", numberValue=1)),
    ],
    BEDROCK: [
        {"messageStart": {"role": "assistant"}},
        bedrock_delta(0, reasoningContent={"text": "hm"}),
        bedrock_delta(1, text="h\u2028"),
        bedrock_delta(1, citation={}),
        bedrock_delta(1, text="i"),
        {"contentBlockStop": {"contentBlockIndex": 1}},
        {"contentBlockStart": {"contentBlockIndex": 2, "start": {"toolUse": {"name": "f"}}}},
        bedrock_delta(2, toolUse={"input": '{"a"'}),
        bedrock_delta(2, toolUse={"input": ":1}"}),
        {"contentBlockStop": {"contentBlockIndex": 2}},
        {"messageStop": {"stopReason": "tool_use"}},
    ],
}

REASONS = [
    (CHAT, chat, "complete", "stop eos end_turn"),
    (CHAT, chat, "truncated", "length model_length repetition"),
    (CHAT, chat, "filtered", "content_filter"),
    (CHAT, chat, "provider_error", "abort error insufficient_system_resource"),
    (RESPONSES, responses, "provider_error", "failed cancelled"),
    (RESPONSES, responses, "unknown", "queued in_progress incomplete"),
    (
        RESPONSES,
        incomplete,
        "truncated",
        "max_output_tokens max_messages reasoning_deadline_exceeded steered",
    ),
    (RESPONSES, incomplete, "filtered", "content_filter"),
    (RESPONSES, incomplete, "unknown", "novel"),
    (CLAUDE, claude, "complete", "end_turn stop_sequence"),
    (CLAUDE, claude, "truncated", "max_tokens model_context_window_exceeded server_timeout"),
    (CLAUDE, claude, "refused", "refusal"),
    (CLAUDE, claude, "provider_error", "schema_enforcement_failed"),
    (CLAUDE, claude, "unknown", "pause_turn compaction"),
    (GEMINI, gemini, "truncated", "MAX_TOKENS CONTINUATION"),
    (GEMINI, gemini, "filtered", "SAFETY RECITATION BLOCKLIST PROHIBITED_CONTENT SPII MODEL_ARMOR LANGUAGE"),
    (GEMINI, gemini, "filtered", "IMAGE_SAFETY IMAGE_PROHIBITED_CONTENT IMAGE_RECITATION"),
    (GEMINI, gemini, "filtered", "ESCALATION PUP_LIMITED_DISABLED"),
    (GEMINI, gemini, "provider_error", "MALFORMED_FUNCTION_CALL MALFORMED_RESPONSE UNEXPECTED_TOOL_CALL"),
    (GEMINI, gemini, "provider_error", "TOO_MANY_TOOL_CALLS MISSING_THOUGHT_SIGNATURE NO_IMAGE"),
    (GEMINI, gemini, "unknown", "OTHER IMAGE_OTHER FINISH_REASON_UNSPECIFIED"),
    (BEDROCK, bedrock, "complete", "end_turn stop_sequence"),
    (BEDROCK, bedrock, "truncated", "max_tokens model_context_window_exceeded"),
    (BEDROCK, bedrock, "filtered", "guardrail_intervened content_filtered"),
    (BEDROCK, bedrock, "provider_error", "malformed_model_output malformed_tool_use"),
]

STATES = {
    "complete": {
        "late empty chunks": (CHAT, [*STREAMS[CHAT], chunk(), {"choices": [{"index": 0}]}, {"usage": {}}]),
        "moderation report": (CHAT, {**chat(), "moderation": {"error": {}}}),
        "vLLM stop string": (CHAT, chat(choice={"stop_reason": "length"})),
        "last event alone": (RESPONSES, STREAMS[RESPONSES][-1]),
        "server tool's error": (RESPONSES, responses(output=[{"type": "mcp_call", "error": "x"}, answer()])),
        "ping": (CLAUDE, [{"type": "ping"}, *STREAMS[CLAUDE]]),
        "fallback": (CLAUDE, claude("tool_use", {"type": "fallback"}, CLAUDE_CALL)),
        "usage after the end": (GEMINI, [gemini(), {"usageMetadata": {}}]),
        "metadata": (BEDROCK, [*STREAMS[BEDROCK], {"metadata": {"usage": {}}}]),
    },
    "truncated": {
        "one of two choices": (CHAT, {"choices": chat()["choices"] + chat("length")["choices"]}),
        "native reason": (CHAT, chat("tool_calls", {"native_finish_reason": "max_tokens"})),
        "over a wrong type": (CHAT, chat("length", content=7)),
        "batch line": (CHAT, openai_line(chat("length"))),
        "unfinished call": (RESPONSES, responses(output=[{**RESPONSES_CALL, "status": "incomplete"}])),
        "succeeded line": (CLAUDE, claude_line("succeeded", message=claude("max_tokens"))),
    },
    "refused": {
        "over length": (CHAT, chat("length", refusal=SECRET)),
        "in a cut stream": (RESPONSES, [{"type": "response.refusal.delta", "delta": SECRET}]),
    },
    "filtered": {
        "after stop": (CHAT, [*STREAMS[CHAT], {"choices": [{"finish_reason": "content_filter"}]}]),
        "error event": (CHAT, 'event: error\ndata: {"error": {"code": "content_filter"}}\n\n'),
        "batch line": (CHAT, openai_line({"error": {"code": "content_filter"}}, 400)),
        "policy": (RESPONSES, responses("failed", error={"code": "bio_policy", "message": SECRET})),
        "blocked prompt": (GEMINI, {"promptFeedback": {"blockReason": "OTHER"}}),
    },
    "expired": {
        "OpenAI": (CHAT, failed_openai_line("batch_expired")),
        "Anthropic": (CLAUDE, claude_line("expired")),
    },
    "provider_error": {
        "over a filter": (CHAT, {**chat("content_filter"), "error": SECRET}),
        "free text as a code": (CHAT, {"error": {"code": SECRET}}),
        "in a choice": (CHAT, chat(choice={"error": {"code": 502}})),
        "Groq early stop": (CHAT, [*STREAMS[CHAT], {"choices": [], "x_groq": {"error": SECRET}}]),
        "after a cut event": (CHAT, 'data: {"cho\n\n' + sse([{"error": {}}])),
        "after DONE": (CHAT, sse(STREAMS[CHAT]) + "data: [DONE]\n\n" + sse([{"error": {}}])),
        "event name alone": (CHAT, sse(STREAMS[CHAT]) + f"event: error\ndata: {SECRET}\n\n"),
        "cancelled line": (CHAT, failed_openai_line("batch_cancelled")),
        "line's status": (RESPONSES, openai_line(responses(), 500)),
        "flat event": (RESPONSES, [{"type": "error", "code": "server_error", "message": SECRET}]),
        "failed event": (RESPONSES, [{"type": "response.failed", "response": responses()}]),
        "mid-stream": (CLAUDE, [*STREAMS[CLAUDE][:3], CLAUDE_ERROR]),
        "errored line": (CLAUDE, claude_line("errored", error=CLAUDE_ERROR)),
        "canceled line": (CLAUDE, claude_line("canceled")),
        "Gemini line": (GEMINI, {"key": "a", "error": {"code": 3, "message": SECRET}}),
        "bare status": (GEMINI, {"code": 3, "message": SECRET}),
        "Vertex line": (GEMINI, {"status": SECRET, "request": {}, "response": {}}),
        "exception": (BEDROCK, [*STREAMS[BEDROCK], {"modelStreamErrorException": {"message": SECRET}}]),
        "exception alone": (BEDROCK, {"throttlingException": {"message": SECRET}}),
        "Bedrock line": (BEDROCK, {"recordId": "a", "error": {"errorCode": 400, "errorMessage": SECRET}}),
    },
    "unknown": {
        "null choices": (CHAT, {"choices": None}),
        "no choices": (CHAT, {"choices": []}),
        "free text as a reason": (CHAT, chat(SECRET)),
        "a chunk as a body": (CHAT, chunk("stop", content="}")),
        "a body as a chunk": (CHAT, [chat()]),
        "no arguments": (CHAT, chat(tool_calls=[{"function": {"name": "f"}}])),
        "no name": (CHAT, chat(tool_calls=[{"function": {"arguments": "{}"}}])),
        "DONE alone": (CHAT, sse(STREAMS[CHAT][:-1]) + "data: [DONE]\n\n"),
        "unfinished choice": (CHAT, [chunk(index=1, content="a"), *STREAMS[CHAT]]),
        "text after the reason": (CHAT, [*STREAMS[CHAT], chunk(content="more")]),
        "shared index": (CHAT, [call_chunk(0, "", "g", "call_a"), *STREAMS[CHAT]]),
        "object and string": (CHAT, [call_chunk(0, {"a": 2}), *STREAMS[CHAT]]),
        "stray line": (CHAT, sse(STREAMS[CHAT]) + "<html>"),
        "two batch lines": (CHAT, json_lines([openai_line(chat())] * 2)),
        "inner line of a cut body": (CHAT, '{"tools": [\n{"error": {}}\n'),
        "two ends": (RESPONSES, STREAMS[RESPONSES] * 2),
        "event against status": (RESPONSES, [{"type": "response.incomplete", "response": responses()}]),
        "two messages": (CLAUDE, STREAMS[CLAUDE] * 2),
        "lost start": (CLAUDE, STREAMS[CLAUDE][1:]),
        "lost block": (CLAUDE, without(STREAMS[CLAUDE], 1, 2, 3, 4)),
        "lost reason": (CLAUDE, without(STREAMS[CLAUDE], 9)),
        "declined call": (CLAUDE, claude("end_turn", CLAUDE_CALL, {"type": "fallback"}, CLAUDE_TEXT)),
        "true is not 1": (GEMINI, gemini(True)),
        "unconfirmed number": (GEMINI, gemini(3)),
        "text after STOP": (GEMINI, [gemini(), gemini(None)]),
        "code without its result": (GEMINI, [gemini("STOP", {"text": "{}"}, {"executableCode": {}})]),
        "candidates share an index": (GEMINI, {"candidates": gemini()["candidates"] * 2}),
        "open call": (GEMINI, [*partial_args()[:1], gemini()]),
        "lost head": (BEDROCK, STREAMS[BEDROCK][3:]),
        "lost call start": (BEDROCK, without(STREAMS[BEDROCK], 6)),
        "text after the stop": (BEDROCK, [*STREAMS[BEDROCK], bedrock_delta(3, text="more")]),
    },
}
CASES = [
    pytest.param(format, output, state, id=f"{state}: {name}")
    for state, cases in STATES.items()
    for name, (format, output) in cases.items()
]


@pytest.mark.parametrize(("format", "build", "state", "reasons"), REASONS)
def test_reasons_map_to_states(format, build, state, reasons):
    for reason in reasons.split():
        response = read_response(format, build(reason))
        assert (response.state, response.texts) == (state, ("hi",))
        assert state == "complete" or response.signal.endswith(f" is {reason}") or reason == "incomplete"


@pytest.mark.parametrize(("format", "output", "state"), CASES)
def test_the_gravest_signal_decides_and_holds_no_free_text(format, output, state):
    response = read_response(format, output)

    assert response.state == state, response.signal
    assert bool(response.signal) == (state != "complete")
    assert "sk-" not in response.signal
    if not isinstance(output, str):
        assert read_response(format, json.dumps(output, indent=1)) == response


@pytest.mark.parametrize(
    ("format", "line"),
    [
        (CHAT, openai_line(chat())),
        (RESPONSES, openai_line(responses())),
        (CLAUDE, claude_line("succeeded", message=claude())),
        (CLAUDE, {"recordId": "a", "modelInput": {}, "modelOutput": claude()}),
        (CLAUDE, {"custom_id": "a", "status": "", "processed_time": "", "response": claude()}),
        (GEMINI, {"key": "a", "response": gemini()}),
        (GEMINI, {"status": "", "processed_time": "", "request": {}, "response": gemini()}),
        (BEDROCK, {"recordId": "a", "modelInput": {}, "modelOutput": bedrock()}),
    ],
)
def test_a_batch_line_reads_as_its_body(format, line):
    assert read_response(format, json.dumps(line) + "\n") == Response("complete", texts=("hi",))


@pytest.mark.parametrize("format", STREAMS)
@pytest.mark.parametrize(
    "store",
    [
        list,
        json.dumps,
        json_lines,
        sse,
        lambda events: sse(events, "\r\n"),
        lambda events: sse(events, "\r"),
        lambda events: "\ufeff: hello\n\nid: 1\nevent: ping\n\n" + sse(events).rstrip(),
        lambda events: sse(events).replace("data: {", "data:{\ndata: ") + "data: [DONE]\n\n",
    ],
)
def test_a_stream_reads_alike_however_it_is_stored(format, store):
    call = ToolCall("f", Embedded({"a": 1}) if format == GEMINI else '{"a":1}')

    assert read_response(format, store(STREAMS[format])) == Response("complete", "", ("h\u2028i",), (call,))


@pytest.mark.parametrize("format", STREAMS)
@pytest.mark.parametrize("store", [json.dumps, json_lines, sse])
def test_no_prefix_of_a_stream_is_complete(format, store):
    text = store(STREAMS[format]).rstrip()

    assert {read_response(format, text[:length]).state for length in range(len(text))} == {"unknown"}


@pytest.mark.parametrize("format", STREAMS)
@pytest.mark.parametrize("tail", ["da", "data:", "data: [DO", 'data: {"usage', "event: err", "data: 7\n\n"])
def test_an_event_cut_after_the_end_could_have_been_an_error(format, tail):
    assert read_response(format, sse(STREAMS[format]) + tail).state == "unknown"


@pytest.mark.parametrize("format", BODIES)
def test_what_is_not_this_providers_response_is_unknown(format):
    others = [other for name in BODIES if name != format for other in (BODIES[name], STREAMS[name])]
    cut = json.dumps(BODIES[format])[:-1]
    for output in ["", " \n", "<html>502</html>", "null", "7", '"hi"', "\ud800", cut, {}, [], [7], *others]:
        response = read_response(format, output)
        assert response.state == "unknown", output
        assert response.signal


@pytest.mark.parametrize(
    ("format", "output", "texts", "calls"),
    [
        (CHAT, chat(tool_calls=[{"custom": {"name": "f", "input": "x"}}]), ["hi"], [ToolCall("f", "x")]),
        (CHAT, chat(function_call={"name": "f", "arguments": {}}), ["hi"], [ToolCall("f", Embedded({}))]),
        (
            CHAT,
            [call_chunk(1, "[", "g"), call_chunk(0, "{}", "f"), call_chunk(1, "]"), chunk("stop")],
            [],
            [ToolCall("f", "{}"), ToolCall("g", "[]")],
        ),
        (
            CHAT,
            [chunk(function_call={"name": "f"}), chunk("stop", function_call={"arguments": "{}"})],
            [],
            [ToolCall("f", "{}")],
        ),
        (CHAT, [chunk(content=[{"type": "thinking"}]), chunk("stop", content=[CLAUDE_TEXT])], ["hi"], []),
        (RESPONSES, responses(output=[answer("hm", phase="commentary"), answer()]), ["hi"], []),
        (
            RESPONSES,
            responses(output=[{"type": "custom_tool_call", "name": "f", "input": "x"}]),
            [],
            [ToolCall("f", "x")],
        ),
        (
            CLAUDE,
            claude("end_turn", CLAUDE_TEXT, CLAUDE_TEXT, {"type": "x"}, CLAUDE_TEXT),
            ["hihi", "hi"],
            [],
        ),
        (CLAUDE, without(STREAMS[CLAUDE], 6, 7), ["h\u2028i"], [ToolCall("f", Embedded({}))]),
        (CLAUDE, without(STREAMS[CLAUDE], 6, 7, 8), ["h\u2028i"], [ToolCall("f", None)]),
        (GEMINI, gemini("STOP", {"functionCall": {"name": "f"}}), [], [ToolCall("f", Embedded({}))]),
        (
            BEDROCK,
            bedrock("end_turn", {"text": "h"}, {"citationsContent": {"content": [{"text": "i"}]}}),
            ["hi"],
            [],
        ),
        (BEDROCK, without(STREAMS[BEDROCK], 7, 8), ["h\u2028i"], [ToolCall("f", Embedded({}))]),
    ],
)
def test_payloads_are_found(format, output, texts, calls):
    response = read_response(format, output)

    assert (list(response.texts), list(response.calls)) == (texts, calls)


def test_partial_arguments_build_one_object():
    stream = partial_args(
        at("$.lines[0].sku", stringValue="A", willContinue=True),
        at("$.lines[0]['sku']", stringValue="1"),
        at("$.lines[1].price", numberValue=0.1),
        at("$['a.b']", boolValue=False),
        at("$.none", nullValue="NULL_VALUE"),
    )
    arguments = {"lines": [{"sku": "A1"}, {"price": Decimal("0.1")}], "a.b": False, "none": None}

    assert read_response(GEMINI, sse(stream)) == Response(
        "complete", calls=(ToolCall("f", Embedded(arguments)),)
    )


@pytest.mark.parametrize(
    "arguments",
    [
        [at("$.a", stringValue="x"), at("$.a", stringValue="y")],
        [at("$.a", numberValue=1), at("$['a']", numberValue=1)],
        [at("$.a", nullValue=None), at("$.a.b", numberValue=1)],
        [at("$.a.b", numberValue=1), at("$.a", numberValue=1)],
        [at("$.a[0]", numberValue=1), at("$.a[0]", numberValue=2)],
        [at("$.a[0]", numberValue=1), at("$.a.b", numberValue=2)],
        [at("$.a", stringValue="x", willContinue=True)],
        [at("$.a", numberValue=1, willContinue=True)],
        [at("$.a", numberValue=1, boolValue=True)],
        [at("$.a", numberValue="1")],
        [at("$.a")],
        *(
            [at(path, numberValue=1)]
            for path in ["$.a[1]", "$.a[999999999]", f"$.a[{'9' * 5000}]", "$.a[-1]", "$[0]", "$.*", "$", "a"]
        ),
    ],
)
def test_partial_arguments_with_two_readings_or_a_gap_are_unknown(arguments):
    assert read_response(GEMINI, partial_args(*arguments)).state == "unknown"


def test_embedded_arguments_stay_exact_and_the_first_flaw_is_kept():
    events = [
        gemini(None, {"functionCall": {"name": "f", "args": "ARGS"}}),
        gemini("STOP", {"text": "\ud800"}),
    ]
    text = "\n".join(map(json.dumps, events)).replace('"ARGS"', '{"a": 1, "a": 0.10000000000000000001}')

    response = read_response(GEMINI, text)

    assert (response.state, response.flaw.code) == ("complete", "duplicate_key")
    assert response.calls[0].arguments.value == {"a": Decimal("0.10000000000000000001")}


@pytest.mark.parametrize("before", ["", "data: ", "{}\n"])
def test_nesting_too_deep_to_read_is_raised(before):
    with pytest.raises(Flaw, match="limit_exceeded"):
        read_response(CHAT, before + "[" * 100_000)


@pytest.mark.parametrize(("output", "texts"), [(" {} ", (" {} ",)), ("", ()), (" \n", ())])
def test_text_is_its_own_payload(output, texts):
    assert read_response("text", output) == Response("complete", texts=texts)


@pytest.mark.parametrize(
    ("format", "media_type", "used"),
    [
        ("text", "Text/Plain; charset=utf-8", True),
        ("text", "application/json", True),
        ("text", "text/event-stream", False),
        (CHAT, " text/event-stream ;charset=utf-8", True),
        (CHAT, "text/plain", False),
        (CLAUDE, "application/x-jsonl", True),
        (GEMINI, "text/html", False),
        (BEDROCK, "application/vnd.amazon.eventstream", True),
        (BEDROCK, "text/event-stream", False),
    ],
)
def test_media_types(format, media_type, used):
    assert uses_media_type(format, media_type) is used


def places(value):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from places(value[key])


def replaced(output, position, value):
    output = copy.deepcopy(output)
    parent, key = list(places(output))[position]
    parent[key] = value
    return output


PARSED = [
    *BODIES.items(),
    *STREAMS.items(),
    *(case.values[:2] for case in CASES if not isinstance(case.values[1], str)),
]
ODD_VALUES = [None, True, -1, 10**30, Decimal("1.0"), "", "x y", [], [[]], [{}], {}, {"type": []}]


@pytest.mark.parametrize(("format", "output"), BODIES.items())
def test_a_wrong_type_anywhere_in_a_body_is_unknown(format, output):
    count = len(list(places(output)))

    assert {read_response(format, replaced(output, at, 7)).state for at in range(count)} == {"unknown"}


@settings(max_examples=600)
@given(st.sampled_from(PARSED), st.data())
def test_damaged_values_never_raise(example, data):
    format, output = example
    for _ in range(data.draw(st.integers(1, 3))):
        values = [parent[key] for parent, key in places(output)]
        position = data.draw(st.integers(0, len(values) - 1))
        output = replaced(output, position, copy.deepcopy(data.draw(st.sampled_from(ODD_VALUES + values))))
    before = copy.deepcopy(output)

    response = read_response(format, output)

    assert bool(response.signal) == (response.state != "complete")
    assert output == before


@settings(max_examples=300)
@given(st.sampled_from(list(STREAMS)), st.sampled_from([json.dumps, json_lines, sse]), st.data())
def test_damaged_text_never_raises(format, store, data):
    text = store(STREAMS[format])
    start = data.draw(st.integers(0, len(text)))
    insert = data.draw(st.text('{}[]":,\\\r\n\0\ud800 e1', max_size=4))

    response = read_response(format, text[:start] + insert + text[start + data.draw(st.integers(0, 20)) :])

    assert bool(response.signal) == (response.state != "complete")
