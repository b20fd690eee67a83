"""A contract's own cases, in `cases.jsonl`."""

from contextlib import suppress
from datetime import UTC, datetime
from typing import Annotated

from pydantic import Field

from fivegate.authoring.folders import Folder, read_models
from fivegate.schemas.contracts.contract import ContractTerms
from fivegate.schemas.errors import SetupError
from fivegate.schemas.records.outcome import OutcomeName
from fivegate.schemas.values import Json, JsonObject, Model, Time, parse_time

CASES_FILE = "cases.jsonl"

_EARLIEST = datetime(2026, 1, 1, tzinfo=UTC)


class Case(Model):
    name: Annotated[str, Field(min_length=1)]
    outcome: OutcomeName
    reason: str | None = None
    command: Json = None
    now: Time | None = None
    submission: JsonObject

    def time(self, terms: ContractTerms) -> datetime:
        """Never the clock's, so that a case cannot go stale."""
        times = [terms.effective_at or _EARLIEST]
        sources = self.submission.get("sources")
        for source in sources if isinstance(sources, list) else ():
            # A case may spoil its sources on purpose.
            with suppress(ValueError, TypeError, KeyError):
                times.append(parse_time(source["retrieved_at"]))
        return self.now or max(times)


def read_cases(folder: Folder) -> dict[str, Case]:
    """By name. There are none if the file is absent."""
    path = folder.beside(CASES_FILE)
    cases: dict[str, Case] = {}
    for number, case in read_models(path, Case) if path.exists() else ():
        if case.name in cases:
            raise SetupError(f"{path}:{number}: an earlier case is also called '{case.name}'")
        # A file that was copied from the last version would otherwise go on testing that one.
        if case.submission.setdefault("contract", folder.name) != folder.name:
            raise SetupError(f"{path}:{number}: the submission names another contract; leave 'contract' out")
        cases[case.name] = case
    return cases
