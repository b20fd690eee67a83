"""The first step: each record becomes an intent with its key and its budget, or is turned away."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

from msgspec import structs

from fivegate.gates.effect import gate
from fivegate.gates.pipeline import outcome_by
from fivegate.reconcile.ledger import entities
from fivegate.reconcile.ledger.accounts import Place, place_of
from fivegate.reconcile.ledger.closing import outcome_of, void
from fivegate.reconcile.ledger.entries import Command, Effect, personal_hold, plan_of
from fivegate.reconcile.ledger.turn import LedgerTurn
from fivegate.schemas.records.outcome import Outcome, OutcomeName
from fivegate.schemas.records.plan import Charge
from fivegate.schemas.records.record import KeyEntry, Record
from fivegate.schemas.settings.systems import SystemSettings
from fivegate.schemas.values import digest_json
from fivegate.store.database import schema

_MAX_EDITS = 100


def reserve(turn: LedgerTurn, commands: Sequence[Command]) -> list[Effect]:
    """Returns the new ones. A command that has been here before changes nothing."""
    for effect in (new := enter(turn, commands)):
        reservation = Reservation(turn, effect)
        if refusal := reservation.repeat() or reservation.objection():
            void(turn, effect, "turned_away", refusal)
        else:
            reservation.take()
    return new


def enter(turn: LedgerTurn, commands: Sequence[Command]) -> list[Effect]:
    """Write down the intents that are new, and read at one go what judging them will need."""
    attempts = turn.attempts({intent.action_key for intent, _ in commands})
    new = []
    for intent, record in commands:
        earlier = attempts[intent.action_key]
        if intent.id not in (each.id for each in earlier):
            system = _route(record, earlier, turn.settings.systems)
            adapter = turn.settings.systems[system].adapter if system in turn.settings.systems else ""
            new.append(Effect(replace(intent, adapter=adapter, reserved_at=turn.now), system))
            turn.add(new[-1], record)
    reservations = [Reservation(turn, effect) for effect in new]
    turn.holders(name for reservation in reservations for name in reservation.names)
    turn.accounts.load(place for effect in new for place, _ in _charges(turn, effect))
    return new


class Reservation:
    """What one intent asks of the ledger."""

    def __init__(self, turn: LedgerTurn, effect: Effect) -> None:
        self._turn, self._effect, self._intent = turn, effect, effect.intent
        self._record = record = turn.record(effect)
        self._plan = plan_of(record)
        # The calls of a split response are listed under the action key of its intent.
        self._whole = record.split.key if record.split else self._intent.action_key
        self._key = f"key {self._intent.action_key}"
        self._unique = self._plan["entity"] and f"entity {self._plan['entity']}"
        self._closure = self._personal("closed", self._intent.action_key)
        self.names = [self._key, self._closure, *filter(None, [self._unique]), f"key {self._whole}"]
        self.names += [
            f"call {self._whole} {n}" for n in range(len(record.split.beside) + 2 if record.split else 1)
        ]
        # The keys of the intents that this one edits, nearest first, and those of them that are live.
        self._line = self._earlier_keys()
        self._edited = list(turn.holders(f"key {key}" for key in self._line).values())
        self._replaced = [each for each in self._edited if each.state == "ready"]

    def repeat(self) -> Outcome | None:
        verdict = gate.repeat(self._record, gate.entry_of(self._record, self._turn.now), self._key_holder)
        return outcome_by("effect", self._record, verdict) if verdict else None

    def objection(self) -> Outcome | None:
        if self._effect.system not in self._turn.settings.systems:
            return self._no("internal_error", f"the settings declare no system '{self._effect.system}'")
        if refusal := self._objection_to_edit():
            return refusal
        if editor := self._holder(self._closure):
            # Whatever this one would have replaced is out of date as well.
            self._close_line()
            return self._no("superseded", f"{editor.intent.intent} has replaced this intent")
        if self._unique and (other := self._holder(self._unique)) and other not in self._edited:
            return self._no("not_unique", f"the intent {other.intent.intent} already covers the same entity")
        if refusal := self._rewording():
            return refusal
        credit: Counter[Place] = Counter()
        for each in self._replaced:
            credit.update({place: charge["amount"] for place, charge in _charges(self._turn, each)})
        for place, charge in _charges(self._turn, self._effect):
            if shortfall := self._turn.accounts.shortfall(place, charge, credit[place]):
                return self._no("budget_exhausted", shortfall, "rejected_policy")
        return None

    def rivals(self) -> list[Effect]:
        """Those that could not both be carried out with this one, whichever of them came first."""
        names = [self._unique, self._closure, *(self._personal("edit", key) for key in self._line)]
        found = [*self._turn.holders(filter(None, names)).values(), *self._edited, *self._calls()]
        return [*found, *filter(None, [self._holder(f"key {self._whole}")])]

    def take(self) -> None:
        turn, effect = self._turn, self._effect
        self._close_line()
        turn.hold(self._key, effect)
        if self._record.split and not self._unique:
            turn.hold(f"call {self._whole} {len(self._calls())}", effect, permanent=True)
        # A further effect shares these with the effect that it edits.
        for name in (self._unique, *(self._personal("edit", key) for key in self._line)):
            if name and self._holder(name) is None:
                turn.hold(name, effect)
        for place, charge in _charges(turn, effect):
            turn.accounts.reserve(place, charge, turn.now)
            turn.append(
                schema.reservations,
                id=effect.id,
                **place._asdict(),
                estimate=charge["amount"],
                price=charge["price"],
            )
        turn.move(effect, "reserved")
        effect.due_at = turn.now
        if entity := self._plan.get("changes"):
            entities.join(turn, effect, entity)

    def _rewording(self) -> Outcome | None:
        """`effect.unique` already says which calls are the same. An edited call lives on in its edit."""
        if self._unique:
            return None
        earlier = [
            each
            for each in (self._holder(f"key {self._whole}"), *self._calls())
            if each
            and (each.state != "void" or self._holder(self._personal("closed", each.intent.action_key)))
        ]
        if not earlier:
            return None
        entry, *entries = map(self._entry, (self._effect, *earlier))
        verdict = gate.rewording(self._record, entry, entries)
        return outcome_by("effect", self._record, verdict) if verdict else None

    def _calls(self) -> list[Effect]:
        calls: list[Effect] = []
        while call := self._holder(f"call {self._whole} {len(calls)}"):
            calls.append(call)
        return calls

    def _key_holder(self, action_key: str) -> KeyEntry | None:
        first = self._holder(f"key {action_key}")
        return self._entry(first) if first else None

    def _entry(self, effect: Effect) -> KeyEntry:
        """Its command may have been erased."""
        entry = gate.entry_of(self._turn.record(effect), self._turn.now)
        return structs.replace(entry, command_digest=effect.intent.command_digest)

    def _objection_to_edit(self) -> Outcome | None:
        if len(self._line) > _MAX_EDITS:
            return self._no("limit_exceeded", f"an intent can be edited at most {_MAX_EDITS} times")
        for earlier in self._edited:
            if earlier.intent.person != self._intent.person:
                message = f"only the person who asked for {earlier.intent.intent} may edit it"
                return self._no("not_permitted", message, "rejected_policy")
        if self._holder(self._closure):
            return None
        for rival in self._turn.holders(self._personal("edit", key) for key in self._line).values():
            if rival not in self._edited:
                return self._no("key_conflict", f"{rival.intent.intent} already edits the same intent")
        for earlier in self._edited:
            if earlier.state != "ready" and self._plan["edits"] != "further":
                return self._no("already_sent", f"the command of {earlier.intent.intent} has been sent")
        return None

    def _close_line(self) -> None:
        for earlier in self._replaced:
            message = f"{self._intent.intent} has replaced this intent"
            void(
                self._turn,
                earlier,
                "withdrawn",
                outcome_of(self._turn, earlier, "rejected_effect", "superseded", message),
            )
        for key in self._line:
            if self._holder(closure := self._personal("closed", key)) is None:
                self._turn.hold(closure, self._effect, permanent=True)

    def _earlier_keys(self) -> list[str]:
        line: list[str] = []
        key = self._intent.supersedes
        while key and key != self._intent.action_key and key not in line and len(line) <= _MAX_EDITS:
            line.append(key)
            own = (
                each.intent
                for each in self._turn.attempts([key])[key]
                if each.intent.person == self._intent.person
            )
            key = next((intent.supersedes for intent in own if intent.supersedes), None)
        return line

    def _personal(self, kind: str, action_key: str) -> str:
        return personal_hold(kind, action_key, self._intent.person)

    def _holder(self, name: str) -> Effect | None:
        return self._turn.holders([name]).get(name)

    def _no(self, code: str, message: str, name: OutcomeName = "rejected_effect") -> Outcome:
        return outcome_of(self._turn, self._effect, name, code, message)


def _charges(turn: LedgerTurn, effect: Effect) -> list[tuple[Place, Charge]]:
    intent = effect.intent
    return [
        (place_of(each, intent.tenant, intent.reserved_at), each)
        for each in plan_of(turn.record(effect))["charges"]
    ]


def _route(record: Record, earlier: Sequence[Effect], systems: Mapping[str, SystemSettings]) -> str:
    """A retry goes where the first attempt went, even if the trial's share has changed since."""
    name = plan_of(record)["system"]
    trial = systems[name].trial if name in systems else None
    if trial is None:
        return name
    if earlier and earlier[0].system in (name, trial.system):
        return earlier[0].system
    member = record.envelope.tenant if trial.by == "tenant" else record.action_key
    return trial.system if int(digest_json([name, member]), 16) % 100 < trial.percent else name
