"""The five gates from Python, with no Kafka and no effects."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from os import PathLike
from pathlib import Path
from types import TracebackType
from typing import Any, Self

import jiter

from fivegate.gates.catalog import Catalog
from fivegate.gates.pipeline import ROW_GATES, Pipeline
from fivegate.gates.structure.gate import Structure
from fivegate.gates.structure.inputs import Unpacked
from fivegate.schemas.batches import in_parts
from fivegate.schemas.contracts.contract import StructureTerms
from fivegate.schemas.errors import SetupError
from fivegate.schemas.records.outcome import Outcome
from fivegate.schemas.records.record import Arrival, KeyEntry, Origin, Record
from fivegate.schemas.records.standing import Standing
from fivegate.schemas.settings.project import Settings
from fivegate.store import files
from fivegate.store.tables.reference import Tables

_DIRECT = Origin("check", 0, 0)


@dataclass(frozen=True)
class Project:
    """Make one with `load` or `for_schema`."""

    settings: Settings
    _catalog: Catalog
    _tables: Tables
    _alone: Structure | None = None
    _root: Path = Path()

    @classmethod
    def load(cls, folder: str | PathLike[str] = ".") -> Self:
        """Read a project's folder. A mistake in it raises `SetupError`, with the file and line."""
        root = Path(folder)
        settings = files.read_settings(root)
        definitions = files.read_definitions(root, settings)
        if not definitions.contracts:
            raise SetupError(f"{root.resolve()} has no contracts/<id>/<version>/contract.yaml")
        return cls(settings, definitions.catalog(), files.open_tables(root, settings), _root=root.absolute())

    @classmethod
    def for_schema(cls, schema: Mapping[str, Any] | bool) -> Self:
        """The structure gate alone: the schema as written, any tool's name, and no repairs."""
        terms = StructureTerms(schema=dict(schema) if isinstance(schema, Mapping) else schema)
        settings = Settings()
        return cls(
            settings, Catalog(), files.open_tables(Path(), settings), Structure(terms, as_written=True)
        )

    def for_any_tenant(self) -> Self:
        """For a contract's own cases, which come by no topic."""
        raw = self.settings.raw.model_copy(update={"tenants": None})
        return replace(self, settings=self.settings.model_copy(update={"raw": raw}))

    def check(self, submission: Mapping[str, Any] | str | bytes, *, now: datetime | None = None) -> Outcome:
        """Judge one submission. No key is remembered, so nothing is ever a duplicate.

        Raises `Unavailable` if a table cannot be read.
        """
        if now is not None and now.tzinfo is None:
            raise ValueError("now must have a time zone")
        now = now or datetime.now(UTC)
        return self.check_batch([Arrival(_DIRECT, now, as_bytes(submission))], {}, now)[0]

    def check_batch(
        self, arrivals: Sequence[Arrival], keys: dict[str, KeyEntry], now: datetime
    ) -> list[Outcome]:
        """Judge arrivals in order, as one batch. The keys that they take are added to `keys`."""
        pipeline = Pipeline(self._catalog, now)
        parts = in_parts(arrivals, (len(each.value) for each in arrivals), queries=not self._tables.in_memory)
        return [outcome for part in parts for outcome in self._judge(pipeline, part, keys)]

    def _judge(
        self, pipeline: Pipeline, arrivals: Sequence[Arrival], keys: dict[str, KeyEntry]
    ) -> list[Outcome]:
        limit, tenants = self.settings.max_submission_bytes, self.settings.raw.tenants
        # As on `raw`, or for a replay on `resubmissions`, which is bound to no tenant.
        unpacked = [
            Unpacked(each.value if len(each.value) <= limit else b"", (), None if each.replay_of else tenants)
            for each in arrivals
        ]
        results = pipeline.structure(arrivals, limit, self._alone, unpacked)
        if self._alone is not None:
            return [Outcome.of(r, "structure", "accepted") if isinstance(r, Record) else r for r in results]
        results = pipeline.judge_in_turn(ROW_GATES, results, self._tables.fetch)
        passing = [result for result in results if isinstance(result, Record)]
        judged, taken = pipeline.effect(passing, keys, self.settings.key_window)
        keys.update(taken)
        final = (
            Outcome.of(each, "effect", "accepted") if isinstance(each, Record) else each for each in judged
        )
        return [next(final) if isinstance(result, Record) else result for result in results]

    def standing(self, action_key: str) -> Standing | None:
        """Where an intent stands in the ledger, with its receipt. None if no attempt has got that far."""
        from fivegate.reconcile.ledger.ledger import open_ledger
        from fivegate.reconcile.operations.operating import standing

        with open_ledger(self._root, self.settings) as ledger:
            return standing(ledger, action_key)

    def close(self) -> None:
        """Close the connections to databases, if any were opened."""
        self._tables.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        self.close()


def as_bytes(submission: Mapping[str, Any] | str | bytes) -> bytes:
    """The bytes that a producer would send. NaN, huge integers and half surrogates stay, to be judged."""
    if isinstance(submission, bytes):
        return submission
    if isinstance(submission, str):
        return submission.encode(errors="surrogatepass")
    value = dict(submission) if isinstance(submission, Mapping) else submission
    try:
        return jiter.to_json(value)
    except (UnicodeEncodeError, RecursionError):
        return json.dumps(value).encode()
