"""Responses that call tools."""

import json

from fivegate import each_call

from support.projects import STRING, closed, submission

CARD = closed(card=STRING, note=STRING) | {"required": ["card"]}
TOOLS = {"tools": ["freeze", "close"]}


def response(*calls, **envelope):
    """Each call is a tool and its arguments."""
    made = [{"function": {"name": tool, "arguments": json.dumps(arguments)}} for tool, arguments in calls]
    output = {"choices": [{"finish_reason": "tool_calls", "message": {"tool_calls": made}}]}
    return submission(output, format="openai-chat", **envelope)


def split(*calls, **envelope):
    return each_call(response(*calls, **envelope))


A, B, C = (("freeze", {"card": card, "note": "lost"}) for card in "ABC")
REWORDED_A = "freeze", {"card": "A", "note": "was lost"}
BROKEN_B = "freeze", {"card": 2, "note": "lost"}
CLOSE_A, CLOSE_C = ("close", A[1]), ("close", C[1])

# Responses for one intent, in turn, and what each of their calls is told.
HISTORIES = {
    "another order": [([A, B], "done done"), ([B, A], "duplicate duplicate")],
    "twice in a response": [([A, A], "done duplicate")],
    "reworded": [([A], "done"), ([REWORDED_A], "key_conflict"), ([REWORDED_A], "key_conflict")],
    "reworded beside a repeat": [([A, B], "done done"), ([B, REWORDED_A], "duplicate key_conflict")],
    "added": [([A], "done"), ([B], "key_conflict"), ([B, A], "done duplicate")],
    "corrected": [([BROKEN_B], "schema_violation"), ([B], "done")],
    "corrected beside a repeat": [([A, BROKEN_B], "done schema_violation"), ([B, A], "done duplicate")],
    "reworded beside a correction": [
        ([A, BROKEN_B], "done schema_violation"),
        ([REWORDED_A, B], "key_conflict key_conflict"),
    ],
    "another tool": [([A], "done"), ([CLOSE_C], "done")],
    "another tool on the same key": [
        ([A], "done"),
        ([CLOSE_A], "key_conflict"),
        ([A, CLOSE_A], "duplicate done"),
    ],
    "two tools with the same arguments": [
        ([A, CLOSE_A], "done done"),
        ([CLOSE_A, A], "duplicate duplicate"),
        ([CLOSE_A], "duplicate"),
        ([A], "duplicate"),
    ],
}


def told(outcome, reasons):
    return {"accepted": "done", "duplicate": "duplicate"}.get(outcome) or reasons[0]
