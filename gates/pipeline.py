"""Takes a batch of records through one gate. Kafka, `fivegate check` and the Python API all come here."""

from collections.abc import Callable, Mapping, Sequence
from datetime import datetime, timedelta
from importlib.metadata import version
from typing import Literal

import orjson
from msgspec.structs import replace

from fivegate.gates.catalog import Catalog
from fivegate.gates.effect import gate as effect_gate
from fivegate.gates.rounds import resolve, verdict_on_fault
from fivegate.gates.structure import admission
from fivegate.gates.structure.gate import Structure
from fivegate.gates.structure.inputs import Unpacked
from fivegate.gates.structure.strict_json import Document
from fivegate.gates.verdict import Judging, Verdict, rejected
from fivegate.schemas.mistakes import suggestion
from fivegate.schemas.records.outcome import REJECTION, Outcome, Reason
from fivegate.schemas.records.record import Arrival, GateName, KeyEntry, Record
from fivegate.schemas.records.rows import Fetch
from fivegate.schemas.records.submission import Envelope
from fivegate.schemas.values import format_time

RowGate = Literal["semantics", "evidence", "policy"]
ROW_GATES: tuple[RowGate, ...] = ("semantics", "evidence", "policy")

_NO_ENVELOPE = Envelope()
_VERSION = version("fivegate")


class Pipeline:
    """The gates at one moment, with one set of contracts and policies.

    With `asks_ledger`, a repeat of what the ledger holds is a duplicate, whatever the rules would say.
    """

    def __init__(self, catalog: Catalog, now: datetime, *, asks_ledger: bool = False) -> None:
        self._asks_ledger = asks_ledger
        self.catalog, self.now, self._time = catalog, now, format_time(now)

    def structure(
        self,
        arrivals: Sequence[Arrival],
        max_bytes: int,
        alone: Structure | None = None,
        unpacked: Sequence[Unpacked | None] | None = None,
    ) -> list[Record | Outcome]:
        """With `alone`, that judges every record, whatever contract it names."""
        opened = [
            _opened(arrival, its, max_bytes)
            for arrival, its in zip(arrivals, unpacked or [None] * len(arrivals), strict=True)
        ]
        verdicts = [
            output if isinstance(output, Verdict) else _guarded(self._structure, record, output, alone)
            for record, output in opened
        ]
        return [
            self.conclude("structure", record, verdict, cut=len(record.arrival.value) > max_bytes)
            for (record, _), verdict in zip(opened, verdicts, strict=True)
        ]

    def judge(self, gate: RowGate, records: Sequence[Record], fetch: Fetch) -> list[Record | Outcome]:
        """`fetch` is called once for each round of the batch's judgings, and may raise `Unavailable`."""
        verdicts = resolve(records, [self._judging(gate, record) for record in records], fetch)
        return [
            self.conclude(gate, record, verdict) for record, verdict in zip(records, verdicts, strict=True)
        ]

    def judge_in_turn(
        self, gates: Sequence[RowGate], results: list[Record | Outcome], fetch: Fetch
    ) -> list[Record | Outcome]:
        """Take the records among `results` through several gates. Each result keeps its place."""
        for gate in gates:
            judged = iter(self.judge(gate, [each for each in results if isinstance(each, Record)], fetch))
            results = [next(judged) if isinstance(each, Record) else each for each in results]
        return results

    def effect(
        self,
        records: Sequence[Record],
        held: Mapping[str, KeyEntry],
        window: timedelta,
        *,
        whole: bool = True,
    ) -> tuple[list[Record | Outcome], dict[str, KeyEntry]]:
        """Returns each record's result, and the keys that the batch takes.

        Unless `held` is `whole`, a split response's calls have yet to pass `among_calls`, or the ledger.
        """
        results = []
        taken: dict[str, KeyEntry] = {}

        def holder_of(key: str) -> KeyEntry | None:
            return taken.get(key) or held.get(key)

        for record in records:
            try:
                verdict, entry = effect_gate.judge(record, holder_of, self.now, window)
            except Exception as error:
                verdict = verdict_on_fault(record, error)
            result = self.conclude("effect", record, self._late(record) or verdict)
            if whole and isinstance(result, Record):
                result = self.among_calls(result, held, taken)
            if isinstance(result, Record) and record.action_key:
                taken[record.action_key] = entry
            results.append(result)
        return results, taken

    def among_calls(
        self, record: Record, held: Mapping[str, KeyEntry], taken: dict[str, KeyEntry]
    ) -> Record | Outcome:
        """The effect gate's second step for a split response's call: by the key of that response's intent."""
        if record.split is None:
            return record
        key, entry = record.split.key, effect_gate.entry_of(record, self.now)
        holder = taken.get(key) or held.get(key)
        if verdict := self._late(record) or effect_gate.rewording(record, entry, effect_gate.takers(holder)):
            return outcome_by("effect", record, verdict)
        taken[key] = effect_gate.joining(entry, holder)
        return record

    def conclude(
        self, gate: GateName, record: Record, verdict: Verdict, *, cut: bool = False
    ) -> Record | Outcome:
        """The only place where a record gains what a gate has found."""
        entry = orjson.dumps({"gate": gate, "at": self._time, "fivegate": _VERSION, **verdict.used})
        record = replace(record, **(verdict.findings or {}), entries_json=(*record.entries_json, entry))
        return outcome_by(gate, record, verdict, cut=cut) if verdict.reasons else record

    def _structure(self, record: Record, output: Document, alone: Structure | None) -> Verdict:
        if alone is not None:
            return self._late(record) or alone.judge(record, output)
        name = record.envelope.contract
        if name is None or "@" not in name:
            return rejected("bad_envelope", "contract: must be given, as id@version", "/contract")
        if name not in self.catalog.contracts:
            versions = [each for each in self.catalog.contracts if each.startswith(name.split("@")[0] + "@")]
            return rejected(
                "unknown_contract", f"{name} is not published{suggestion(name, versions)}", "/contract"
            )
        contract = self.catalog.contract(name)
        if refusal := admission.refusal(record, contract.terms, self.catalog.retirements.get(name), self.now):
            return refusal
        verdict = self._late(record) or contract.structure.judge(record, output)
        verdict.used = {"contract_digest": contract.digest, **verdict.used}
        return verdict

    def _judging(self, gate: RowGate, record: Record) -> Judging:
        contract = self.catalog.contract(record.envelope.contract)
        if late := self._late(record):
            verdict = late
        elif gate == "policy":
            policy, trusted = (
                self.catalog.policy(contract.terms.policy),
                contract.view.trusted(record, self.now),
            )
            verdict = yield from policy.judge(record, trusted, contract.tables)
        else:
            judge = contract.semantics.judge if gate == "semantics" else contract.evidence.judge
            verdict = yield from judge(record, self.now)
        if verdict.reasons and self._asks_ledger and contract.terms.effect.system:
            return (yield from effect_gate.unless_done(record, verdict))
        return verdict

    def _late(self, record: Record) -> Verdict | None:
        deadline = record.envelope.deadline
        if deadline is None or self.now < deadline:
            return None
        reason = Reason("deadline_passed", "", f"the deadline was {format_time(deadline)}")
        return Verdict({}, [reason], "expired")


def outcome_by(gate: GateName, record: Record, verdict: Verdict, *, cut: bool = False) -> Outcome:
    outcome = Outcome.of(record, gate, verdict.outcome or REJECTION[gate], verdict.reasons, cut=cut)
    outcome.duplicate_of, outcome.receipt = verdict.duplicate_of, verdict.receipt
    return outcome


def _opened(arrival: Arrival, unpacked: Unpacked | None, max_bytes: int) -> tuple[Record, Document | Verdict]:
    """A new record, with the model's output or else why it goes no further."""
    try:
        if (size := len(arrival.value)) > max_bytes:
            record = Record(arrival, unpacked.open().envelope if unpacked else _NO_ENVELOPE)
            message = f"the submission has {size} bytes, and the limit is {max_bytes}"
            return record, rejected("limit_exceeded", message)
        envelope, output, reasons = (unpacked or Unpacked(arrival.value)).open()
    except Exception as error:
        record = Record(arrival, _NO_ENVELOPE)
        return record, verdict_on_fault(record, error)
    # A broken envelope may have lost its tenant, and a key without it would be another's.
    key = None if reasons and envelope.tenant is None else envelope.action_key
    return Record(arrival, envelope, key), Verdict({}, reasons) if reasons else output


def _guarded(judge: Callable[..., Verdict], record: Record, *more: object) -> Verdict:
    try:
        return judge(record, *more)
    except Exception as error:
        return verdict_on_fault(record, error)
