"""`fivegate check`."""

import sys
from collections import Counter
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated

import orjson
import typer

from fivegate.cli import terminal
from fivegate.cli.lines import STANDARD_INPUT, EachCallOption, read_submissions
from fivegate.cli.options import FileArgument, JsonOption, ProjectOption, moment_of, project_root
from fivegate.project import Project
from fivegate.runtime.garbage import collect_rarely
from fivegate.runtime.logs import plain
from fivegate.schemas.records.record import BATCH_BYTES, BATCH_RECORDS, Arrival, KeyEntry, Origin
from fivegate.store import files

SchemaOption = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Run the structure gate alone, with this JSON Schema.")
]
AtOption = Annotated[
    str | None,
    typer.Option("--at", metavar="TIME", help="Judge as at this time, with its zone, or this long ago."),
]


def check(
    context: typer.Context,
    file: FileArgument,
    schema: SchemaOption = None,
    each_call: EachCallOption = False,
    at: AtOption = None,
    as_json: JsonOption = False,
    project: ProjectOption = None,
) -> None:
    """Judge a file of submissions, with no Kafka and no effects.

    Exits with 0 if all were accepted, 1 if some were not, and 2 if it could not run.
    """
    moment = None if at is None else moment_of("--at", at)
    if schema is None:
        gates = Project.load(project_root(context, project))
    else:
        with files.placed_in_schema(schema, ("schema",)):
            gates = Project.for_schema(files.read_schema(schema))
    collect_rarely()
    keys: dict[str, KeyEntry] = {}
    counts: Counter[str] = Counter()
    with gates:
        for batch in _batches(file, each_call, moment):
            for outcome in gates.check_batch(batch, keys, moment or datetime.now(UTC)):
                counts[outcome.outcome] += 1
                if as_json:
                    sys.stdout.buffer.write(outcome.to_json() + b"\n")
                else:
                    terminal.show_outcome(orjson.loads(outcome.to_json()))
            sys.stdout.flush()
    if not as_json:
        terminal.out.print(f"\n{terminal.tally(counts)}", soft_wrap=True)
    raise typer.Exit(0 if counts.total() == counts["accepted"] else 1)


def _batches(file: Path, each_call: bool, moment: datetime | None) -> Iterator[list[Arrival]]:
    # Whoever writes to a pipe may be waiting for each answer.
    most = BATCH_RECORDS if file != STANDARD_INPUT and file.is_file() else 1
    name = "stdin" if file == STANDARD_INPUT else plain(file.name)
    batch, size = [], 0
    for number, place, line in read_submissions(file, split=each_call):
        batch.append(Arrival(Origin(name, place, number), moment or datetime.now(UTC), line))
        size += len(line)
        if len(batch) >= most or size >= BATCH_BYTES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch
