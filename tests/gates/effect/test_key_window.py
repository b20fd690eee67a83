import json
from datetime import timedelta

import pytest

from fivegate.schemas.records.record import Arrival, Origin

from support.projects import NOW, codes, load_project, submission

WINDOW = timedelta(hours=1)
TOO_LONG = WINDOW + timedelta(milliseconds=1)


@pytest.fixture
def judge_after(tmp_path):
    """Judges a record that has waited so long, and remembers the keys."""
    project, keys = load_project(tmp_path, waive=["intent"], files={"fivegate.yaml": "key_window: 1h"}), {}

    def judge(waited, **envelope):
        value = json.dumps(submission({"title": "Leak"}, **envelope)).encode()
        (outcome,) = project.check_batch([Arrival(Origin("raw", 0, 0), NOW - waited, value)], keys, NOW)
        return outcome.outcome, codes(outcome)

    return judge


def test_a_record_too_old_to_rule_out_a_repeat_expires_and_leaves_its_intent_free(judge_after):
    assert judge_after(TOO_LONG) == ("expired", ["outside_window"])
    assert judge_after(WINDOW) == ("accepted", [])


def test_an_old_record_whose_key_is_still_known_is_a_duplicate(judge_after):
    judge_after(timedelta(0))
    assert judge_after(TOO_LONG) == ("duplicate", ["already_seen"])


def test_a_record_with_no_intent_is_never_too_old(judge_after):
    assert judge_after(TOO_LONG, intent=None) == ("accepted", [])
