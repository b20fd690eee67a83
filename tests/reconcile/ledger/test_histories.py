"""A seeded, stateful property test. Each tenant is one history, and all of them share the ledger's turns.

Processes die at every step: before a turn commits, just after, and with a grant or an answer in hand.
The systems lose replies, fail after acting, act late and show things late. The promise must hold throughout.
"""

import random
from collections import Counter, defaultdict
from contextlib import suppress
from datetime import timedelta

import pytest

from fivegate.reconcile.adapters import Done, Held, NotSent, Receipt, Refused, Unknown
from fivegate.reconcile.ledger import sending
from fivegate.reconcile.ledger.closing import outcome_of
from fivegate.reconcile.ledger.reserving import reserve
from fivegate.reconcile.operations import operating

from support.ledger import charge, command, system

HISTORIES, LIMIT = 700, 10


class Killed(Exception):
    pass


class World:
    def __init__(self, books, system, seed):
        self.books, self.system, self.rng = books, system, random.Random(seed)
        self.unsent = [record for tenant in range(HISTORIES) for record in self._history(f"t{tenant}")]
        self.rng.shuffle(self.unsent)
        self.records = list(self.unsent)
        # What the system of record holds, by action key. A call may still be on its way there.
        self.made = defaultdict(list)
        self.calls, self.answers = [], []
        self.seen = Counter()

    def _history(self, tenant):
        for _ in range(self.rng.randint(1, 3)):
            intent = self.rng.choice(["a", "a", "edit", "other"])
            yield command(
                intent,
                self.rng.choice([1, 1, 2]),
                tenant=tenant,
                charges=[charge(self.rng.choice([3, 6]), limit=LIMIT, period="lifetime")],
                supersedes="a" if intent == "edit" else None,
            )

    def step(self, faults):
        self.faults = faults
        for action in self.rng.sample([self.reserve, self.dispatch, self.deliver, self.record], 4):
            with suppress(Killed):
                action()
        self.books.wait(seconds=self.rng.choice([1, 5, 20]) if faults else 400)

    def chance(self, share):
        return self.faults and self.rng.random() < share

    def maybe_die(self, where, share=0.1):
        if self.chance(share):
            self.seen[f"killed {where}"] += 1
            raise Killed

    def reserve(self):
        batch = self.unsent[:200]
        with self.books.ledger.turn() as turn:
            reserve(turn, batch)
            turn.flush()
            self.maybe_die("in a turn")
        self.maybe_die("before the offsets", 0.25)
        del self.unsent[:200]

    def dispatch(self):
        granted, asked = [], []
        with self.books.ledger.turn() as turn:
            most = 300 if self.faults else 5000
            for effect in sending.take(
                turn, self.system, sending.due(turn.connection, "erp", turn.now, most, most)
            ):
                call = effect.id, effect.intent.action_key, turn.record(effect).command
                if not self.system.wants_call(effect, turn.now):
                    asked.append(call)
                elif self.chance(0.05):
                    revoked = outcome_of(turn, effect, "rejected_policy", "not_permitted", "revoked")
                    sending.withdraw(turn, self.system, effect, revoked)
                elif sending.grant(turn, self.system, effect, grant_id := str(self.rng.random()), None):
                    granted.append((*call, grant_id))
            turn.flush()
            self.maybe_die("in a turn")
        self.calls += [call for call in granted if not self.chance(0.05)]
        for id, key, _ in asked:
            held = [] if self.chance(0.3) else [held for _, held in self.made[key]]
            self.answers.append((sending.learn, id, Unknown("timeout") if self.chance(0.1) else held))

    def deliver(self):
        calls, self.calls = self.calls, []
        for id, key, fields, grant_id in calls:
            if self.chance(0.1):
                self.calls.append((id, key, fields, grant_id))
                continue
            answer = self._act(id, key, fields)
            if not self.chance(0.05):
                self.answers.append((sending.hear, id, grant_id, answer))

    def _act(self, id, key, fields):
        if self.chance(0.3):
            return self.rng.choice([Refused(), NotSent("throttled"), Unknown("timeout")])
        honoured = [held for its_id, held in self.made[key] if its_id == id and self.system.honours_key_for]
        if not honoured:
            self.made[key].append((id, Held(Receipt(f"R{self.rng.random()}"), fields)))
        return (
            Unknown("server_error")
            if self.chance(0.2)
            else Done((honoured or [self.made[key][-1][1]])[0].receipt)
        )

    def record(self):
        answers, self.answers = self.answers, []
        # If the commit is in doubt, a process that lives records the same answers again.
        for _ in range(1 + self.chance(0.3)):
            with self.books.ledger.turn() as turn:
                effects = turn.find([id for _, id, *_ in answers])
                for action, id, *arguments in answers:
                    action(turn, self.system, effects[id], *arguments)
                turn.flush()
                self.maybe_die("in a turn")

    def check(self):
        """Returns each record's outcomes."""
        self.books.assert_balanced()
        told = defaultdict(list)
        for outcome in self.books.published():
            told[outcome["id"]].append(outcome["outcome"])
            made = dict(self.made[outcome["action_key"]]).get(outcome["ledger"]["id"])
            if outcome["outcome"] == "accepted":
                assert made.receipt.id == outcome["receipt"]["id"]
            elif outcome["outcome"] != "indeterminate_effect":
                assert made is None
        assert all(
            len(each) == 1 or (len(each) == 2 and each[0] == "indeterminate_effect" != each[1])
            for each in told.values()
        )
        # An original and its edit are one piece of business.
        business = {
            record.action_key: (record.envelope.tenant, record.envelope.intent == "other")
            for record in self.records
        }
        assert (
            max(Counter(business[key] for key, made in self.made.items() for _ in made).values(), default=0)
            <= 1
        )
        assert all(
            sum(row) <= LIMIT for row in self.books.rows("SELECT reserved, spent FROM fivegate_accounts")
        )
        return told


@pytest.mark.parametrize(
    "kind",
    [system(), system(asked=False), system(honours=timedelta(days=1))],
    ids=["asked", "neither asked nor keyed", "asked and keyed"],
)
def test_the_promise_holds_through_kills_and_faults(books, kind):
    world = World(books, kind, seed=7)
    for number in range(18):
        world.step(faults=True)
        if number % 9 == 4:
            world.check()
    while world.unsent:
        world.step(faults=False)
    for _ in range(7):
        world.step(faults=False)

    told = world.check()
    assert told.keys() == {record.id for record in world.records}
    stuck = operating.listed(books.ledger, every_open=True, tenants=None, most=10_000)
    assert all(
        effect.state == "unknown" and told[effect.intent.attempt] == ["indeterminate_effect"]
        for effect in stuck
    )
    if kind.can_be_asked:
        assert not any(world.made[effect.intent.action_key] for effect in stuck)
    assert bool(stuck) == (kind.honours_key_for is None)
    assert len(world.seen) == 2
    assert len(Counter(each[-1] for each in told.values())) >= 4
