"""What a replay would come to."""

from datetime import timedelta

import orjson

from fivegate.reconcile.adapters import Refused
from fivegate.reconcile.journal import replay
from fivegate.reconcile.journal.feeding import outcome_row
from fivegate.reconcile.journal.preview import Previewer
from fivegate.reconcile.operations import budgets
from fivegate.streams.kafka.cluster import Cluster

from support.desk import CONTRACT
from support.ledger import SETTINGS
from support.maintenance import drafted


def previewed(desk, most=9, **paging):
    previewer = Previewer(desk.journal, desk.ledger, Cluster("", SETTINGS), *desk.judging())
    selection = replay.Selection(desk.books.now - timedelta(days=1), desk.books.now)
    preview = previewer.of(selection, most, **paging)
    told = {
        row["attempt"]: row["bar"] or row["would_be"]["reason"] or row["would_be"]["outcome"]
        for row in preview.rows
    }
    return told, preview


def rejected_by_ledger(desk, submission, answer=None):
    record = desk.reserve(submission)
    if answer:
        desk.books.send(record, answer)
    desk.journal.store([], [outcome_row(orjson.dumps(desk.books.published()[-1]), desk.books.now)])
    desk.books.wait(seconds=1)


def test_those_that_cannot_be_mended_do_not_hide_those_that_can(desk, monkeypatch):
    monkeypatch.setattr(replay, "_SCANNED_AT_ONCE", 2)
    desk.edit(CONTRACT, 'require: asset.status == "active"', "require: false && true")
    desk.send(*(drafted(name, contract="other@1.0.0") for name in "abc"), drafted("d"))
    desk.books.wait(seconds=1)
    for name in "ef":
        desk.send(drafted(name))
        desk.books.wait(seconds=1)
    desk.edit(CONTRACT, "require: false && true", "require: true")
    desk.send(drafted("d", id="made-good"))
    told, first = previewed(desk, 1)
    assert (told, first.judged) == ({"e": "passes"}, 5)
    told, second = previewed(desk, 1, after=first.rest)
    assert (told, second.rest) == ({"f": "passes"}, None)
    assert sorted(previewed(desk, 3)[0].values()) == ["passes", "passes", "unknown_contract"]
    assert previewed(desk)[0]["d"] == "another attempt has been accepted"
    told, impatient = previewed(desk, 1, patience=3)
    assert "passes" not in told.values()
    assert previewed(desk, 1, after=impatient.rest)[0] == {"e": "passes"}


def test_a_preview_asks_the_ledger_and_counts_the_budget_that_each_would_take(desk):
    desk.edit(
        CONTRACT, "system: erp\n", "system: erp\n  budgets:\n    spend: {amount: '1', period: lifetime}\n"
    )
    for name in "abc":
        rejected_by_ledger(desk, drafted(name))
    assert set(previewed(desk)[0].values()) == {"budget_exhausted"}
    budgets.set_limit(desk.ledger, "spend", 2, tenant=None, scope=None, by="sre-1")
    written = (
        desk.books.rows("SELECT writes FROM fivegate_head"),
        desk.books.rows("SELECT id FROM fivegate_effects"),
    )
    assert previewed(desk)[0] == {"a": "passes", "b": "passes", "c": "budget_exhausted"}
    assert written == (
        desk.books.rows("SELECT writes FROM fivegate_head"),
        desk.books.rows("SELECT id FROM fivegate_effects"),
    )


def test_a_preview_says_what_is_not_unique_and_what_only_sending_can_tell(desk):
    desk.edit(CONTRACT, "system: erp\n", "system: erp\n  unique: command.asset\n")
    rejected_by_ledger(desk, drafted("refused"), Refused())
    assert previewed(desk)[0] == {"refused": "not_yet_judged"}
    desk.reserve(drafted("holder"))
    rejected_by_ledger(desk, drafted("second"))
    rejected_by_ledger(desk, drafted("edit", supersedes="unseen"))
    assert previewed(desk)[0] == {"refused": "not_unique", "second": "not_unique", "edit": "not_yet_judged"}


def test_with_no_intent_a_record_is_not_made_good_by_another_with_the_same_bytes(desk):
    desk.edit(CONTRACT, "  system: erp\n", "")
    submission = {name: it for name, it in drafted("a").items() if name not in ("id", "intent")}
    desk.send(submission)
    desk.edit(CONTRACT, "risk: high\n", "risk: high\nwaive: [intent]\n")
    assert desk.send(submission)[0]["outcome"] == "accepted"
    assert [*previewed(desk)[0].values()] == ["passes"]
