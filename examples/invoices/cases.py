#!/usr/bin/env python3
"""Generate submissions for invoice@1.0.0, each with the outcome it must get.

    cases.py --count 100 --expected expected.jsonl > submissions.jsonl

The invoices are synthetic. Each has at most one thing wrong with it. Standard library only.
"""

import argparse
import copy
import csv
import json
import random
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

Json = dict[str, Any]
# From 1,250.00 to the way that each vendor's country writes it.
NUMERALS = {
    "GB": {},
    "DE": str.maketrans(",.", ".,"),
    "FR": str.maketrans(",.", " ,"),
    "IR": str.maketrans("0123456789,.", "۰۱۲۳۴۵۶۷۸۹٬٫"),
}


def table(name: str) -> list[dict[str, str]]:
    with (Path(__file__).parent / "tables" / f"{name}.csv").open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


VENDORS = [vendor for vendor in table("vendors") if vendor["blocked"] == "false"]
SKUS = [product["sku"] for product in table("products") if product["discontinued"] == "false"]


@dataclass
class Line:
    sku: str
    quantity: int
    unit_price: int
    error: int = 0
    # What stands on the page in place of the amount.
    printed: str | None = None
    on_paper: bool = True

    @property
    def amount(self) -> int:
        return self.quantity * self.unit_price + self.error


@dataclass
class Invoice:
    """What is on the paper, and what the model makes of it."""

    intent: str
    tenant: str
    vendor: str
    currency: str
    number: str
    lines: list[Line]
    now: datetime
    actor: str = "clerk-1"
    attempt: int = 1
    error: int = 0
    # What the model wrote in place of what is on the paper.
    misread: Json = field(default_factory=dict)
    earlier: list["Invoice"] = field(default_factory=list)

    def submission(self, lines_a_page: int = 40) -> Json:
        net = sum(line.amount for line in self.lines)
        tax = net // 5
        total = net + tax + self.error
        pages = {
            "header": f"Invoice {self.number} of {self.now:%d.%m.%Y}\nTax id {self.vendor}\n{self.currency}",
            "totals": f"Sub total  {self.money(net)}\nTax 20%  {self.money(tax)}\nTotal  {self.money(total)}",
        }
        lines = []
        for index, line in enumerate(self.lines):
            page = f"page-{index // lines_a_page + 1}"
            pages[page] = pages.get(page, "") + self.row(line) * line.on_paper
            names = ("sku", "quantity", "unit_price", "amount")
            lines.append({name: getattr(line, name) for name in names})
        output = {name: getattr(self, name) for name in ("vendor", "number", "currency")}
        output |= {"lines": lines, "tax": tax, "total": total} | self.misread
        return {
            "id": f"{self.intent}/{self.attempt}",
            "contract": "invoice@1.0.0",
            "tenant": self.tenant,
            "actor": self.actor,
            "intent": self.intent,
            "output": json.dumps(output),
            "sources": [{"id": id, "class": "invoice", "text": text} for id, text in pages.items()],
        }

    def row(self, line: Line) -> str:
        amount = line.printed or self.money(line.amount)
        return f"{line.sku}  {self.local(str(line.quantity))}  {self.money(line.unit_price)}  {amount}\n"

    def money(self, units: int) -> str:
        whole, cents = divmod(abs(units), 100)
        return self.local(f"{'-' if units < 0 else ''}{whole:,}.{cents:02}")

    def local(self, number: str) -> str:
        return number.translate(NUMERALS[self.vendor[:2]])


def draft(rng: random.Random, now: datetime, name: str, lines: int) -> Invoice:
    vendor = rng.choice(VENDORS)
    # Prices end in 9, so no line comes to the round amounts that the cases misread.
    items = [
        Line(rng.choice(SKUS), rng.randint(1, 24), rng.randint(10, 20_000) * 10 + 9) for _ in range(lines)
    ]
    return Invoice(
        f"scan-{name}", vendor["tenant"], vendor["tax_id"], vendor["currency"], f"Inv-{name}", items, now
    )


class Case(NamedTuple):
    name: str
    change: Callable[[Invoice], object]
    outcome: str = "accepted"
    reason: str | None = None
    # {last} is the index of the last line.
    path: str = ""


def sets(**fields: object) -> Callable[[Invoice], object]:
    return lambda invoice: vars(invoice).update(fields)


def adds(sku: str, quantity: int, unit_price: int, error: int = 0) -> Callable[[Invoice], object]:
    return lambda invoice: invoice.lines.append(Line(sku, quantity, unit_price, error))


def misreads(printed: str, amount: int) -> Case:
    def change(invoice: Invoice) -> None:
        invoice.lines.append(Line("OIL-101", 2, amount // 2, printed=invoice.local(printed)))

    name = f"{printed} read as {amount}"
    return Case(name, change, "rejected_evidence", "value_not_in_source", "/lines/{last}/amount")


def lengthens(count: int) -> Callable[[Invoice], object]:
    return lambda invoice: setattr(invoice, "lines", (invoice.lines * count)[:count])


def repeats(**fields: object) -> Callable[[Invoice], object]:
    return lambda invoice: vars(invoice).update(earlier=[copy.deepcopy(invoice)], attempt=2, **fields)


def scans_again(invoice: Invoice) -> None:
    repeats(intent=f"{invoice.intent}-again", number=invoice.number.upper())(invoice)


def ambiguous_thousand(invoice: Invoice) -> None:
    invoice.lines.append(Line("OIL-101", 2, 62_500, printed="1.250"))


def takes_a_price_from_another_line(invoice: Invoice) -> None:
    invoice.lines += [Line("BLT-101", 2, 70), Line("OIL-101", 3, 90), Line("BLT-101", 3, 90, on_paper=False)]


def counts_a_line_twice(invoice: Invoice) -> None:
    invoice.lines += [Line("BLT-101", 2, 70), Line("BLT-101", 2, 70, on_paper=False)]


def takes_the_tax_id_for_the_number(invoice: Invoice) -> None:
    invoice.misread = {"number": invoice.vendor}


SEMANTICS, EVIDENCE = "rejected_semantics", "rejected_evidence"
PLAIN = Case("plain", sets())
CASES = [
    Case("500 lines", lengthens(500)),
    Case("a credited line", adds("BLT-101", 1, -109)),
    Case("501 lines", lengthens(501), "rejected_structure", "schema_violation", "/lines"),
    Case("an unknown vendor", sets(vendor="GB000000999"), SEMANTICS, "unknown_vendor", "/vendor"),
    Case(
        "another tenant's vendor",
        sets(tenant="north", vendor="DE000000202", currency="EUR"),
        *(SEMANTICS, "unknown_vendor", "/vendor"),
    ),
    Case(
        "a blocked vendor",
        sets(tenant="north", vendor="GB000000109", currency="GBP"),
        *(SEMANTICS, "vendor_blocked", "/vendor"),
    ),
    Case("another currency", sets(currency="USD"), SEMANTICS, "currency_mismatch", "/currency"),
    Case("an unknown product", adds("BLT-999", 1, 109), SEMANTICS, "unknown_product", "/lines/{last}/sku"),
    Case("an old product", adds("BRG-900", 1, 109), SEMANTICS, "product_discontinued", "/lines/{last}/sku"),
    Case(
        "a line one cent out", adds("BLT-101", 3, 109, 1), SEMANTICS, "line_mismatch", "/lines/{last}/amount"
    ),
    Case("a total one cent out", sets(error=1), SEMANTICS, "total_mismatch", "/total"),
    misreads("1,250.00", 25_000),
    misreads("-250.00", 25_000),
    misreads("250.00%", 25_000),
    misreads("2,500.00", 2_500_000),
    Case(
        "1.250, read either way", ambiguous_thousand, EVIDENCE, "value_not_in_source", "/lines/{last}/amount"
    ),
    Case(
        "a price from another line",
        takes_a_price_from_another_line,
        EVIDENCE,
        "value_not_in_source",
        "/lines/{last}",
    ),
    Case("a line counted twice", counts_a_line_twice, EVIDENCE, "value_not_in_source", "/lines/{last}"),
    Case(
        "the tax id as the number",
        takes_the_tax_id_for_the_number,
        EVIDENCE,
        "value_not_in_source",
        "/number",
    ),
    Case(
        "an invented number",
        sets(misread={"number": "Inv-0"}),
        *(EVIDENCE, "value_not_in_source", "/number"),
    ),
    Case("not a clerk", sets(actor="visitor-1"), "rejected_policy", "not_permitted"),
    Case("a retry", repeats(), "duplicate", "already_seen"),
    Case(
        "a retry with other lines", repeats(lines=[Line("BLT-101", 1, 99)]), "rejected_effect", "key_conflict"
    ),
    Case("the same invoice, scanned again", scans_again, "rejected_effect", "not_unique"),
]


def generate(
    count: int, seed: int, now: datetime, share: float, cases: list[Case]
) -> Iterator[tuple[Json, Json]]:
    """Yield (submission, expectation) for `count` invoices: every case once, then a random mix."""
    rng = random.Random(seed)
    rivals = []
    for n in range(count):
        case = PLAIN
        if share and n < len(cases):
            case = cases[n]
        elif rng.random() < share:
            case = rng.choice(cases)
        invoice = draft(rng, now, f"{seed}-{n}", rng.randint(1, 20))
        case.change(invoice)
        yield from (expecting(first, PLAIN) for first in invoice.earlier)
        if case.reason == "not_unique":
            rivals.append(expecting(invoice, case))
        else:
            yield expecting(invoice, case)
    # Kafka keeps no order between two intents, so the one that should lose starts as late as it can.
    yield from rivals


def expecting(invoice: Invoice, case: Case) -> tuple[Json, Json]:
    submission = invoice.submission()
    expected = {"id": submission["id"], "case": case.name, "outcome": case.outcome, "reason": case.reason}
    return submission, expected | {"path": case.path.format(last=len(invoice.lines) - 1)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--count", type=int, default=100, help="how many invoices")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--share", type=float, default=0.2, help="the share that is not the plain case")
    parser.add_argument(
        "--expected", type=argparse.FileType("w"), help="where to write the expected outcomes"
    )
    args = parser.parse_args()
    for submission, expected in generate(args.count, args.seed, datetime.now(UTC), args.share, CASES):
        sys.stdout.buffer.write(json.dumps(submission, ensure_ascii=False).encode() + b"\n")
        if args.expected:
            print(json.dumps(expected), file=args.expected)


if __name__ == "__main__":
    main()
