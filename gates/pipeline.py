"""Takes a batch of records through one gate. Kafka, `fivegate check` and the Python API all come here."""

from collections.abc import Callable, Mapping, Sequence
from datetime import datetime, timedelta
from functools import partial
from importlib.metadata import version
from typing import Literal

import orjson

from fivegate.gates.catalog import Catalog, Contract
from fivegate.gates.common import statements
from fivegate.gates.effect import gate as effect_gate
from fivegate.gates.rounds import resolve, verdict_on_fault
from fivegate.gates.semantics import chain
from fivegate.gates.semantics.command import Unbuildable, canonical
from fivegate.gates.structure import admission
from fivegate.gates.structure.gate import Structure
from fivegate.gates.structure.inputs import Unpacked
from fivegate.gates.verdict import PAUSE, Findings, Judging, Verdict, decided, rejected
from fivegate.schemas.mistakes import suggestion
from fivegate.schemas.records.outcome import REJECTION, Outcome, Reason
from fivegate.schemas.records.record import Arrival, Draft, GateName, KeyEntry, Record
from fivegate.schemas.records.rows import Fetch
from fivegate.schemas.records.submission import Envelope
from fivegate.schemas.values import format_time

RowGate = Literal["semantics", "evidence", "policy"]
ROW_GATES: tuple[RowGate, ...] = ("semantics", "evidence", "policy")

_NO_ENVELOPE = Envelope()
_NO_DRAFT = Draft(fault="the record has not passed the semantics gate")
_VERSION = version("fivegate")


class Pipeline:
    """The gates at one moment, with one set of contracts and policies."""

    def __init__(self, catalog: Catalog, now: datetime) -> None:
        self.catalog, self.now, self._time = catalog, now, format_time(now)

    def structure(
        self,
        arrivals: Sequence[Arrival],
        max_bytes: int,
        alone: Structure | None = None,
        unpacked: Sequence[Unpacked | None] | None = None,
    ) -> list[Record | Outcome]:
        """With `alone`, that judges every record, whatever contract it names."""
        records = [Record(arrival, _NO_ENVELOPE) for arrival in arrivals]
        judgings = [
            self._structure(record, max_bytes, alone, its)
            for record, its in zip(records, unpacked or [None] * len(records), strict=True)
        ]
        return [
            self.conclude("structure", record, verdict, cut=len(record.arrival.value) > max_bytes)
            for record, verdict in zip(records, resolve(records, judgings), strict=True)
        ]

    def judge(self, gate: RowGate, records: Sequence[Record], fetch: Fetch) -> list[Record | Outcome]:
        """`fetch` is called once for each round of the batch's judgings, and may raise `Unavailable`."""
        begin = {"semantics": self._semantics, "evidence": self._evidence, "policy": self._policy}[gate]
        verdicts = resolve(records, [self._unless_late(record, begin) for record in records], fetch)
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
        self, records: Sequence[Record], held: Mapping[str, KeyEntry], window: timedelta
    ) -> tuple[list[Record | Outcome], dict[str, KeyEntry]]:
        """Returns each record's result, and the keys that the batch takes."""
        results = []
        taken: dict[str, KeyEntry] = {}
        for record in records:
            key = record.action_key
            holder = (taken.get(key) or held.get(key)) if key else None
            try:
                verdict = self._late(record) or effect_gate.judge(record, holder, self.now, window)
            except Exception as error:
                verdict = verdict_on_fault(record, error)
            result = self.conclude("effect", record, verdict)
            if isinstance(result, Record) and key:
                taken[key] = KeyEntry(
                    verdict.used["command_digest"], record.id, record.arrival.origin, self.now
                )
            elif isinstance(result, Outcome) and holder and result.outcome == "duplicate":
                result.duplicate_of = {"id": holder.id, "origin": holder.origin.to_json()}
            results.append(result)
        return results, taken

    def conclude(
        self, gate: GateName, record: Record, verdict: Verdict, *, cut: bool = False
    ) -> Record | Outcome:
        if verdict.findings:
            for name, finding in verdict.findings.items():
                setattr(record, name, finding)
        entry = {"gate": gate, "at": self._time, "fivegate": _VERSION, **verdict.used}
        record.entries_json += (orjson.dumps(entry),)
        if not verdict.reasons:
            return record
        return Outcome.of(record, gate, verdict.outcome or REJECTION[gate], verdict.reasons, cut=cut)

    def _structure(
        self, record: Record, max_bytes: int, alone: Structure | None, unpacked: Unpacked | None
    ) -> Judging:
        if (size := len(record.arrival.value)) > max_bytes:
            if unpacked is not None:
                record.envelope = unpacked.open().envelope
            return rejected(
                "limit_exceeded", f"the submission has {size} bytes, and the limit is {max_bytes}"
            )
        record.envelope, output, reasons = (unpacked or Unpacked(record.arrival.value)).open()
        yield PAUSE
        # A broken envelope may have lost its tenant, and a key without it would be another's.
        if not reasons or record.envelope.tenant is not None:
            record.action_key = record.envelope.action_key
        if reasons:
            return Verdict({}, reasons)
        if alone is not None:
            return self._late(record) or (yield from alone.judge(record, output))
        contract = self._named_contract(record)
        if isinstance(contract, Verdict):
            return contract
        yield PAUSE
        verdict = self._late(record) or (yield from contract.structure.judge(record, output))
        verdict.used = {"contract_digest": contract.digest, **verdict.used}
        return verdict

    def _named_contract(self, record: Record) -> Contract | Verdict:
        envelope = record.envelope
        if envelope.contract is None or "@" not in envelope.contract:
            return rejected("bad_envelope", "contract: must be given, as id@version", "/contract")
        if envelope.contract not in self.catalog.contracts:
            id = envelope.contract.partition("@")[0]
            versions = [name for name in self.catalog.contracts if name.startswith(id + "@")]
            message = f"{envelope.contract} is not published{suggestion(envelope.contract, versions)}"
            return rejected("unknown_contract", message, "/contract")
        contract = self.catalog.contract(envelope.contract)
        if missing := [field for field in contract.needs if getattr(envelope, field) is None]:
            if "tenant" in missing:
                record.action_key = None
            return Verdict(
                {}, [Reason("bad_envelope", f"/{field}", f"{field}: is missing") for field in missing]
            )
        if contract.terms.effective_at and self.now < contract.terms.effective_at:
            message = f"{envelope.contract} takes effect at {format_time(contract.terms.effective_at)}"
            return rejected("contract_not_in_effect", message, "/contract")
        retirement, releases = self.catalog.retirements.get(envelope.contract), contract.terms.releases
        if retirement and (refusal := admission.if_retired(record, retirement)):
            return refusal
        if releases and (refusal := admission.if_other_release(record, releases)):
            return refusal
        return contract

    def _unless_late(self, record: Record, begin: Callable[[Contract, Record], Judging]) -> Judging:
        try:
            if verdict := self._late(record):
                return decided(verdict)
            return begin(self.catalog.contract(record.envelope.contract), record)
        except Exception as error:
            return decided(verdict_on_fault(record, error))

    def _semantics(self, contract: Contract, record: Record) -> Judging:
        # The label only says that a statement is worth looking for. The row is what counts.
        if record.arrival.replay_of:
            judging = self._semantics_with_statement(contract, record)
        else:
            judging = contract.judge_semantics(record, self.now)
        follows = contract.terms.follows
        return chain.judge(record, follows, judging) if follows else judging

    def _semantics_with_statement(self, contract: Contract, record: Record) -> Judging:
        judge = partial(contract.judge_semantics, now=self.now)
        verdict = yield from judge(record)
        if verdict.outcome != "abstained":
            return verdict
        return (yield from statements.consult(record, verdict, contract.claims, contract.structure, judge))

    def _evidence(self, contract: Contract, record: Record) -> Judging:
        return contract.evidence.judge(record, self.now)

    def _policy(self, contract: Contract, record: Record) -> Judging:
        draft = record.draft or _NO_DRAFT
        if draft.fault is not None:
            raise Unbuildable(draft.fault)
        variables = contract.view.trusted(record, self.now)
        variables["command"] = draft.command
        findings: Findings = {"command": canonical(draft.command), "plan": draft.plan}
        policy = self.catalog.policy(contract.terms.policy)
        judged = {} if policy.tables.isdisjoint(contract.tables) else record.rows
        return policy.judge(record, variables, findings, judged)

    def _late(self, record: Record) -> Verdict | None:
        deadline = record.envelope.deadline
        if deadline is None or self.now < deadline:
            return None
        reason = Reason("deadline_passed", "", f"the deadline was {format_time(deadline)}")
        return Verdict({}, [reason], "expired")
