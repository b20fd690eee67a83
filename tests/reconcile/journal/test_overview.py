"""What changed, and the records behind each count."""

from datetime import UTC, datetime, timedelta

from fivegate.reconcile.journal.feeding import outcome_row
from fivegate.reconcile.journal.journal import Journal
from fivegate.reconcile.journal.listing import Cause, Position, Slice, listed
from fivegate.reconcile.journal.overview import overview
from fivegate.schemas.records.outcome import REJECTION
from fivegate.schemas.records.record import GATES

from support.maintenance import cases, drafted


def unknown_asset(draft):
    draft.output["asset_ref"]["value"] = "P-999"


def misspelt_asset(draft):
    draft.output["asset_ref"]["value"] = "pump"


def paged(journal, within, cause):
    rows, rest = listed(journal, within, cause, 7)
    while rest:
        more, rest = listed(journal, within, cause, 7, Position.parse(str(rest)))
        rows += more
    assert len({(row["record"], row["outcome"]) for row in rows}) == len(rows)
    return len(rows)


def test_releases_are_ranked_by_rejections_or_rate_beside_the_period_before(desk):
    desk.send(drafted("a", release="steady"), drafted("b", unknown_asset, release="gone"))
    desk.books.wait(days=1)
    desk.send(
        *(drafted(name, unknown_asset, release="steady") for name in "cd"), drafted("e", release="steady")
    )
    desk.send(drafted("f", misspelt_asset, release="new"))

    def report(period="24h", rank="rejected"):
        return overview(desk.journal, desk.ledger, None, period, {}, rank)

    assert [(it["name"], it["rejected"], it["before"]["rate"]) for it in report()["releases"]] == [
        ("steady", 2, 0),
        ("new", 1, None),
        ("gone", 0, 1),
    ]
    assert [(it["name"], it["rate"]) for it in report(rank="rate")["releases"][:2]] == [
        ("new", 1),
        ("steady", 2 / 3),
    ]
    assert [(it["field"], it["count"], it["before"]) for it in report()["fields"]] == [("asset_ref", 3, 1)]
    assert [it["before"] for it in report("30d")["contracts"]] == [None]


def test_every_count_is_that_of_its_records_even_after_some_are_pruned(desk):
    now = datetime.now(UTC)
    for hours in (60, 50, 47, 20, 0):
        desk.books.now = now - timedelta(hours=hours)
        desk.send(*(each for each, _ in cases.generate(20, hours, desk.books.now, 0.8, cases.CASES)))
    journal = Journal(desk.books.database, timedelta(hours=49))
    for moment in (now, now + timedelta(hours=2, minutes=1)):
        journal.prune(moment)
        report = overview(journal, desk.ledger, None, "7d", {})

        def count(labels=None, report=report, **cause):
            return paged(journal, Slice(None, labels or {}, report["since"], report["until"]), Cause(**cause))

        assert 20 < report["total"] == count() < 80
        assert [it["reached"] for it in report["funnel"]] == [count(gates=GATES[at:]) for at in range(5)]
        for it in report["reasons"]:
            assert it["count"] == count(outcomes=[it["outcome"]], reason=it["code"])
        assert report["fields"]
        for it in report["fields"]:
            assert it["count"] == count({"contract": it["contract"] or ""}, field=it["field"])
        for label in ("contract", "release"):
            for it in report[f"{label}s"]:
                assert it["rejected"] == count({label: it["name"] or ""}, outcomes=[*REJECTION.values()])


def test_a_page_does_not_part_two_outcomes_of_one_record_and_moment(desk):
    rows = desk.send(*map(drafted, "abcdefg"))
    desk.journal.store([], [row | {"outcome": "indeterminate_effect"} for row in rows])
    assert paged(desk.journal, Slice(), Cause()) == 14


def test_fields_are_counted_once_for_what_the_first_release_stored(desk):
    rows = desk.send(drafted("a", unknown_asset), drafted("b"))
    desk.journal.store([], [row | {"record": f"old {row['record']}", "fields": None} for row in rows])
    for _ in range(2):
        desk.journal.count_fields(lambda value, at: outcome_row(value, at)["fields"])
    (counted,) = overview(desk.journal, desk.ledger, None, "24h", {})["fields"]
    assert counted["count"] == paged(desk.journal, Slice(), Cause(field="asset_ref")) == 2
