from datetime import timedelta

import pytest

from fivegate import SetupError
from fivegate.gates.pipeline import ROW_GATES, Pipeline
from fivegate.project import as_bytes
from fivegate.schemas.records.record import Arrival, Origin, Record

from support.projects import NOW, codes, judge, load_project, submission

RETIRED = "contracts/ticket/1.0.0/retired.yaml"


@pytest.mark.parametrize(
    ("release", "passes"),
    [("r8", True), ("r8.1", True), ("r80", False), ("R8", False), ("r8\n", False), (None, False)],
)
def test_a_contract_takes_only_its_releases(tmp_path, release, passes):
    project = load_project(tmp_path, releases=["r8", "r8.*"])
    assert codes(judge(project, {}, release=release)) == ([] if passes else ["release_not_accepted"])


def test_retirement_goes_by_the_time_of_arrival(tmp_path):
    project = load_project(tmp_path, files={RETIRED: f"at: {NOW.isoformat()}\nadvice: send 2.0.0"})
    (reason,) = judge(project, {}).reasons
    assert (reason.code, reason.message.endswith(": send 2.0.0")) == ("contract_retired", True)
    in_time = Arrival(Origin("t", 0, 0), NOW - timedelta(seconds=1), as_bytes(submission({})))
    assert project.check_batch([in_time], {}, NOW + timedelta(days=1))[0].outcome == "accepted"


def test_a_record_past_the_structure_gate_is_carried_through(tmp_path):
    before = load_project(tmp_path)._catalog
    [record] = Pipeline(before, NOW).structure(
        [Arrival(Origin("t", 0, 0), NOW, as_bytes(submission({})))], 9999
    )
    after = load_project(tmp_path, files={RETIRED: "at: 2020-01-01T00:00:00Z"})._catalog
    assert isinstance(Pipeline(after, NOW).judge_in_turn(ROW_GATES, [record], lambda _: {})[0], Record)


@pytest.mark.parametrize(
    ("text", "terms", "cause"),
    [
        ("", {}, "at"),
        ("at: 2027-06-01", {}, "zone"),
        ("at: null", {"follows": "order"}, "retire that instead"),
    ],
)
def test_a_bad_retirement_names_its_cause(tmp_path, text, terms, cause):
    with pytest.raises(SetupError, match=rf"retired.yaml:1: .*{cause}"):
        load_project(tmp_path, files={RETIRED: text}, **terms)
