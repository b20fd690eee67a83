"""Real providers' responses, through five running gates. The gates' own tests judge every one."""

from collections import Counter
from contextlib import closing

from fivegate.gates.structure.validator import STANDARD_FORMATS
from fivegate.schemas.json_schema.reader import SchemaReader
from fivegate.schemas.values import digest_json, pointer

from support.deployment import Deployment
from support.projects import write_files, write_project
from support.recorded import RECORDED, expectations, needs_recorded, schema_of


def loose_places(schema):
    reader = SchemaReader(schema)
    unchecked = [place for place, name in reader.formats() if name not in STANDARD_FORMATS]
    return sorted({"#" + pointer(place) for place in [*unchecked, *dict(reader.open_places())]})


@needs_recorded
def test_recordings_get_their_state_payload_and_schema_verdict(kafka, tmp_path):
    commonest = dict(Counter(digest_json(schema_of(each)) for each in RECORDED).most_common(8))
    recordings = [each for each in RECORDED if digest_json(schema_of(each)) in commonest]
    schemas = {digest_json(schema_of(recording)): schema_of(recording) for recording in recordings}
    versions = {digest: f"{number + 1}.0.0" for number, digest in enumerate(schemas)}
    tools = sorted({call["name"] for recording in recordings for call in recording["tool_calls"]})
    source = write_files(tmp_path / "source", {"fivegate.yaml": {}})
    for digest, schema in schemas.items():
        structure = {"tools": tools, "intended": loose_places(schema)}
        write_project(
            source, schema, version=versions[digest], structure=structure, waive=["tenant", "actor", "intent"]
        )

    submissions, expected = [], {}
    for recording in recordings:
        contract = f"ticket@{versions[digest_json(schema_of(recording))]}"
        for submission, outcome, reason, payload in expectations(recording):
            submissions.append(submission | {"contract": contract})
            expected[submission["id"]] = outcome, {reason} - {None}, payload

    with closing(Deployment(tmp_path / "project", kafka.address, source)) as deployment:
        deployment.start()
        outcomes = deployment.judged(submissions)
    assert {
        o["id"]: (o["outcome"], {r["code"] for r in o["reasons"]}, o["payload"]) for o in outcomes
    } == expected
