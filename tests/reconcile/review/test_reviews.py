"""What a decision is good for. The gates and the ledger are real; only Kafka is left out."""

from datetime import timedelta

import pytest

from fivegate.reconcile import gauges
from fivegate.reconcile.review import reviews
from fivegate.streams.telemetry.metrics import Metrics

from support.desk import shutdown, without_asset
from support.maintenance import drafted

POLICY = "policies/maintenance.yaml"


REVIEW = "review/needs_supervisor"


def test_an_approval_is_for_one_intent_one_command_and_one_requester(desk):
    proposal = drafted("a", shutdown)
    assert [desk.judge(proposal), desk.judge(proposal)] == [REVIEW, REVIEW]
    desk.decide()
    assert desk.books.published("resubmissions") == [proposal]
    assert desk.judge(proposal) == "accepted"
    assert desk.judge(proposal | {"intent": "b"}) == REVIEW
    assert desk.judge(drafted("a", lambda draft: shutdown(draft, 2))) == REVIEW
    assert desk.judge(proposal | {"actor": "assistant", "on_behalf_of": "tech-1"}) == REVIEW


def test_an_approval_expires_and_can_be_given_again(desk):
    desk.judge(proposal := drafted("a", shutdown))
    desk.decide()
    desk.books.now += timedelta(hours=24)
    assert desk.judge(proposal) == REVIEW
    desk.decide()
    assert desk.judge(proposal) == "accepted"


@pytest.mark.parametrize(
    ("name", "old", "new", "expected"),
    [
        ("tables/actors.csv", "super-1,supervisor", "super-1,viewer", REVIEW),
        ("tables/actors.csv", "tech-1,technician", "tech-1,viewer", "rejected_policy/not_permitted"),
        (POLICY, "review:\n", "review:\n  new_doubt: {when: true}\n", "review/new_doubt"),
    ],
)
def test_an_approval_yields_to_what_has_changed_since(desk, name, old, new, expected):
    desk.judge(proposal := drafted("a", shutdown))
    desk.decide()
    desk.edit(name, old, new)
    assert desk.judge(proposal) == expected


def test_the_policy_says_who_may_decide_and_nobody_decides_their_own(desk):
    desk.judge(
        drafted("a", lambda draft: draft.cost(9_000_000_001), actor="assistant", on_behalf_of="tech-1")
    )
    for reviewer in ("super-1", "super-2", "super-3", "stranger"):
        with pytest.raises(reviews.NotAllowed, match="is not a supervisor of tehran-1 whose limit"):
            desk.decide(reviewer)
    desk.edit(POLICY, "approver != null &&", "true || approver != null &&")
    for reviewer in ("assistant", "tech-1"):
        with pytest.raises(reviews.NotAllowed, match="their own request"):
            desk.decide(reviewer)
    desk.decide("stranger")


def test_the_replay_of_a_denial_is_denied_even_if_the_policy_has_relaxed(desk):
    desk.judge(proposal := drafted("a", shutdown))
    desk.decide(approved=False)
    assert desk.judge(proposal) == "rejected_policy/review_denied"
    assert desk.judge(drafted("a")) == "accepted"
    desk.edit(POLICY, 'when: staff.role != "supervisor" &&', "when: false &&")
    assert desk.judge(proposal, replay_of="raw:0:0") == "rejected_policy/review_denied"


def test_a_forged_replay_header_approves_nothing(desk):
    assert desk.judge(drafted("a", shutdown), replay_of="raw:0:0") == REVIEW


def test_nothing_is_approved_if_the_reference_data_now_gives_another_command(desk):
    contract = "contracts/maintenance-triage/1.0.0/contract.yaml"
    desk.edit(contract, "    asset: asset.id\n", "    asset: asset.id\n    zone: site.timezone\n")
    desk.judge(drafted("a", shutdown))
    desk.edit("tables/sites.csv", "Asia/Tehran", "Iran")
    with pytest.raises(reviews.NotAllowed, match="the command has changed"):
        desk.decide()
    assert desk.books.published("resubmissions") == []


def test_a_statement_is_the_evidence_for_its_claim_in_those_very_bytes(desk):
    proposal, texts = without_asset()
    assert desk.judge(proposal) == desk.judge(proposal, "raw:0:0") == "abstained/claim_absent"
    for wrong, reviewer, refusal in [
        ({"/asset_ref": "P-999"}, "super-1", "unknown_asset"),
        (texts | {"/severity": "major"}, "super-1", "for each of /asset_ref$"),
        (texts, "super-2", "is not a supervisor"),
    ]:
        with pytest.raises(reviews.NotAllowed, match=refusal):
            desk.supply(wrong, reviewer)
    desk.supply(texts)
    assert desk.books.published("resubmissions") == [proposal]
    assert desk.judge(proposal, "raw:0:0") == "accepted"
    assert desk.outcome.command["asset"] == texts["/asset_ref"]
    assert desk.outcome.trail[1]["statement"]["reviewer"] == "super-1"
    assert desk.judge(proposal | {"intent": "b"}, "raw:0:0") == "abstained/claim_absent"


def test_a_statement_excuses_no_other_claim_and_a_model_cannot_cite_one(desk):
    proposal, texts = without_asset(lambda draft: draft.output["finding"].update(quote="never written"))
    desk.judge(proposal)
    with pytest.raises(reviews.NotAllowed, match="quote_not_found"):
        desk.supply(texts)
    citing = drafted("b", lambda draft: draft.output["asset_ref"].update(evidence_refs=["statement"]))
    assert desk.judge(citing, "raw:0:0") == "rejected_evidence/unknown_source"


def restricted(draft):
    for reference in draft.output["finding"]["evidence_refs"]:
        draft.source(reference)["readers"] = [draft.envelope["actor"]]


def test_a_refused_statement_does_not_quote_a_source_that_its_author_may_not_read(desk):
    def misquote(draft):
        restricted(draft)
        draft.output["finding"]["quote"] += " PRIVATE"

    proposal, texts = without_asset(misquote)
    desk.judge(proposal)
    with pytest.raises(reviews.NotAllowed, match="quote_not_found") as refusal:
        desk.try_values(texts)
    assert "PRIVATE" not in str(refusal.value)


def test_nor_does_the_command_that_would_follow_from_a_statement(desk):
    contract = "contracts/maintenance-triage/1.0.0/contract.yaml"
    desk.edit(contract, "    asset: asset.id\n", "    asset: asset.id\n    claim: payload.finding\n")
    proposal, texts = without_asset(restricted)
    desk.judge(proposal)
    assert desk.try_values(texts).command["claim"]["quote"] == "(withheld)"


def test_an_abstention_counts_as_open_but_ages_towards_no_alert(desk):
    def measured():
        gauges.measure(metrics := Metrics(), desk.books.ledger)
        names = "fivegate_open_reviews", "fivegate_oldest_review_seconds"
        return [metrics.registry.get_sample_value(name) for name in names]

    desk.judge(without_asset()[0])
    desk.books.wait(seconds=60)
    assert measured() == [1, 0]
    desk.judge(drafted("b", shutdown))
    desk.books.wait(seconds=5)
    assert measured() == [2, 5]
