"""Provider responses from public test recordings, which are kept outside the project."""

import json
from typing import NamedTuple

import pytest
from jsonschema import Draft202012Validator

from support import ROOT

_FILE = ROOT.parent / "shared/recorded/recorded.jsonl"

RECORDED: list[dict] = (
    [json.loads(line) for line in _FILE.read_bytes().splitlines()] if _FILE.exists() else []
)

needs_recorded = pytest.mark.skipif(not RECORDED, reason="the recorded responses are not present")

_UNFINISHED = {
    "truncated": ("rejected_structure", "truncated"),
    "provider_error": ("rejected_structure", "provider_error"),
    "unknown": ("rejected_structure", "unknown_state"),
    "refused": ("abstained", "refused"),
    "filtered": ("abstained", "filtered"),
}


class Expectation(NamedTuple):
    """A submission with no contract, and what the structure gate must make of it."""

    submission: dict
    outcome: str
    reason: str | None = None
    payload: object = None


def schema_of(recording):
    return True if recording["schema"] is None else recording["schema"]


def expectations(recording):
    """The whole response, and then each call by itself if it holds several, judged by `schema_of`."""
    whole = {"id": recording["id"], "format": recording["format"], "output": recording["body"]}
    if recording["state"] != "complete":
        return [Expectation(whole, *_UNFINISHED[recording["state"]])]
    calls = [call["arguments"] for call in recording["tool_calls"]]
    texts = [text for text in recording["texts"] if text.strip()]
    if len(calls or texts) != 1:
        checker = Draft202012Validator(schema_of(recording))
        each_call = [
            _judged({**whole, "id": f"{whole['id']}-{index}", "call": index}, call, checker.is_valid(call))
            for index, call in enumerate(calls)
        ]
        reason = "multiple_payloads" if calls or texts else "no_payload"
        return [Expectation(whole, "rejected_structure", reason), *each_call]
    try:
        payload = calls[0] if calls else json.loads(texts[0])
    except ValueError:
        return [Expectation(whole, "rejected_structure", "invalid_json")]
    return [_judged(whole, payload, recording["payload_valid"] is not False)]


def _judged(submission, payload, valid):
    if valid:
        return Expectation(submission, "accepted", None, payload)
    return Expectation(submission, "rejected_structure", "schema_violation")
