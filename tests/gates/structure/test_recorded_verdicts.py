import json

import pytest

from fivegate import Project

from support.projects import codes
from support.recorded import RECORDED, expectations, needs_recorded, schema_of


@needs_recorded
@pytest.mark.parametrize("recording", RECORDED, ids=[recording["id"] for recording in RECORDED])
def test_a_recording_gets_its_state_payload_and_schema_verdict(recording):
    project = Project.for_schema(schema_of(recording))
    for submission, name, reason, payload in expectations(recording):
        outputs = [submission["output"], *([] if recording["stream"] else [json.loads(submission["output"])])]
        for output in outputs:
            outcome = project.check({**submission, "output": output})
            assert (outcome.outcome, set(codes(outcome))) == (name, {reason} - {None})
            assert outcome.payload == payload
