"""Takes a batch of records through one gate. Kafka, `fivegate check` and the Python API all come here."""

import logging
from collections.abc import Callable, Collection, Mapping, Sequence
from datetime import datetime, timedelta
from importlib.metadata import version
from typing import Literal, TypeAlias, TypeVar, cast

from fivegate.gates import admission, chain, effect, statements
from fivegate.gates.catalog import Catalog, Contract, Unusable
from fivegate.gates.command import Unbuildable, canonical
from fivegate.gates.inputs import Unpacked
from fivegate.gates.structure import Structure
from fivegate.gates.verdict import Findings, Inquiry, Verdict, rejected
from fivegate.schemas.errors import describe_bug
from fivegate.schemas.mistakes import suggestion
from fivegate.schemas.outcome import REJECTION, Outcome, Reason
from fivegate.schemas.record import Arrival, GateName, KeyEntry, Record
from fivegate.schemas.submission import Envelope
from fivegate.schemas.tables import RowKey, Rows
from fivegate.schemas.values import format_time

RowGate = Literal["semantics", "evidence", "policy"]
ROW_GATES: tuple[RowGate, ...] = ("semantics", "evidence", "policy")
Fetch: TypeAlias = Callable[[Collection[RowKey]], Rows]

_T = TypeVar("_T")
_NO_ENVELOPE = Envelope()
_VERSION = version("fivegate")

log = logging.getLogger(__name__)


class Sitting:
    """The gates at one moment, with one set of contracts and policies."""

    def __init__(self, catalog: Catalog, now: datetime) -> None:
        self.catalog, self.now, self._time = catalog, now, format_time(now)

    def structure(
        self,
        arrival: Arrival,
        max_bytes: int,
        alone: Structure | None = None,
        unpacked: Unpacked | None = None,
    ) -> Record | Outcome:
        """With `alone`, that judges every record, whatever contract it names."""
        record = Record(arrival, _NO_ENVELOPE)
        if len(arrival.value) > max_bytes:
            if unpacked is not None:
                record.envelope = unpacked.open().envelope
            message = f"the submission has {len(arrival.value)} bytes, and the limit is {max_bytes}"
            return self.conclude("structure", record, rejected("limit_exceeded", message), cut=True)
        verdict = _guarded(record, self._judge_structure, record, unpacked or Unpacked(arrival.value), alone)
        return self.conclude("structure", record, verdict)

    def judge(self, gate: RowGate, records: Sequence[Record], fetch: Fetch) -> list[Record | Outcome]:
        """`fetch` is called once for each round of the batch's inquiries, and may raise `Unavailable`."""
        steps = [self._late(record) or _guarded(record, self._ask, gate, record) for record in records]
        verdicts = resolve(records, steps, fetch)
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
            verdict = self._late(record) or _guarded(record, effect.judge, record, holder, self.now, window)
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
        record.new_entries.append({"gate": gate, "at": self._time, "fivegate": _VERSION, **verdict.used})
        if not verdict.reasons:
            return record
        return Outcome.of(record, gate, verdict.outcome or REJECTION[gate], verdict.reasons, cut=cut)

    def _judge_structure(self, record: Record, unpacked: Unpacked, alone: Structure | None) -> Verdict:
        record.envelope, output, reasons = unpacked.open()
        # A broken envelope may have lost its tenant, and a key without it would be another's.
        if not reasons or record.envelope.tenant is not None:
            record.action_key = record.envelope.action_key
        if reasons:
            return Verdict({}, reasons)
        if alone is not None:
            return self._late(record) or alone.judge(record, output)
        contract = self._named_contract(record)
        if isinstance(contract, Verdict):
            return contract
        verdict = self._late(record) or contract.structure.judge(record, output)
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

    def _ask(self, gate: RowGate, record: Record) -> Inquiry | Verdict:
        contract = self.catalog.contract(record.envelope.contract)
        if gate == "semantics" and contract.terms.follows:
            return chain.ask(record, contract.terms.follows, lambda: self._ask_semantics(contract, record))
        if gate == "semantics":
            return self._ask_semantics(contract, record)
        if gate == "evidence":
            return contract.evidence.ask(record, self.now)
        variables = contract.semantics.recall(record, self.now)
        variables["command"] = contract.command.build(variables)
        findings: Findings = {
            "command": canonical(variables["command"]),
            "plan": contract.planner.plan(variables),
        }
        return self.catalog.policy(contract.terms.policy).ask(record, variables, findings)

    def _ask_semantics(self, contract: Contract, record: Record) -> Inquiry | Verdict:
        step = contract.semantics.ask(record, self.now)
        # The label only says that a statement is worth looking for. The row is what counts.
        if record.arrival.replay_of and isinstance(step, Verdict) and step.outcome == "abstained":
            return statements.consult(
                record,
                step,
                contract.claims,
                contract.structure,
                lambda it: contract.semantics.ask(it, self.now),
            )
        return step

    def _late(self, record: Record) -> Verdict | None:
        deadline = record.envelope.deadline
        if deadline is None or self.now < deadline:
            return None
        reason = Reason("deadline_passed", "", f"the deadline was {format_time(deadline)}")
        return Verdict({}, [reason], "expired")


def resolve(records: Sequence[Record], steps: list[Inquiry | Verdict], fetch: Fetch) -> list[Verdict]:
    """Answer each record's inquiries, with one fetch a round for all of them."""
    while waiting := [(index, step) for index, step in enumerate(steps) if isinstance(step, Inquiry)]:
        needs = {key for _, inquiry in waiting for key in inquiry.needs}
        rows = fetch(needs) if needs else {}
        for index, inquiry in waiting:
            steps[index] = _guarded(records[index], inquiry.judge, rows)
    return cast(list[Verdict], steps)


def _guarded(record: Record, step: Callable[..., _T], *arguments: object) -> _T | Verdict:
    """A fault on one record, ours or a rule's, is that record's outcome and stops no other."""
    try:
        return step(*arguments)
    except Unbuildable as error:
        return rejected("rule_error", str(error))
    except Unusable as error:
        return rejected("internal_error", str(error))
    except Exception as error:
        log.error("Internal error on %s: %s", record.arrival.origin, describe_bug(error))
        return rejected("internal_error", f"fivegate failed on this record ({type(error).__name__})")
