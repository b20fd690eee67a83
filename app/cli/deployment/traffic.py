"""`fivegate send` and `fivegate tail`."""

import sys
from itertools import chain, islice
from typing import Annotated

import typer
from confluent_kafka.admin import OffsetSpec

from fivegate.cli import terminal
from fivegate.cli.connect import connect, deploy, observed
from fivegate.cli.lines import EachCallOption, read_submissions
from fivegate.cli.options import FileArgument, JsonOption, ProjectOption, project_root
from fivegate.schemas.errors import SetupError
from fivegate.schemas.mistakes import suggestion
from fivegate.schemas.records.outcome import OUTCOMES
from fivegate.store import files
from fivegate.streams.kafka import sender
from fivegate.streams.kafka.cluster import RAW, Cluster
from fivegate.streams.kafka.reader import Reader

OutcomesArgument = Annotated[list[str] | None, typer.Argument(metavar="[OUTCOME]...", help="Default: all.")]
ObservedOption = Annotated[bool, typer.Option("--observe", help="Of this folder's last observation.")]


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
    observe: ObservedOption = False,
    as_json: JsonOption = False,
    project: ProjectOption = None,
) -> None:
    """Print outcomes, and follow new ones as they come."""
    for outcome in outcomes or ():
        if outcome not in OUTCOMES:
            raise SetupError(f"there is no outcome '{outcome}'{suggestion(outcome, OUTCOMES)}")
    root = project_root(context, project)
    with connect(root, files.read_settings(root)) as (real, _), Reader(real) as reader:
        cluster = observed(root, real, asked=observe) or real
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


def _create_topics_if_new(cluster: Cluster) -> None:
    """Only if new, since those who send and read may have no right to change topics."""
    if cluster.name(RAW) not in cluster.partition_counts():
        # An input's place is fixed when its group begins, which is for `run` or `publish` to decide.
        settings = cluster.settings.model_copy(update={"inputs": {}})
        deploy(Cluster(cluster.servers, settings), files.Definitions([], []))
