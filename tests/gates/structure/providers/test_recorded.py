import json
import re

import pytest

from fivegate.gates.structure import strict_json
from fivegate.gates.structure.providers import FORMATS, read_response
from fivegate.gates.structure.providers.response import Embedded

from support.recorded import RECORDED, needs_recorded

pytestmark = needs_recorded

BOUNDS = strict_json.Bounds(depth=64, string=1 << 20, array=1 << 20)


def each(records):
    return pytest.mark.parametrize("record", records, ids=[record["id"] for record in records])


def event_texts(record):
    return re.findall(r"^data: ?(\{.*?)\r?$", record["body"], re.MULTILINE)


def stored_forms(record):
    if not record["stream"]:
        return [record["body"], strict_json.read(record["body"]).value]
    texts = event_texts(record)
    array = f"[{','.join(texts)}]"
    return [record["body"], array, strict_json.read(array).value, "\n".join(texts)]


def plain(arguments):
    if isinstance(arguments, Embedded):
        return strict_json.checked(arguments.value, BOUNDS)
    try:
        return json.loads(arguments)
    except ValueError:
        return None


@each(RECORDED)
def test_a_recording_reads_as_labelled_however_it_is_stored(record):
    for output in stored_forms(record):
        response = read_response(record["format"], output)

        assert response.state == record["state"], response.signal
        assert list(response.texts) == record["texts"]
        calls = [{"name": call.name, "arguments": plain(call.arguments)} for call in response.calls]
        assert calls == record["tool_calls"]
        assert response.flaw is None
        assert bool(response.signal) == (response.state != "complete")


def test_no_recording_is_complete_in_another_format():
    passed = [
        (record["id"], format)
        for record in RECORDED
        for format in FORMATS
        if format not in ("text", record["format"])
        and read_response(format, record["body"]).state == "complete"
    ]
    assert passed == []


@each([r for r in RECORDED if r["stream"] and r["state"] == "complete"])
def test_a_cut_stream_is_complete_only_if_nothing_of_the_answer_is_lost(record):
    events = stored_forms(record)[2]
    whole = read_response(record["format"], events)
    for length in range(len(events)):
        response = read_response(record["format"], events[:length])
        assert response.state == "unknown" or response == whole
