"""An erasure takes all of its subject's content, nobody else's, and none of the proof."""

import json
import random
from datetime import timedelta

import pytest
from msgspec.structs import replace
from sqlalchemy import insert, text
from sqlalchemy.exc import IntegrityError

from fivegate import FivegateError
from fivegate.reconcile.adapters import Done, Held, Receipt, Refused, Unknown
from fivegate.reconcile.forgetting import erasing, place
from fivegate.reconcile.journal import defects, replay
from fivegate.reconcile.journal.trace import trace
from fivegate.reconcile.ledger import sending
from fivegate.reconcile.ledger.entries import identity
from fivegate.reconcile.operations import operating, settling
from fivegate.reconcile.review import details, reviews
from fivegate.reconcile.review.visibility import Viewpoint
from fivegate.reconcile.unrecorded import Unrecorded, UnrecordedAnswers
from fivegate.schemas.records.record import Origin, Split
from fivegate.schemas.values import digest
from fivegate.store.database import schema
from fivegate.store.database.console_schema import sessions
from fivegate.streams.kafka.cluster import Cluster

from support.desk import shutdown, without_asset
from support.forgetting import MARKER, erase, erasure_of, in_files, marked, sweep
from support.ledger import SETTINGS, charge, command, system
from support.maintenance import drafted

TRUSTED = system(asked=False)
on_sqlite = pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)


def order(intent, marker=MARKER, **more):
    return command(intent, marker, context={"remark": marker}, **more)


def done(books, record, marker=MARKER):
    books.reserve(record)
    assert books.send(record, Done(Receipt("R-1", {"note": marker})), to=TRUSTED) == "confirmed"
    return record


def erased(books):
    return {
        intent for (intent,) in books.rows("SELECT intent FROM fivegate_intents WHERE erased IS NOT NULL")
    }


def plant(desk):
    """The marker, in every column that can hold a word of tech-1's records."""
    books, signed = desk.books, {"operator": "sre-1", "reason": MARKER}
    priced = {"actor": "tech-1", "charges": [charge(3, limit=100, price={"row": MARKER})]}
    first = done(books, order("done", **priced))
    books.reserve(refused := order("refused", **priced), differing := order("differing", **priced))
    books.send(refused, Refused(message=MARKER))
    books.send(differing, Unknown("timeout"))
    books.step(sending.learn, differing, [Held(Receipt("R-2"), {"value": f"not {MARKER}"})])
    settling.settle(books.ledger, identity(differing), receipt_id=None, replay=True, **signed)
    desk.confirm(desk.reserve(marked("whole")), "WO-1")

    accepted, invented, _ = desk.send(
        marked("accepted"),
        marked("invented", lambda draft: draft.output.update({MARKER: 1})),
        marked("unknown asset", lambda draft: draft.output["asset_ref"].update(value=MARKER)),
    )
    report = {"expected": "rejected_semantics", "reporter": "sre-1", "description": MARKER}
    defects.report(desk.journal, desk.ledger, Cluster("", SETTINGS), accepted["record"], None, **report)
    assert replay.send(desk.journal, desk.ledger, [invented["record"]], None, **signed) == 1
    desk.decide(request=desk.ask(marked("decided", shutdown)), reason=MARKER)
    waiting = desk.ask(marked("waiting", shutdown, id="w"))
    abstention = desk.ask(without_asset()[0])
    catalog, _ = desk.judging()
    answer = reviews.Answer(True, "super-1", "so", {"/asset_ref": MARKER})
    reviews.conclude(desk.ledger, reviews.terms_of(catalog, abstention)[1], abstention, answer)
    with books.database.transaction() as connection:
        draft = {"request": waiting.id, "draft": {"reason": MARKER}}
        connection.execute(insert(sessions).values(id="s", expires_at=books.now, **draft))
        connection.execute(text(f"UPDATE fivegate_queue SET words = '{MARKER}'"))
        connection.execute(text("UPDATE fivegate_requests SET reasons = :it"), {"it": _reasons(MARKER)})
    slot = desk.root / ".fivegate/workers/reconcile-1"
    slot.mkdir(parents=True)
    late = [Done(Receipt("R-1", {"note": MARKER})), Refused(message=MARKER)]
    UnrecordedAnswers(slot / "erp.answers", 2).save(Unrecorded(identity(first), "g", each) for each in late)
    return waiting


def _reasons(message):
    return json.dumps([{"code": "needs_supervisor", "path": "", "message": message}])


def test_it_takes_the_content_from_every_place_and_leaves_the_proof(desk, places):
    books, waiting = desk.books, plant(desk)
    done(books, order("another's", "BOBSMITH"), "BOBSMITH")
    desk.ask(marked("asked by another", lambda draft: draft.cost(10**10), "BOBSMITH", actor="super-1"))
    assert {each for each in places(MARKER) if not each.startswith("ledger.db")} == {
        *("intents.record", "effects.receipt", "history.detail", "reservations.price", "outbox.value"),
        *("requests.outcome", "requests.reasons", "decisions.reason", "decisions.supplied", "queue.words"),
        *("sessions.draft", "defects.submission", "defects.description", "replays.reason", "erp.answers"),
        *("journal_submissions.value", "journal_outcomes.value", "journal_outcomes.fields"),
        "journal_field_counts.field",
    }
    proof = "SELECT id, action_key, command_digest, state, receipt_id FROM fivegate_intents"
    proof += " NATURAL JOIN fivegate_effects"
    before = set(books.rows(proof)), books.use(), places("BOBSMITH") - {"outbox.value"}
    found = erasing.preview(desk.root, desk.ledger, erasure_of(books, person="tech-1"))
    counts = {"ledger": 4, "reviews": 3, "journal": 6, "defects": 1, "replays": 1}
    assert {name: sum(n for it, n in found.counts.items() if it[0] == name) for name in counts} == counts
    assert found.open_requests == 1

    erase(books, desk.root, person="tech-1")
    assert places(MARKER) == set()
    assert (set(books.rows(proof)), books.use()) == before[:2]
    assert places("BOBSMITH") >= {each for each in before[2] if not each.startswith("ledger.db")}
    assert desk.found() == ["asked by another"]
    with pytest.raises(reviews.Erased):
        desk.decide(request=waiting)

    for name in ("done", "differing", "whole", "accepted", "invented", "decided", "waiting", "a"):
        told = trace(desk.journal, desk.ledger, name, viewpoint=Viewpoint("super-1", *_lazily(desk)))
        (event,) = [each["detail"] for each in told["timeline"] if each["event"] == "erased"]
        assert (event["operator"], event["reason"], event["kind"]) == ("dpo-1", "ticket 7", "person")
        assert "submission" in event["what"]
        has_decision = any(each["event"] == "decision" for each in told["timeline"])
        assert has_decision == (name in ("decided", "a"))
    for (id,) in books.rows("SELECT id FROM fivegate_requests WHERE person = 'tech-1'"):
        request = reviews.find(desk.ledger, id)
        shown = details.describe(desk.ledger, desk.journal.database, request, Viewpoint("x", *_lazily(desk)))
        assert shown["erased"]["operator"] == "dpo-1"


def _lazily(desk):
    catalog, fetch = desk.judging()
    return lambda: catalog, fetch


@on_sqlite
def test_a_repeat_is_still_refused_and_an_edit_still_follows(books, tmp_path):
    done(books, order("a", entity="pump"))
    split = Split("b", "its key", "mark-1")
    done(books, replace(order("b#0123456789abcdef"), split=split, tool="t"))
    erase(books, tmp_path, person="clerk-1")
    later = [
        order("a"),
        order("a", "other"),
        order("c", entity="pump"),
        order("d", supersedes="a"),
        order("e", supersedes="a", actor="clerk-2"),
        replace(order("b#fedcba9876543210"), split=replace(split, mark="mark-2"), tool="t"),
    ]
    books.reserve(*later)
    assert [books.told(each)[0].partition("/")[2] for each in later] == [
        *("already_seen", "key_conflict", "not_unique", "already_sent", "not_permitted", "already_seen")
    ]
    assert operating.standing(books.ledger, later[0].action_key).receipt["id"] == "R-1"


@on_sqlite
@pytest.mark.parametrize(
    ("named", "gone"),
    [
        ({"person": "jane"}, {"own", "for her", "south"}),
        ({"person": "jane", "tenant": "south"}, {"south"}),
        ({"person": "Jane"}, set()),
        ({"person": "bot"}, {"call#0123456789abcdef", "call#2"}),
        ({"intent": "call"}, {"call#0123456789abcdef"}),
        ({"intent": "own", "tenant": "south"}, set()),
        ({"tenant": "north"}, {"own", "for her", "call#0123456789abcdef", "call#2"}),
    ],
)
def test_whose_records_it_takes(books, tmp_path, named, gone):
    done(books, order("own", actor="jane"))
    done(books, order("for her", actor="bot", on_behalf_of="jane"))
    done(books, order("south", actor="jane", tenant="south"))
    for intent in ("call#0123456789abcdef", "call#2"):
        done(books, order(intent, actor="bot"))
    erase(books, tmp_path, **named)
    assert erased(books) == gone


def test_what_is_open_or_on_its_way_goes_once_it_is_settled_and_what_comes_later_stays(
    books, tmp_path, places
):
    books.reserve(unsent := order("unsent", offset=1), doubted := order("doubted", offset=2))
    books.send(doubted, Unknown("timeout"), to=TRUSTED)
    found = erasing.preview(tmp_path, books.ledger, erasure_of(books, person="clerk-1"))
    assert {each["intent"] for each in found.open_effects} == {"unsent", "doubted"}
    erase(books, tmp_path, end=4, person="clerk-1")
    assert (erased(books), erasing.listed(books.ledger)[0]["open_effects"]) == (set(), 2)

    books.send(unsent, Done(Receipt("R-2")), to=TRUSTED)
    assert books.published()[0]["command"] == {"value": MARKER}
    books.wait(hours=1)
    done(books, order("on its way", offset=3))
    # Its producer's clock says that it is older than the erasure.
    done(books, order("later", "AFTERWARDS", offset=4), "AFTERWARDS")
    sweep(books, tmp_path)
    assert erased(books) == {"unsent", "on its way"}
    settling.settle(books.ledger, identity(doubted), receipt_id="R-3", operator="sre-1", reason=MARKER)
    sweep(books, tmp_path)
    assert places(MARKER) == set()
    assert "intents.record" in places("AFTERWARDS")
    assert books.rows("SELECT * FROM fivegate_deferred") == []


@on_sqlite
def test_what_comes_of_an_open_effect_is_as_old_as_that(books, tmp_path):
    def derived(intent, offset, value=b"{}", replay_of=None):
        record = order(intent, contract=f"next-{offset}@1.0.0")
        origin = Origin("resubmissions", 0, offset)
        return replace(
            record, arrival=replace(record.arrival, origin=origin, value=value, replay_of=replay_of)
        )

    books.reserve(first := order("old", offset=1, then="next@1.0.0"))
    erase(books, tmp_path, end=2, person="clerk-1")
    books.wait(hours=1)
    done(books, first)
    done(books, order("new", offset=2, then="next@1.0.0"))
    links = [json.dumps(each, separators=(",", ":")).encode() for each in books.published("resubmissions")]
    assert set(map(digest, links)) == {it for (it,) in books.rows("SELECT follow_up FROM fivegate_effects")}
    for start, intent, link in zip((0, 10), ("old", "new"), links, strict=True):
        done(books, derived(intent, start, link))
        done(books, derived(intent, start + 1, link, replay_of=f"resubmissions:0:{start}"))
        done(books, derived(intent, start + 2, replay_of=f"raw:0:{1 + bool(start)}"))
    sweep(books, tmp_path)
    rows = books.rows("SELECT intent, count(erased) FROM fivegate_intents GROUP BY intent")
    assert dict(rows) == {"old": 4, "new": 0}


@on_sqlite
def test_a_request_comes_erased_and_the_same_one_can_be_made_again(desk, places):
    first = desk.ask(submission := marked("a", shutdown))
    erase(desk.books, desk.root, end=int(first.origin.split(":")[2]) + 1, person="tech-1")
    with desk.books.database.transaction() as connection:
        connection.execute(text("DELETE FROM fivegate_request_keys"))
        connection.execute(text("DELETE FROM fivegate_requests"))
    for _ in range(2):
        with desk.ledger.turn() as turn:
            reviews.enqueue(turn, [first.outcome])
    assert (places(MARKER), desk.found(), desk.progress(first)["state"]) == (set(), [], "erased")

    desk.books.wait(seconds=1)
    assert desk.ask(submission).id == first.id
    sweep(desk.books, desk.root)
    desk.decide()
    assert desk.judge(submission, replay_of=first.origin) == "accepted"


@on_sqlite
def test_a_denial_still_stands(desk):
    desk.decide(request=desk.ask(submission := drafted("a", shutdown)), approved=False, reason=MARKER)
    erase(desk.books, desk.root, intent="a")
    assert desk.judge(submission) == "rejected_policy/review_denied"
    assert desk.outcome.reasons[0].message == "super-1 denied it: (erased)"


@on_sqlite
def test_a_confirmation_and_an_entitys_line_leave_no_word_and_still_hold(desk, places):
    books, ask = desk.books, f"confirm:\n  sure: {{when: 'true', message: '{MARKER}?'}}\n\nallow:"
    desk.edit(next(desk.root.glob("policies/*.yaml")), "allow:", ask)
    yes, no, unanswered = (desk.ask(marked(name)) for name in ("yes", "no", "unanswered"))
    for question in (yes, no):
        reviews.confirm(desk.ledger, question, person="tech-1", approved=question is yes)
    line = [order(name, actor="tech-1") for name in ("ahead", "behind")]
    for each in line:
        each.plan["changes"] = "its digest"
    books.reserve(*line)
    books.send(line[0], Refused(message=MARKER))
    erase(books, desk.root, person="tech-1")
    assert (erased(books), [each.intent.intent for each in books.sweep()]) == ({"ahead"}, ["behind"])
    books.send(line[1], Done(Receipt("R-1", {"note": MARKER})), to=TRUSTED)
    sweep(books, desk.root)
    assert places(MARKER) == set()
    assert desk.judge(marked("no"), replay_of=no.origin) == "rejected_policy/declined"
    with pytest.raises(reviews.Lapsed):
        reviews.confirm(desk.ledger, reviews.find(desk.ledger, unanswered.id), person="tech-1", approved=True)


def test_the_tables_take_no_other_change(desk):
    books = desk.books
    plant(desk)
    books.reserve(order("open", charges=[charge(1, limit=9, price=1)]))

    def refused(table, change, condition="true"):
        with pytest.raises((IntegrityError, FivegateError), match=r"append-only|RaiseException"):
            with books.database.transaction() as connection:
                connection.execute(text(f"UPDATE {table.name} SET {change} WHERE {condition}"))

    refused(schema.intents, "record = ''")
    refused(schema.intents, "record = '', erased = '{}'", "intent = 'open'")
    refused(schema.intents, "record = '', erased = '{}', tenant = 'south'", "intent = 'done'")
    refused(schema.history, "detail = '{}', erased = 'true'")
    refused(schema.reservations, "price = NULL")
    refused(schema.decisions, "reason = '(erased)', supplied = NULL")
    erase(books, desk.root, person="tech-1")
    own = "id IN (SELECT id FROM fivegate_intents WHERE erased IS NOT NULL)"
    refused(schema.intents, "erased = NULL", own)
    refused(schema.reservations, "price = '1'", own)
    refused(schema.decisions, "reason = 'another'")
    for table, erasable in (
        (schema.intents, ()),
        (schema.history, ()),
        (schema.reservations, ("price",)),
        (schema.decisions, ("reason", "supplied")),
    ):
        condition = "erased IS NOT NULL" if "erased" in table.c else own if "id" in table.c else "true"
        for name in set(table.c.keys()) - {*erasable}:
            refused(table, f'"{name}" = "{name}"', condition)


@on_sqlite
def test_among_many_records_sqlite_keeps_no_trace_of_what_the_workers_erase(books, tmp_path, monkeypatch):
    monkeypatch.setattr(place, "WINDOW", 7)
    chance, people = random.Random(0), ["JANEROE", "BOBSMITH", "ANNLEE"]
    books.reserve(command("first"))
    erase(books, tmp_path, person="janeroe"[::-1])
    for batch in range(6):
        names = chance.choices(people, k=25)
        records = [
            order(f"{batch}-{n}", name * chance.choice([1, 9, 900]), actor=name.lower()[::-1])
            for n, name in enumerate(names)
        ]
        books.reserve(*records)
        with books.ledger.turn() as turn:
            for effect in turn.find([*map(identity, records)]).values():
                sending.grant(turn, TRUSTED, effect, "g", None)
                sending.hear(
                    turn, TRUSTED, effect, "g", Done(Receipt("R", {"note": effect.intent.person[::-1]}))
                )
        books.now += timedelta(seconds=1)
    sweep(books, tmp_path)
    assert [bool(in_files(name, tmp_path, "ledger.db*")) for name in people] == [False, True, True]
