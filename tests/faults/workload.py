"""Submissions from the example's cases, and a verdict on each outcome that rests on those cases alone."""

import random
from collections import Counter, deque
from datetime import UTC, datetime
from typing import NamedTuple

import orjson

from fivegate import action_key
from fivegate.project import as_bytes

from support.maintenance import cases

WITH_SYSTEM, WITHOUT_SYSTEM = "maintenance-triage", "maintenance-note"

_DRAFTS = 1000
_NUMBER = "@number@"
# Of intents: those that are not the plain case, and those that are sent again long after their acceptance.
_ODD_SHARE, _REPEATED_SHARE = 0.1, 0.01
# Of plain intents for the CMMS. Each is retried once it has been refused.
_REFUSED_SHARE = 0.03


class Template(NamedTuple):
    value: bytes
    id: str
    tenant: str | None
    case: object
    # What a work order for it must say.
    order: dict


class Sent(NamedTuple):
    template: Template
    number: int
    contract: str
    outcome: str
    reason: str | None

    @property
    def action_key(self):
        return action_key(self.template.tenant, self.contract, f"ticket-{self.number}")


class Workload:
    """One thread may draw submissions while another hands in outcomes."""

    def __init__(self, seed, effects_share, cmms):
        self._random, self._effects_share, self._cmms = random.Random(seed), effects_share, cmms
        odd = round(_DRAFTS * _ODD_SHARE)
        drawn = [cases.CASES[n % len(cases.CASES)] for n in range(odd)] + [cases.PLAIN] * (_DRAFTS - odd)
        self._drafts = [_templates(self._random, case) for case in drawn]
        self._intents, self._retries, self._accepted = 0, deque(), []
        self.sent = self.told = 0
        # By id: those with no outcome yet, and those whose outcome is `indeterminate_effect` so far.
        self.awaited, self.indeterminate = {}, {}
        self.outcomes, self.orders, self.wrong = Counter(), 0, []

    def draw(self):
        """The next few submissions, each with its key."""
        if self._retries:
            refused = self._retries.popleft()
            self._cmms.refuses.discard(refused.action_key)
            return [self._spell(refused._replace(outcome="accepted", reason=None), "-retry")]
        if self._accepted and self._random.random() < _REPEATED_SHARE:
            earlier = self._random.choice(self._accepted)
            return [
                self._spell(
                    earlier._replace(outcome="duplicate", reason="already_seen"), f"-again-{self.sent}"
                )
            ]
        self._intents += 1
        contract = WITH_SYSTEM if self._random.random() < self._effects_share else WITHOUT_SYSTEM
        attempts = [
            Sent(each, self._intents, contract, each.case.outcome, each.case.reason)
            for each in self._random.choice(self._drafts)
        ]
        is_plain = attempts[-1].template.case is cases.PLAIN
        if is_plain and contract == WITH_SYSTEM and self._random.random() < _REFUSED_SHARE:
            self._cmms.refuses.add(attempts[0].action_key)
            attempts = [attempts[0]._replace(outcome="rejected_effect", reason="refused_by_system")]
        return [self._spell(each) for each in attempts]

    def hear(self, data):
        outcome = orjson.loads(data)
        id, name = outcome["id"], outcome["outcome"]
        self.outcomes[name] += 1
        settles = bool(outcome["ledger"] and outcome["ledger"]["settles_indeterminate"])
        if name == "indeterminate_effect" and self.indeterminate.get(id, id) is None:
            # Its settlement is on another topic, and came first.
            del self.indeterminate[id]
            return
        if settles and self.indeterminate.get(id):
            self._judge(self.indeterminate.pop(id), outcome)
            return
        if id not in self.awaited:
            self.wrong.append(f"{id}: {name} is one outcome too many")
            return
        sent = self.awaited[id]
        if (
            name == "indeterminate_effect"
            and sent.contract == WITH_SYSTEM
            and outcome["gate"] == "effect"
            and sent.reason in (None, "refused_by_system")
        ):
            self.indeterminate[id] = sent
        else:
            if settles:
                self.indeterminate[id] = None
            self._judge(sent, outcome)
        del self.awaited[id]
        self.told += 1

    def unfinished(self, *, every_doubt):
        """The ids that still need an outcome. An indeterminate effect does if it gets a work order."""

        def must_settle(sent):
            key = sent and sent.action_key
            return every_doubt or not sent or key in self._cmms.queued or self._cmms.held(key)

        return [*self.awaited, *(id for id, sent in list(self.indeterminate.items()) if must_settle(sent))]

    def _judge(self, sent, outcome):
        name, codes = outcome["outcome"], [reason["code"] for reason in outcome["reasons"]]
        if name != sent.outcome or (sent.reason and sent.reason not in codes):
            self.wrong.append(f"{outcome['id']}: {name} {codes}, and not {sent.outcome} {sent.reason}")
        elif sent.reason == "refused_by_system":
            self._retries.append(sent)
        elif name == "accepted":
            if sent.number % 20 == 0 or sent.contract == WITH_SYSTEM:
                self._accepted.append(sent)
            if sent.contract == WITH_SYSTEM:
                self.orders += 1
                wanted, held = (
                    sent.template.order | {"id": outcome["receipt"]["id"]},
                    self._cmms.held(sent.action_key),
                )
                if [{field: order[field] for field in wanted} for order in held] != [wanted]:
                    self.wrong.append(f"{outcome['id']}: accepted as {wanted}, and the CMMS holds {held}")

    def _spell(self, sent, suffix=""):
        template, number = sent.template, str(sent.number)
        id = template.id.replace(_NUMBER, number) + suffix
        value = template.value.replace(template.id.encode(), id.encode()).replace(
            _NUMBER.encode(), number.encode()
        )
        self.awaited[id] = sent
        self.sent += 1
        return f"ticket-{number}", value.replace(f"{WITH_SYSTEM}@".encode(), f"{sent.contract}@".encode())


def _templates(rng, case):
    """The attempts at one intent, with a gap for its number. To fill that is far cheaper than to draft."""
    draft = cases.draft(rng, datetime.now(UTC), _NUMBER)
    case.change(draft)
    return [
        Template(
            as_bytes(each.submission()),
            each.envelope["id"],
            each.envelope.get("tenant"),
            its_case,
            {"asset": each.asset["id"], "action": each.output["proposed_action"]["value"]},
        )
        for each, its_case in [*((first, cases.PLAIN) for first in draft.earlier), (draft, case)]
    ]
