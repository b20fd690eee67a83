"""Real gates, a real ledger and a real journal, joined by hand. Only Kafka is left out."""

import json
import shutil
from datetime import UTC, datetime, timedelta
from functools import cached_property
from itertools import count

from fivegate import Project
from fivegate.gates.pipeline import ROW_GATES, Pipeline
from fivegate.reconcile.adapters import Done, Receipt
from fivegate.reconcile.journal.feeding import outcome_row
from fivegate.reconcile.journal.journal import Journal
from fivegate.reconcile.review import details, missing_values, queue, reviews
from fivegate.schemas.records.record import Arrival, Origin
from fivegate.store.database import journal_schema

from support import write_by_rename
from support.ledger import system
from support.maintenance import cases, drafted

CONTRACT = "contracts/maintenance-triage/1.0.0/contract.yaml"

_OFFSETS = count(1)


def shutdown(draft, first_hour=1):
    draft.shutdown("technician", first_hour)


def without_asset(change=lambda draft: None):
    """A submission that abstains on its asset, and the value that it leaves out."""
    texts = {}

    def abstain(draft):
        texts["/asset_ref"] = tag = draft.output["asset_ref"]["value"]
        draft.source("note")["text"] = draft.source("note")["text"].replace(tag, "")
        draft.output["asset_ref"] = cases.unsupported("absent", "not_mentioned")
        change(draft)

    return drafted("a", abstain), texts


class Desk:
    """Over a copy of the maintenance example. The books call its system of record `erp`."""

    def __init__(self, root, books):
        self.root, self.books, self.ledger = root, books, books.ledger
        self.journal = Journal(books.database, timedelta(days=30))
        books.now = datetime.now(UTC)
        shutil.rmtree(root / "contracts/maintenance-triage/2.0.0")
        self.edit(CONTRACT, "system: cmms", "system: erp")
        self.edit("fivegate.yaml", "  cmms:", "  erp:")

    def edit(self, name, old, new):
        text = (self.root / name).read_text()
        assert old in text
        write_by_rename(self.root / name, text.replace(old, new))
        self.close()

    def judging(self):
        return self._project._catalog, self._project._tables.fetch

    def close(self):
        if "_project" in vars(self):
            vars(self).pop("_project").close()

    def judge(self, submission, replay_of=None):
        """Always as raw:0:0."""
        (self.outcome,) = self._judged([self._arrival(submission, 0, replay_of)])
        return "/".join([self.outcome.outcome, *(reason.code for reason in self.outcome.reasons[:1])])

    def send(self, *submissions, replay_of=None):
        """Each as a new record, which the journal hears of. Returns their rows there."""
        arrivals = [self._arrival(each, next(_OFFSETS), replay_of) for each in submissions]
        rows = [outcome_row(each.to_json(), self.books.now) for each in self._judged(arrivals)]
        received = [
            {name: row[name] for name in row.keys() & journal_schema.submissions.c.keys()}
            | {"value": arrival.value, "envelope": None, "bare": False}
            for row, arrival in zip(rows, arrivals, strict=True)
        ]
        self.journal.store(received, rows)
        return rows

    def ask(self, *submissions):
        """Returns the first one's request."""
        rows = self.send(*submissions)
        return reviews.find(self.ledger, reviews.Request.of(rows[0]["value"]).id)

    def reserve(self, submission, replay_of=None):
        """Through the gates and into the ledger, with no word to the journal."""
        (catalog, fetch), arrival = self.judging(), self._arrival(submission, next(_OFFSETS), replay_of)
        pipeline = Pipeline(catalog, self.books.now)
        (record,) = pipeline.judge_in_turn(ROW_GATES, pipeline.structure([arrival], 2**20), fetch)
        self.books.reserve(record)
        return record

    def confirm(self, record, receipt):
        assert self.books.send(record, Done(Receipt(receipt)), to=system(asked=False)) == "confirmed"

    def found(self, text="", most=100, after=None, kinds=("review",), **terms):
        page = queue.page(
            self.ledger, self.journal.database, queue.Search(kinds, text=text, **terms), most, after
        )
        return [each.intent for each in page.requests]

    def progress(self, request):
        request = reviews.find(self.ledger, request.id, self.journal.database)
        return details.progress(self.ledger, self.journal.database, request)

    def decide(self, reviewer="super-1", approved=True, request=None, reason="so"):
        reviews.decide(*self._about("review", request), approved=approved, reviewer=reviewer, reason=reason)

    def try_values(self, texts, request=None):
        return missing_values.try_values(*self._about("abstained", request), texts, "super-1")

    def supply(self, texts, reviewer="super-1", request=None):
        missing_values.supply(*self._about("abstained", request), texts, reviewer=reviewer, reason="so")

    @cached_property
    def _project(self):
        return Project.load(self.root)

    def _about(self, kind, request):
        if request is None:
            (request,) = reviews.waiting(self.ledger, None, 9, [kind])
        return self.ledger, *self.judging(), request

    def _arrival(self, submission, offset, replay_of):
        value = json.dumps(submission).encode()
        return Arrival(Origin("raw", 0, offset), self.books.now, value, None, None, replay_of)

    def _judged(self, arrivals):
        outcomes = self._project.check_batch(arrivals, {}, self.books.now)
        if asked := [each.to_json() for each in outcomes if each.outcome in ("review", "abstained")]:
            with self.ledger.turn() as turn:
                reviews.enqueue(turn, [*asked, b"not an outcome"])
        return outcomes
