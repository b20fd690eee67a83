"""What is fuzzed, for the seeded tests and for the coverage-guided run. Each target takes any bytes."""

import json
from datetime import UTC, date, datetime
from functools import cache
from pathlib import Path
from shutil import copytree
from tempfile import TemporaryDirectory
from typing import get_args

import orjson

from fivegate import Project
from fivegate.schemas.contracts.contract import NumberFormat
from fivegate.schemas.records.outcome import OUTCOMES
from fivegate.schemas.values import digest

from support.maintenance import EXAMPLE, cases, drafted
from support.reading import check_of, read

NOW = datetime.now(UTC)
RIGHT = drafted("fuzzed", lambda draft: draft.envelope.update(format="text"))
PAYLOAD = RIGHT["output"]


@cache
def _project():
    folder = TemporaryDirectory()
    root = copytree(EXAMPLE, Path(folder.name) / "project", ignore=lambda *_: [".fivegate"])
    contract = root / "contracts/maintenance-triage/1.0.0/contract.yaml"
    contract.write_text(contract.read_text().replace("repairs: [fence]", "repairs: [reasoning, fence]"))
    return Project.load(root), folder


def envelope(data):
    outcome = _project()[0].check(data, now=NOW)
    published = orjson.loads(outcome.to_json())
    assert published["outcome"] in OUTCOMES
    assert "internal_error" not in [reason["code"] for reason in published["reasons"]], published["reasons"]
    assert published["submission"]["digest"] == digest(data)
    assert outcome.outcome == "accepted" or outcome.submission.to_bytes() == data
    return outcome


def output(format, data):
    """As a string, which may be a body, a stream or text to repair; and as it is, if it may be an object."""
    rest = json.dumps({name: value for name, value in RIGHT.items() if name != "output"} | {"format": format})
    spellings = [json.dumps(data.decode(errors="surrogateescape")).encode()]
    spellings += [data] if data.startswith((b"{", b"[")) else []
    return [envelope(b'{"output": ' + spelling + b", " + rest[1:].encode()) for spelling in spellings]


def values(data):
    """Any text can be read for any kind of value, and a value in figures needs a digit."""
    text = data.decode(errors="replace")
    for kind in ("number", "percent", "date", "time", "currency"):
        read(check_of({"type": "string"}, "en-US fa-IR", **{"as": kind}), "1", text, date(2027, 3, 1))
    for formats in ([*get_args(NumberFormat)], ["1,250.00"]):
        found = read(check_of({"type": "integer"}, amount={"formats": formats, "scale": 2}), 0, text)
        assert not found or any(map(str.isdigit, text))


def samples(format):
    """Complete responses that hold the right payload, in each framing that the format has."""
    if format == "text":
        return [PAYLOAD, f"```json\n{PAYLOAD}\n```", f"<think>so</think>\n```\n{PAYLOAD}\n```"]
    body = json.loads(cases.wrap(format, PAYLOAD))
    head, tail = PAYLOAD[:50], PAYLOAD[50:]
    found = [json.dumps(body), json.dumps(_BATCH_LINES[format](body))]
    for events in _STREAMS[format](head, tail, body):
        lines = [json.dumps(event) for event in events]
        found += ["".join(f"data: {line}\n\n" for line in lines), "\n".join(lines), json.dumps(events)]
    return found


def _chat(head, tail, _):
    def stream(first, second, finish):
        deltas = [({"role": "assistant"} | first, None), (second, None), ({}, finish)]
        choices = ([{"index": 0, "delta": delta, "finish_reason": end}] for delta, end in deltas)
        return [{"object": "chat.completion.chunk", "choices": each} for each in choices]

    call = {"index": 0, "id": "c", "type": "function", "function": {"name": "triage", "arguments": head}}
    more = {"index": 0, "function": {"arguments": tail}}
    yield stream({"content": head}, {"content": tail}, "stop")
    yield stream({"tool_calls": [call]}, {"tool_calls": [more]}, "tool_calls")


def _responses(head, tail, body):
    call = {"type": "function_call", "name": "triage", "arguments": head + tail, "status": "completed"}
    for response in (body, body | {"output": [call]}):
        yield [
            {"type": "response.created", "response": response | {"status": "in_progress", "output": []}},
            {"type": "response.output_item.done", "output_index": 0, "item": response["output"][0]},
            {"type": "response.completed", "response": response},
        ]


def _anthropic(head, tail, body):
    for block, kind, field, stop in [
        ({"type": "text", "text": ""}, "text_delta", "text", "end_turn"),
        (
            {"type": "tool_use", "id": "c", "name": "triage", "input": {}},
            "input_json_delta",
            "partial_json",
            "tool_use",
        ),
    ]:
        yield [
            {"type": "message_start", "message": body | {"content": [], "stop_reason": None}},
            {"type": "content_block_start", "index": 0, "content_block": block},
            *(
                {"type": "content_block_delta", "index": 0, "delta": {"type": kind, field: part}}
                for part in (head, tail)
            ),
            {"type": "content_block_stop", "index": 0},
            {"type": "message_delta", "delta": {"stop_reason": stop}},
            {"type": "message_stop"},
        ]


def _gemini(head, tail, _):
    def chunk(part, **more):
        return {"candidates": [{"content": {"role": "model", "parts": [part]}, **more}]}

    pieces = [{"jsonPath": "$.a[0].b", "stringValue": "x"}, {"jsonPath": "$['c']", "numberValue": 1}]
    yield [chunk({"text": head}), chunk({"text": tail}, finishReason="STOP")]
    yield [chunk({"functionCall": {"name": "triage", "args": json.loads(head + tail)}}, finishReason="STOP")]
    yield [
        chunk({"functionCall": {"name": "triage", "willContinue": True}}),
        chunk({"functionCall": {"partialArgs": pieces, "willContinue": True}}),
        chunk({"functionCall": {}}, finishReason="STOP"),
    ]


def _bedrock(head, tail, _):
    start = {
        "contentBlockStart": {
            "contentBlockIndex": 0,
            "start": {"toolUse": {"toolUseId": "c", "name": "triage"}},
        }
    }
    for opening, deltas, stop in [
        ([], [{"text": head}, {"text": tail}], "end_turn"),
        ([start], [{"toolUse": {"input": head}}, {"toolUse": {"input": tail}}], "tool_use"),
    ]:
        yield [
            {"messageStart": {"role": "assistant"}},
            *opening,
            *({"contentBlockDelta": {"contentBlockIndex": 0, "delta": delta}} for delta in deltas),
            {"contentBlockStop": {"contentBlockIndex": 0}},
            {"messageStop": {"stopReason": stop}},
        ]


def _openai_line(body):
    return {"custom_id": "1", "response": {"status_code": 200, "body": body}, "error": None}


_STREAMS = {
    "openai-chat": _chat,
    "openai-responses": _responses,
    "anthropic-messages": _anthropic,
    "gemini": _gemini,
    "bedrock-converse": _bedrock,
}
_BATCH_LINES = {
    "openai-chat": _openai_line,
    "openai-responses": _openai_line,
    "anthropic-messages": lambda body: {"custom_id": "1", "result": {"type": "succeeded", "message": body}},
    "gemini": lambda body: {"key": "1", "response": body},
    "bedrock-converse": lambda body: {"recordId": "1", "modelOutput": body},
}
