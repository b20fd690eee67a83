"""What an operator is told of limits."""

from types import SimpleNamespace

import pytest

from fivegate.reconcile.operations import budgets
from fivegate.schemas.contracts.effect import EffectTerms

from support.ledger import charge, command


def contract(limit, name="order@1.0.0"):
    terms = {"amount": "1", "period": "day"} | ({"limit": limit} if limit else {})
    effect = EffectTerms.model_validate({"system": "erp", "budgets": {"spend": terms}})
    return SimpleNamespace(terms=SimpleNamespace(name=name, effect=effect))


def told(books, *contracts, tenant="north"):
    return budgets.limit_in_force(books.ledger, contracts, "spend", tenant=tenant, scope=None)


def test_the_limit_in_force_is_the_lower_of_the_operators_and_each_contracts(books):
    assert told(books, contract(None)) == "For north, the limit of spend is not set, so there is no room."
    books.limit(9000, "north")
    for own, expected in {
        None: "is 9,000.",
        "10000": "is 9,000.",
        "5 * 100": "is 500 (the contract's own, which cannot be raised here).",
        "order.total": "is the contract's own, order.total, and at most 9,000.",
    }.items():
        assert told(books, contract(own)).endswith(expected)
    assert told(books, contract("500"), contract(None, "refund@1.0.0")).endswith(
        "500 (the contract's own, which cannot be raised here) under order@1.0.0; 9,000 under refund@1.0.0."
    )
    books.limit(1)
    assert told(books, contract(None), tenant=None).endswith(
        "is 1. Limits that are set for one tenant or scope still come first."
    )


def test_a_removed_limit_yields_to_a_wider_one_and_is_remembered(books):
    for units, tenant in ((5, None), (2, "north"), (1, "north")):
        books.limit(units, tenant)
    assert books.reserve(command("a", charges=[charge(2)])) == ["void"]
    removals = [
        budgets.remove_limit(books.ledger, "spend", tenant="north", scope=None, by="sre-2") for _ in "12"
    ]
    assert removals == [True, False]
    assert books.reserve(command("b", charges=[charge(5)])) == ["ready"]
    assert sorted(books.rows("SELECT units, removed_by FROM fivegate_removed_limits")) == [
        (1, "sre-2"),
        (2, "sre-2"),
    ]


@pytest.mark.parametrize("tenants", [None, ["north"]])
def test_pages_of_balances_leave_none_out(books, tenants):
    books.limit(5)
    books.reserve(*(command(f"i{n}", charges=[charge(1, scope=f"s{n}")]) for n in range(7)))
    pages = [budgets.balances(books.ledger, budgets.Selection(tenants), 3, skip) for skip in (0, 3, 6)]
    assert [each["scope"] for page in pages for each in page] == [f"s{n}" for n in range(7)]
    assert len(budgets.balances(books.ledger, budgets.Selection(tenants, scope="s6"), 3)) == 1
