import pytest

from support.projects import STRING, closed, codes, judge, load_project

FAULT = "1 / size(command.title) == 1"


@pytest.mark.parametrize(
    ("tiers", "outcome", "found"),
    [
        ({}, "rejected_policy", ["not_permitted"]),
        ({"allow": False}, "rejected_policy", ["not_permitted"]),
        ({"allow": True}, "accepted", []),
        ({"allow": True, "review": True}, "review", ["by_review"]),
        ({"allow": True, "review": True, "deny": True}, "rejected_policy", ["by_deny"]),
        ({"allow": True, "deny": FAULT}, "rejected_policy", ["rule_error"]),
        ({"allow": True, "review": FAULT}, "rejected_policy", ["rule_error"]),
        ({"allow": FAULT}, "rejected_policy", ["rule_error"]),
    ],
)
def test_deny_beats_review_which_beats_allow(tmp_path, tiers, outcome, found):
    policy = {"revision": 1, **{tier: {f"by_{tier}": {"when": when}} for tier, when in tiers.items()}}
    result = judge(load_project(tmp_path, policy="p", files={"policies/p.yaml": policy}), {"title": ""})
    assert (result.outcome, codes(result)) == (outcome, found)


def test_the_highest_revision_rules(tmp_path):
    files = {
        "policies/a.yaml": {"name": "p", "revision": 10},
        "policies/p.yaml": {"revision": 9, "allow": {"all": {"when": True}}},
    }
    outcome = judge(load_project(tmp_path, policy="p", files=files), {})
    assert (codes(outcome), outcome.trail[-1]["revision"]) == (["not_permitted"], 10)


def test_the_command_is_the_payload_unless_the_contract_builds_one(tmp_path):
    schema, payload = closed(title=STRING, note=STRING), {"title": "a", "note": "b"}
    assert judge(load_project(tmp_path, schema), payload).command == payload
    project = load_project(tmp_path, schema, effect={"command": {"name": "value.title", "by": "person"}})
    assert judge(project, payload, on_behalf_of="tech-2").command == {"name": "a", "by": "tech-2"}
    assert codes(judge(project, {})) == ["rule_error"]
