"""`fivegate send`, `fivegate tail` and `fivegate status`."""

import sys
from itertools import chain, islice
from typing import Annotated

import orjson
import typer
from confluent_kafka.admin import OffsetSpec
from rich.table import Column, Table
from rich.text import Text

from fivegate.cli import terminal
from fivegate.cli.connect import connect, deploy
from fivegate.cli.lines import EachCallOption, read_submissions
from fivegate.cli.options import FileArgument, JsonOption, ProjectOption, SinceOption, project_root, start_of
from fivegate.schemas.errors import SetupError
from fivegate.schemas.mistakes import suggestion
from fivegate.schemas.outcome import OUTCOMES
from fivegate.schemas.record import GATES
from fivegate.store import files
from fivegate.streams import progress, sender
from fivegate.streams.cluster import INPUT, LEDGER_INPUT, RAW, Cluster
from fivegate.streams.reader import Reader

OutcomesArgument = Annotated[list[str] | None, typer.Argument(metavar="[OUTCOME]...", help="Default: all.")]


def send(
    context: typer.Context,
    file: FileArgument,
    each_call: EachCallOption = False,
    project: ProjectOption = None,
) -> None:
    """Publish a file of submissions, each keyed by its intent."""
    root = project_root(context, project)
    lines = ((number, value) for number, _, value in read_submissions(file, split=each_call))
    # A file that cannot be read should say so before a broker starts.
    first = list(islice(lines, 1))
    with connect(root, files.read_settings(root)) as (cluster, _):
        _create_topics_if_new(cluster)
        sent, failures = sender.send(cluster, chain(first, lines))
    for number, cause in sorted(failures.items()):
        terminal.err.print(f"{file}:{number}: not sent: {cause}")
    terminal.out.print(f"Sent {sent} to {cluster.name(RAW)}")
    raise typer.Exit(1 if failures else 0)


def tail(
    context: typer.Context,
    outcomes: OutcomesArgument = None,
    new: Annotated[
        bool, typer.Option("--new", help="Leave out the outcomes that are already there.")
    ] = False,
    follow: Annotated[bool, typer.Option(help="Wait for more outcomes, until stopped.")] = True,
    as_json: JsonOption = False,
    project: ProjectOption = None,
) -> None:
    """Print outcomes, and follow new ones as they come."""
    for outcome in outcomes or ():
        if outcome not in OUTCOMES:
            raise SetupError(f"there is no outcome '{outcome}'{suggestion(outcome, OUTCOMES)}")
    root = project_root(context, project)
    with connect(root, files.read_settings(root)) as (cluster, _), Reader(cluster) as reader:
        _create_topics_if_new(cluster)
        partitions = cluster.partitions(outcomes or OUTCOMES)
        ends = cluster.offsets(partitions)
        starts = ends if new else cluster.offsets(partitions, OffsetSpec.earliest())
        for message in reader.follow(starts) if follow else reader.read(starts, ends):
            if message is None:
                sys.stdout.flush()
            elif as_json:
                sys.stdout.buffer.write(cluster.outcomes.to_json(message) + b"\n")
            else:
                terminal.show_outcome(cluster.outcomes.read(message))


def status(
    context: typer.Context,
    since: SinceOption = "24h",
    as_json: JsonOption = False,
    project: ProjectOption = None,
) -> None:
    """Show each gate's workers and lag, and count recent outcomes."""
    start = start_of(since)
    root = project_root(context, project)
    with connect(root, files.read_settings(root)) as (cluster, _), Reader(cluster) as reader:
        inputs = {str(gate): INPUT[gate] for gate in GATES}
        if cluster.settings.systems:
            inputs["reconcile"] = LEDGER_INPUT["reconcile"]
        gates = {
            group: progress.gate_progress(cluster, reader, group, topic) for group, topic in inputs.items()
        }
        counts = progress.count_outcomes(cluster, reader, start)
    if as_json:
        totals = {outcome: reasons.total() for outcome, reasons in counts.items()}
        print(
            orjson.dumps(
                {"gates": {gate: each._asdict() for gate, each in gates.items()}, "outcomes": totals}
            ).decode()
        )
        return
    lags = Table("gate", Column("workers", justify="right"), Column("lag", justify="right"), box=None)
    for gate, each in gates.items():
        lags.add_row(gate, Text(str(each.workers), "" if each.workers else "red"), str(each.lag))
    recent = Table("outcome", Column(f"last {since}", justify="right"), "main reasons", box=None)
    for outcome, reasons in counts.items():
        main = ", ".join(f"{code} {count}" for code, count in reasons.most_common(3) if code)
        recent.add_row(Text(outcome, terminal.colour(outcome)), str(reasons.total()), Text(main))
    terminal.out.print(lags, "", recent)


def _create_topics_if_new(cluster: Cluster) -> None:
    """Only if new, since those who send and read may have no right to change topics."""
    if cluster.name(RAW) not in cluster.partition_counts():
        deploy(cluster, files.Definitions([], []))
