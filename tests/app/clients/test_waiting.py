from dataclasses import replace
from datetime import UTC, datetime, timedelta
from itertools import permutations

import pytest

from fivegate import FivegateError, Project, Reason
from fivegate.clients import Attempt
from fivegate.clients.attempt import Progress
from fivegate.clients.watcher import Watcher
from fivegate.schemas.records.record import Origin

OURS, THEIRS = Origin("raw", 0, 1), Origin("raw", 0, 2)
ACCEPTED = replace(Project.for_schema(True).check({"output": "1"}), origin=OURS)


def finished(outcome, code, number=1, **envelope):
    progress = Progress(b"k")
    progress.first.set_result(replace(ACCEPTED, outcome=outcome, reasons=[Reason(code, "/a", 'x"\ny')] * 20))
    return Attempt(envelope, number, progress, None, None)


@pytest.mark.parametrize("order", list(permutations(["report", "unknown", "accepted", "another's"])))
def test_an_attempt_ends_with_its_own_outcome_in_any_order_and_leaves_nothing_behind(order):
    watcher, progress = Watcher(), Progress(b"k")
    watcher.expect(progress)
    outcomes = {
        "unknown": replace(ACCEPTED, outcome="indeterminate_effect"),
        "accepted": ACCEPTED,
        "another's": replace(ACCEPTED, outcome="duplicate", origin=THEIRS),
    }
    for event in order:
        if event == "report":
            watcher.delivered(progress, OURS)
        else:
            watcher.heard(b"k", outcomes[event])
    assert progress.first.result(0) is outcomes[min("unknown", "accepted", key=order.index)]
    assert progress.settled.result(0) is ACCEPTED
    assert not any([watcher.wants(b"k"), watcher._early, watcher._by_origin, watcher._undelivered])


def test_feedback_is_short_and_holds_reasons_as_data():
    assert len(finished("rejected_evidence", "no_evidence").feedback().split("\n")) == 11


@pytest.mark.parametrize(
    "attempt",
    [
        finished("rejected_evidence", "no_evidence", number=3),
        finished("rejected_evidence", "no_evidence", deadline=(datetime.now(UTC) - timedelta(1)).isoformat()),
        finished("rejected_evidence", "source_forbidden"),
        finished("rejected_structure", "bad_envelope"),
        finished("rejected_structure", "tenant_not_allowed"),
        finished("rejected_policy", "not_permitted"),
        finished("abstained", "claim_absent"),
        finished("indeterminate_effect", "no_answer"),
    ],
)
def test_there_is_no_feedback_where_another_answer_is_not_the_remedy(attempt):
    assert attempt.feedback() is None


def test_feedback_needs_the_outcome():
    with pytest.raises(FivegateError, match="wait for"):
        Attempt({}, 1, Progress(b"k"), None, None).feedback()
