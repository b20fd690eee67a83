"""A seeded, stateful property test. Each tenant is one history, and all of them share the ledger's turns.

Processes die at every step: before a turn commits, just after, and with a grant or an answer in hand.
The systems lose replies, fail after acting, act late, show things late, leave them pending and never take
some commands. The promise must hold throughout.
"""

import random
from collections import Counter, defaultdict
from contextlib import closing, suppress
from datetime import datetime, timedelta
from itertools import pairwise
from typing import NamedTuple

import pytest

from fivegate.reconcile.adapters import Done, Held, NotSent, Receipt, Refused, Unknown
from fivegate.reconcile.ledger import sending
from fivegate.reconcile.ledger.closing import outcome_of
from fivegate.reconcile.ledger.entries import Command
from fivegate.reconcile.ledger.reserving import reserve
from fivegate.reconcile.ledger.states import TRANSITIONS
from fivegate.reconcile.operations import operating
from fivegate.streams.encodings import wire

from support.ledger import Books, charge, command, flush, premigrated, system, take_due

HISTORIES, LIMIT = 300, 10
MINUTE, DAY = timedelta(minutes=1), timedelta(days=1)
NEVER_TAKEN = {"value": 3}


class Killed(Exception):
    pass


class Made(NamedTuple):
    """A record in the system, for the ledger's effect `id`."""

    id: str
    receipt: Receipt
    fields: dict
    shown_at: datetime
    pends_until: datetime
    fails: bool


class World:
    """`lag` is the longest that the system takes to show what a call did."""

    def __init__(self, books, system, seed, lag):
        self.books, self.system, self.rng, self.lag = books, system, random.Random(seed), lag
        self.unsent = [record for tenant in range(HISTORIES) for record in self._history(f"t{tenant}")]
        self.rng.shuffle(self.unsent)
        self.records = list(self.unsent)
        # By action key.
        self.made = defaultdict(list)
        self.calls, self.answers, self.taken_at = [], [], None
        self.seen = Counter()

    def _history(self, tenant):
        for _ in range(self.rng.randint(1, 3)):
            intent = self.rng.choice(["a", "a", "edit", "other"])
            yield command(
                intent,
                self.rng.choices([1, 2, 3], [20, 10, 1])[0],
                tenant=tenant,
                charges=[charge(self.rng.choice([3, 6]), limit=LIMIT, period="lifetime")],
                supersedes="a" if intent == "edit" else None,
            )

    def live(self):
        for number in range(24):
            self.step(faults=True)
            if number == 12:
                yield
        for number in range(9):
            # Other work goes on meanwhile.
            self.unsent.append(later := command("a", 1 if number else 3, tenant=f"later {number}"))
            self.records.append(later)
            self.step(faults=False)
        for _ in range(3):
            self.step(faults=False)

    def step(self, faults):
        self.faults, actions = faults, [self.reserve, self.dispatch, self.deliver, self.record]
        for action in self.rng.sample(actions, 4) if faults else actions:
            with suppress(Killed):
                action()
        self.books.wait(seconds=self.rng.choice([1, 5, 20, 40]) if faults else 400)

    def chance(self, share):
        return self.faults and self.rng.random() < share

    def maybe_die(self, where, share=0.1):
        if self.chance(share):
            self.seen[f"killed {where}"] += 1
            raise Killed

    def reserve(self):
        batch = self.unsent[: 100 if self.faults else None]
        with self.books.ledger.turn(locks_late=True) as turn:
            reserve(turn, [*map(Command.of, batch)])
            flush(turn)
            self.maybe_die("in a turn")
        self.maybe_die("before the offsets", 0.25)
        del self.unsent[: len(batch)]

    def dispatch(self):
        granted, asked = [], []
        with self.books.ledger.turn(locks_late=True) as turn:
            for effect in take_due(turn, self.system, 300 if self.faults else 5000):
                call = effect.id, effect.intent.action_key, turn.record(effect).command
                if not self.system.wants_call(effect, turn.now):
                    asked.append(call)
                elif self.chance(0.05):
                    revoked = outcome_of(turn, effect, "rejected_policy", "not_permitted", "revoked")
                    sending.withdraw(turn, self.system, effect, revoked)
                elif self.chance(0.1):
                    sending.put_off(turn, self.system, effect)
                elif sending.grant(turn, self.system, effect, grant_id := str(self.rng.random()), None):
                    granted.append((*call, grant_id, turn.now))
            flush(turn)
            self.maybe_die("in a turn")
        self.calls += [call for call in granted if not self.chance(0.05)]
        if self.system.conclusive_after:
            # That is a statement about calls that keep to their timeout.
            self.deliver()
        for id, key, _ in asked:
            held = Unknown("timeout") if self.chance(0.1) else self._show(key)
            self.answers.append((sending.learn, id, held, self.books.now))

    def deliver(self):
        calls, self.calls = self.calls, []
        for id, key, fields, grant_id, at in calls:
            if not self.system.conclusive_after and self.chance(0.1):
                self.calls.append((id, key, fields, grant_id, at))
                continue
            if isinstance(answer := self._act(id, key, fields), Done):
                self.taken_at = at
            if not self.chance(0.05):
                self.answers.append((sending.hear, id, grant_id, answer))

    def _act(self, id, key, fields):
        if fields == NEVER_TAKEN:
            return NotSent("unauthorised")
        if self.chance(0.3):
            return self.rng.choice([Refused(), NotSent("throttled"), Unknown("timeout")])
        now = self.books.now
        made = next((each for each in self.made[key] if each.id == id and self.system.honours_key_for), None)
        if made is None:
            pends = MINUTE * self.chance(0.2)
            shown_at = now + self.lag * self.chance(0.5) * self.rng.choice([1, self.rng.random()])
            made = Made(id, Receipt(f"R{self.rng.random()}"), fields, shown_at, now + pends, self.chance(0.1))
            self.made[key].append(made)
        if self.chance(0.3):
            return Unknown("server_error")
        if now < made.pends_until:
            return Unknown("pending", receipt=made.receipt)
        return Refused(receipt=made.receipt) if made.fails else Done(made.receipt)

    def _show(self, key):
        now = self.books.now
        shown = [each for each in self.made[key] if each.shown_at <= now]
        standing = [each for each in shown if now < each.pends_until or not each.fails]
        if len(standing) == 1 and now < standing[0].pends_until:
            return Unknown("pending", receipt=standing[0].receipt)
        return [Held(it.receipt, it.fields, True, None if it in standing else Refused()) for it in shown]

    def record(self):
        answers, self.answers = self.answers, []
        # A frozen process reports long after the event.
        for answer in [each for each in answers if self.chance(0.15)]:
            answers.remove(answer)
            self.answers.append(answer)
        # If the commit is in doubt, a process that lives records the same answers again.
        for _ in range(1 + self.chance(0.3)):
            with self.books.ledger.turn(locks_late=True) as turn:
                effects = turn.find([id for _, id, *_ in answers])
                for action, id, *arguments in answers:
                    action(turn, self.system, effects[id], *arguments, self.taken_at)
                flush(turn)
                self.maybe_die("in a turn")

    def effects(self, key):
        return [each for each in self.made[key] if not each.fails]

    def check(self):
        """Returns each record's outcomes."""
        self.books.assert_balanced()
        told = defaultdict(list)
        for outcome in self.books.published():
            told[outcome["id"]].append(outcome["outcome"])
            made = [
                it.receipt.id
                for it in self.effects(outcome["action_key"])
                if it.id == outcome["ledger"]["id"]
            ]
            if outcome["outcome"] != "indeterminate_effect":
                assert made == ([outcome["receipt"]["id"]] if outcome["outcome"] == "accepted" else [])
        assert all(
            len(each) == 1 or (len(each) == 2 and each[0] == "indeterminate_effect" != each[1])
            for each in told.values()
        )
        # An original and its edit are one piece of business.
        business = {
            record.action_key: (record.envelope.tenant, record.envelope.intent == "other")
            for record in self.records
        }
        assert max(Counter(business[key] for key in list(self.made) for _ in self.effects(key)).values()) == 1
        assert all(
            sum(row) <= LIMIT for row in self.books.rows("SELECT reserved, spent FROM fivegate_accounts")
        )
        return told

    def transitions(self):
        rows = self.books.rows("SELECT id, event, state FROM fivegate_history ORDER BY id, number")
        steps = {(before[2], event) for before, (id, event, _) in pairwise(rows) if before[0] == id}
        return {(state, event) for state, event in steps if event in TRANSITIONS[state]}

    def stuck(self):
        return operating.listed(self.books.ledger, every_open=True, tenants=None, most=10_000)


def world_of(books, lag=MINUTE, **kind):
    return World(books, system(**kind, give_up_after=10 * MINUTE), 7, lag)


@pytest.fixture
def own_books(tmp_path):
    with closing(Books(premigrated(f"sqlite:///{tmp_path}/ledger.db"))) as books:
        yield books


def run(world):
    for _ in world.live():
        world.check()
    told = world.check()
    assert told.keys() == {record.id for record in world.records}
    assert len(world.seen) == 2
    assert len(Counter(each[-1] for each in told.values())) >= 4
    assert ("ready", "given_up") in world.transitions()
    return told


@pytest.mark.parametrize(
    "kind", [{}, {"asked": False}, {"honours": DAY}, {"asked": False, "honours": DAY}], ids=str
)
def test_the_promise_holds_through_kills_and_faults(own_books, kind):
    told, stuck = run(world := world_of(own_books, **kind)), world.stuck()
    assert all(
        each.state == "unknown" and told[each.intent.attempt] == ["indeterminate_effect"] for each in stuck
    )
    if world.system.can_be_asked:
        assert not any(world.effects(effect.intent.action_key) for effect in stuck)
    if world.system.honours_key_for:
        # A repeat that is turned away proves nothing of the first call.
        assert all(wire.decode(each.intent.record).command == NEVER_TAKEN for each in stuck)
    else:
        assert stuck
    assert ("unknown", "absent") not in world.transitions()


@pytest.mark.parametrize("honours", [None, DAY])
def test_with_a_conclusive_lookup_nothing_is_left_and_nothing_is_made_twice(books, honours):
    run(world := world_of(books, conclusive=MINUTE, honours=honours))
    assert [(each.state, each.attention) for each in world.stuck()] == []
    new = {("unknown", "absent"), ("unknown", "pending"), ("sending", "pending"), ("sent", "failed")}
    new |= {("unknown", "failed"), ("resending" if honours else "sending", "pending")}
    assert new <= world.transitions()


def test_where_the_system_is_slower_than_was_stated_every_harm_is_reported(own_books):
    world = world_of(own_books, 4 * MINUTE, conclusive=MINUTE)
    list(world.live())
    own_books.assert_balanced()
    accepted = {each["action_key"] for each in own_books.published("accepted")}
    harmed = {key for key in list(world.made) if len(world.effects(key)) != (key in accepted)}
    assert len(harmed) > 5
    assert ("ready", "seen") in world.transitions()
    assert harmed <= {each.intent.action_key for each in world.stuck() if each.attention}
