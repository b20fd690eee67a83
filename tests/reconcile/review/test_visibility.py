import json

import pytest

from fivegate.gates.catalog import Catalog
from fivegate.reconcile.review.visibility import Viewpoint, VisibleSources
from fivegate.schemas.records.record import Arrival, Origin

from support.projects import NOW, source, submission

SECRET = json.dumps(submission({}, sources=[source("a salary", readers=["hr-1"])]))


def is_shown(text, to="sre-1", **more):
    arrival = Arrival(Origin("raw", 0, 0), NOW, text.encode(), **more)
    return Viewpoint(to, Catalog, lambda _: {}).of(arrival, None).whole


def test_a_submission_is_shown_to_those_who_may_read_all_its_sources():
    assert (is_shown(SECRET, to="hr-1"), is_shown(SECRET)) == (True, False)


@pytest.mark.parametrize(
    "text",
    [
        SECRET.replace("readers", r"\u0072eaders")[:-1],
        SECRET.replace("readers", "Readers"),
        SECRET.replace("readers", "acl"),
        SECRET[: SECRET.index("readers")],
    ],
    ids=["escaped", "capital", "another word", "cut before it"],
)
def test_a_submission_that_cannot_be_parsed_is_withheld_from_everyone(text):
    assert not is_shown(text, to="hr-1")


def test_a_bare_response_has_no_sources_to_withhold():
    assert is_shown("Sorry, dear reader.", bare=True)


def test_a_rejection_does_not_tell_what_a_hidden_source_has_instead():
    reasons = [{"code": "value_not_in_source", "message": "45.00 is not in the source 'pay'; it has 4.50"}]
    assert VisibleSources([], set(), whole=True).reasons(reasons) == reasons
    assert "4.50" not in str(VisibleSources([], {"pay"}, whole=False).reasons(reasons))
