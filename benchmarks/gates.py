"""All five gates in one process, beside `json.loads` and `jsonschema` on the payload alone."""

import json
import statistics
import time
from collections.abc import Callable
from datetime import UTC, datetime

import jsonschema
from workload import EXAMPLE, submissions

from fivegate import Project
from fivegate.gates.structure.providers import read_response
from fivegate.runtime.garbage import collect_rarely
from fivegate.schemas.records.record import Arrival, Origin

RECORDS = 1000
ROUNDS = 15


def main() -> None:
    project = Project.load(EXAMPLE)
    values = [value for _, value in submissions(RECORDS, seed=1)]
    payloads = [read_response(each["format"], each["output"]).texts[0] for each in map(json.loads, values)]
    schema = json.loads((EXAMPLE / "contracts/maintenance-triage/1.0.0/schema.json").read_text())
    validator = jsonschema.Draft202012Validator(schema)

    def schema_alone() -> bool:
        return all(validator.is_valid(json.loads(payload)) for payload in payloads)

    def one_at_a_time() -> bool:
        return all(project.check(value).outcome == "accepted" for value in values)

    def in_batches() -> bool:
        now = datetime.now(UTC)
        arrivals = [
            Arrival(Origin("benchmark", 0, number), now, value) for number, value in enumerate(values)
        ]
        return all(outcome.outcome == "accepted" for outcome in project.check_batch(arrivals, {}, now))

    contenders = {
        "json.loads + jsonschema, payload alone": schema_alone,
        "five gates, Project.check": one_at_a_time,
        "five gates, in a batch": in_batches,
    }
    # As in the workers and `fivegate check`. It applies to every contender.
    collect_rarely()
    # Interleaved, so that a busy moment slows all alike.
    rounds = [[microseconds_each(run) for run in contenders.values()] for _ in range(ROUNDS)]
    medians = [statistics.median(times) for times in zip(*rounds, strict=True)]
    for name, median in zip(contenders, medians, strict=True):
        print(f"{name:<40}{median:7.0f} µs a record {medians[0] / median:6.1f}×")


def microseconds_each(run: Callable[[], bool]) -> float:
    began = time.process_time()
    if not run():
        raise SystemExit("a record was not accepted")
    return (time.process_time() - began) / RECORDS * 1e6


if __name__ == "__main__":
    main()
