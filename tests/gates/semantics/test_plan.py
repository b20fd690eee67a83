import pytest

from fivegate import SetupError

from support.projects import closed, codes, judge, load_project

SCHEMA = closed(amount={"type": ["number", "string"]})
SETTINGS = {"fivegate.yaml": {"systems": {"erp": {"adapter": "http", "url": "${NOT_SET}"}}}}


def project(root, budget=None, **terms):
    effect = {"system": "erp", "budgets": {"spend": {"period": "day", "amount": 1, **(budget or {})}}}
    return load_project(root, SCHEMA, files=SETTINGS, effect=effect | terms.pop("effect", {}), **terms)


@pytest.mark.parametrize(
    ("amount", "expected"), [(0, []), (5.0, []), *((bad, ["rule_error"]) for bad in (-1, 0.5, "5"))]
)
def test_an_amount_is_a_whole_number_that_cannot_refill_a_budget(tmp_path, amount, expected):
    assert codes(judge(project(tmp_path, {"amount": "command.amount"}), {"amount": amount})) == expected


def test_a_scope_that_is_not_given_does_not_fall_into_the_tenants_account(tmp_path):
    assert codes(judge(project(tmp_path, {"scope": "subject"}), {"amount": 1})) == ["rule_error"]


@pytest.mark.parametrize(
    ("terms", "complaint"),
    [
        ({"effect": {"system": "epr"}}, "declares no system 'epr'"),
        ({"effect": {"then": "other@1.0.0"}}, "there is no contract other@1.0.0"),
        ({"effect": {"then": "ticket@1.0.0"}}, "must say 'follows: ticket'"),
        ({"effect": {"unique": "command.amuont"}}, "did you mean 'amount'"),
        ({"budget": {"time_zone": "Mars/Olympus"}}, "must be a time zone"),
        ({"budget": {"actual": "command.amount"}}, "'command' is not known here"),
        ({"waive": ["intent"]}, "an effect needs an intent"),
    ],
)
def test_mistakes_have_a_file_and_a_line(tmp_path, terms, complaint):
    with pytest.raises(SetupError, match=rf"contract\.yaml:\d+: .*{complaint}"):
        project(tmp_path, **terms)
