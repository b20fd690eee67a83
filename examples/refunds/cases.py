"""Prints synthetic refunds as JSON Lines, right and wrong, and places their orders in the shop.

Needs SHOP_DATABASE, which services.py prints.
"""

import argparse
import json
import os
import random
import sqlite3
from collections.abc import Iterator
from contextlib import closing
from typing import Any

from fivegate import each_call

Json = Any
ACCEPTED = ("accepted", None)


class Ticket:
    """One customer's request. Each has a customer of its own, so that no outcome depends on a race."""

    def __init__(self, name: str, shop: sqlite3.Connection, rng: random.Random) -> None:
        self.name, self.shop, self.rng = name, shop, rng
        self.customer, self.orders, self.attempts = f"C-{name}", 0, 0

    def order(self, **changes: Json) -> str:
        self.orders += 1
        row = {"tenant": "north", "id": f"O-{self.name}-{self.orders}", "customer": self.customer}
        row |= {"status": "delivered", "total": 15000, "refunded": 0} | changes
        self.shop.execute(
            "INSERT OR IGNORE INTO orders "
            "VALUES (:tenant, :id, :customer, :status, :total, :refunded, 'EUR')",
            row,
        )
        return row["id"]

    def refund(self, order: str | None = None, **changes: Json) -> Json:
        return {
            "order": order or self.order(),
            "amount_minor": self.rng.randrange(500, 9000, 50),
            "currency": "EUR",
            "reason": self.rng.choice(["damaged", "late", "missing_item", "wrong_item"]),
        } | changes

    def response(
        self,
        *refunds: Json,
        actor: str = "agent-1",
        tool: str = "refund_order",
        finish: str = "tool_calls",
        contract: str = "refund",
    ) -> Json:
        self.attempts += 1
        calls = [
            {
                "id": f"call_{self.rng.getrandbits(48):x}",
                "type": "function",
                "function": {"name": tool, "arguments": json.dumps(refund)},
            }
            for refund in refunds
        ]
        message = {"role": "assistant", "content": None, "tool_calls": calls}
        choice = {"index": 0, "message": message, "finish_reason": finish}
        return {
            "id": f"{self.name}-{self.attempts}",
            "contract": f"{contract}@1.0.0",
            "tenant": "north",
            "actor": actor,
            "intent": f"ticket-{self.name}",
            "context": {"ticket": self.name, "customer": self.customer},
            "format": "openai-chat",
            "output": {"object": "chat.completion", "choices": [choice]},
        }


def retried(t: Ticket) -> list[Json]:
    first, second = t.refund(), t.refund()
    return [t.response(first, second), t.response(second, first)]


def one(outcome: str, reason: str | None, response: Any) -> Any:
    return (lambda t: [response(t)]), [(outcome, reason)]


# For each case, its responses and then the outcome of each of their calls.
CASES = {
    "plain": one(*ACCEPTED, lambda t: t.response(t.refund())),
    "three_calls": (
        lambda t: [t.response(t.refund(), t.refund(t.order(status="cancelled")), t.refund())],
        [ACCEPTED, ("rejected_semantics", "not_refundable"), ACCEPTED],
    ),
    "retry_in_another_order": (retried, [ACCEPTED] * 2 + [("duplicate", "already_seen")] * 2),
    "cut_short": one("rejected_structure", "truncated", lambda t: t.response(t.refund(), finish="length")),
    "other_tool": one(
        "rejected_structure", "unexpected_tool", lambda t: t.response(t.refund(), tool="cancel")
    ),
    "amount_in_euros": one(
        "rejected_structure", "schema_violation", lambda t: t.response(t.refund(amount_minor=19.99))
    ),
    "invented_order": one("rejected_semantics", "unknown_order", lambda t: t.response(t.refund("O-0"))),
    "other_tenant": one(
        "rejected_semantics", "unknown_order", lambda t: t.response(t.refund(t.order(tenant="south")))
    ),
    "other_customer": one(
        "rejected_semantics", "wrong_customer", lambda t: t.response(t.refund(t.order(customer="C-0")))
    ),
    "not_delivered": one(
        "rejected_semantics", "not_refundable", lambda t: t.response(t.refund(t.order(status="shipped")))
    ),
    "other_currency": one(
        "rejected_semantics", "currency_mismatch", lambda t: t.response(t.refund(currency="USD"))
    ),
    "more_than_paid": one(
        "rejected_semantics", "over_order_total", lambda t: t.response(t.refund(amount_minor=15001))
    ),
    "trainee": one("rejected_policy", "not_permitted", lambda t: t.response(t.refund(), actor="trainee-1")),
    "large": one(
        "review",
        "over_refund_limit",
        lambda t: t.response(t.refund(t.order(total=40000), amount_minor=30000)),
    ),
    "over_daily_limit": one(
        "rejected_policy",
        "budget_exhausted",
        lambda t: t.response(t.refund(t.order(total=90000), amount_minor=50001), actor="lead-1"),
    ),
    "refunded_by_the_shop": one(
        "rejected_effect", "refused_by_system", lambda t: t.response(t.refund(t.order(refunded=15000)))
    ),
}


def to_card(amount: int) -> Any:
    return lambda t: t.response(t.refund(amount_minor=amount), contract="card-refund")


# The amount's last digit chooses what the payment provider does.
CARD_CASES = {
    "plain": one(*ACCEPTED, to_card(2500)),
    "pending": one(*ACCEPTED, to_card(2501)),
    "pending_then_failed": one("rejected_effect", "refused_by_system", to_card(2502)),
    "done_behind_a_500": one(*ACCEPTED, to_card(2503)),
}


def generate(
    count: int, seed: int, shop: sqlite3.Connection, cases: Json = CASES
) -> Iterator[tuple[Json, Json]]:
    """Yield (submission, expectation) for `count` tickets: every case once, then a random mix."""
    rng, names = random.Random(seed), list(cases)
    for n in range(count):
        name = names[n] if n < len(names) else rng.choice(names) if rng.random() < 0.2 else "plain"
        responses, outcomes = cases[name]
        split = [each for whole in responses(Ticket(f"{seed}-{n}", shop, rng)) for each in each_call(whole)]
        for submission, (outcome, reason) in zip(split, outcomes, strict=True):
            yield submission, {"id": submission["id"], "case": name, "outcome": outcome, "reason": reason}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=200, help="how many tickets")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--card", action="store_true", help="refund through the payment provider")
    parser.add_argument(
        "--expected", type=argparse.FileType("w"), help="where to write the expected outcomes"
    )
    args = parser.parse_args()
    url = os.environ.get("SHOP_DATABASE", "")
    if not url.startswith("sqlite:///"):
        parser.error("SHOP_DATABASE must name the shop's SQLite file; run the line that services.py prints")
    # The orders are committed first, since a reader may judge a line as soon as it is printed.
    with closing(sqlite3.connect(url.removeprefix("sqlite:///"))) as shop, shop:
        cases = list(generate(args.count, args.seed, shop, CARD_CASES if args.card else CASES))
    for submission, expected in cases:
        print(json.dumps(submission))
        if args.expected:
            print(json.dumps(expected), file=args.expected)


if __name__ == "__main__":
    main()
