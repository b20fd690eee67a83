import pytest

from support.projects import closed, codes, judge, load_project


def message(*blocks, stop="end_turn"):
    return {"type": "message", "stop_reason": stop, "content": list(blocks)}


def call(title, name="file"):
    return {"type": "tool_use", "name": name, "input": {"title": title}}


def text(words):
    return {"type": "text", "text": words}


THOUGHT = {"type": "thinking", "thinking": "{}"}


@pytest.mark.parametrize(
    ("output", "envelope", "outcome", "code"),
    [
        (message(text("{}"), stop="max_tokens"), {}, "rejected_structure", "truncated"),
        ({"type": "error", "error": {"type": "api_error"}}, {}, "rejected_structure", "provider_error"),
        (message(text("{}"), stop=None), {}, "rejected_structure", "unknown_state"),
        (message(stop="refusal"), {}, "abstained", "refused"),
        ({"promptFeedback": {"blockReason": "SAFETY"}}, {"format": "gemini"}, "abstained", "filtered"),
        ({"custom_id": "a", "result": {"type": "expired"}}, {}, "expired", "provider_expired"),
        (message(THOUGHT), {}, "rejected_structure", "no_payload"),
        (message(call("a")), {"call": 1}, "rejected_structure", "no_payload"),
        (" \n", {"format": "text"}, "rejected_structure", "no_payload"),
        ({}, {"format": "text", "call": 0}, "rejected_structure", "no_payload"),
        (message(call("a"), call("b")), {}, "rejected_structure", "multiple_payloads"),
        (message(call("a", "delete")), {}, "rejected_structure", "unexpected_tool"),
        (message(text("{}")), {"media_type": "text/html"}, "rejected_structure", "wrong_media_type"),
    ],
)
def test_a_response_without_one_finished_payload_stops(tmp_path, output, envelope, outcome, code):
    project = load_project(tmp_path, structure={"tools": ["file"]})
    found = judge(project, output, **{"format": "anthropic-messages", **envelope})
    assert (found.outcome, codes(found), found.payload) == (outcome, [code], None)


def test_the_chosen_call_is_the_payload_and_not_the_text(tmp_path):
    project = load_project(tmp_path, structure={"tools": ["file"]})
    output = message(text("{}"), call("a"), call("b"))
    assert judge(project, output, format="anthropic-messages", call=1).payload == {"title": "b"}


@pytest.mark.parametrize(
    ("output", "repairs"),
    [
        ('{"title": "```"}', []),
        ('```json\n{"title": "```"}\n```', ["fence"]),
        (' ```\r\n{"title": "```"}\r\n```\r\n', ["fence"]),
        ('<think>{"title": "no"}</think>{"title": "```"}', ["reasoning"]),
        ('<think>hm</think>\n```JSON\n{"title": "```"}\n```', ["reasoning", "fence"]),
    ],
)
def test_a_named_repair_is_made_and_recorded(tmp_path, output, repairs):
    outcome = judge(load_project(tmp_path, structure={"repairs": ["fence", "reasoning"]}), output)
    assert outcome.payload == {"title": "```"}
    assert [repair["repair"] for repair in outcome.repairs] == repairs
    for repair in outcome.repairs:
        assert '{"title": "```"}' in output[slice(*repair["kept"])]
        assert "not valid JSON" in repair["error"]


@pytest.mark.parametrize(
    "output",
    [
        "```json\n{}",
        "Here:\n```json\n{}\n```",
        "```json\n{}\n```\nDone.",
        "```json\n{}\n```\n```json\n{}\n```",
        "```\n```json\n{}\n```\n```",
        "<think>{}",
        "<think>a</think><think>b</think>{}",
    ],
)
def test_nothing_else_is_repaired(tmp_path, output):
    project = load_project(tmp_path, structure={"repairs": ["fence", "reasoning"]})
    assert codes(judge(project, output)) == ["invalid_json"]


def test_a_repair_must_be_named(tmp_path):
    assert codes(judge(load_project(tmp_path), "```json\n{}\n```")) == ["invalid_json"]


def test_a_retired_value_is_mapped_and_recorded_once_however_often_it_occurs(tmp_path):
    table = {"field": "levels[*]", "version": 3, "map": {"urgent": "high"}}
    schema = closed(levels={"type": "array", "items": {"enum": ["low", "high"]}})
    project = load_project(tmp_path, schema, structure={"retired_values": [table]})

    outcome = judge(project, {"levels": ["urgent", "low", "urgent"]})

    assert outcome.payload == {"levels": ["high", "low", "high"]}
    (repair,) = outcome.repairs
    assert (
        repair.items()
        >= {"field": "levels[*]", "from": "urgent", "to": "high", "count": 2, "version": 3}.items()
    )
    assert codes(judge(project, {"levels": ["urgent", "other"]})) == ["schema_violation"]
