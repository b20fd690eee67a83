"""`fivegate status`."""

from collections import Counter
from datetime import datetime

import typer
from rich.table import Column, Table
from rich.text import Text

from fivegate.cli import terminal
from fivegate.cli.connect import connect, observed
from fivegate.cli.deployment.traffic import ObservedOption
from fivegate.cli.options import JsonOption, ProjectOption, SinceOption, project_root, start_of
from fivegate.runtime.logs import plain
from fivegate.schemas.values import JsonObject
from fivegate.store import files
from fivegate.streams.admin import observation, progress
from fivegate.streams.kafka.cluster import RAW, Cluster
from fivegate.streams.kafka.reader import Reader

_MOST_CAUSES = 20


def status(
    context: typer.Context,
    since: SinceOption = "24h",
    observe: ObservedOption = False,
    as_json: JsonOption = False,
    project: ProjectOption = None,
) -> None:
    """Show each gate's workers and lag, count recent outcomes, and say what an observation would stop."""
    start = start_of(since)
    root = project_root(context, project)
    with connect(root, files.read_settings(root)) as (real, _):
        cluster = observed(root, real, asked=observe) or real
        report = _report(cluster, start)
        beside = None if cluster.observing else observation.last(root, real)
        if beside is not None and beside.name(RAW) in beside.partition_counts():
            report["observation"] = _report(beside, start)
    if as_json:
        terminal.show_json([report])
        return
    _show(report, since)
    if "observation" in report:
        terminal.out.line()
        _show(report["observation"], since)


def _report(cluster: Cluster, start: datetime) -> JsonObject:
    with Reader(cluster) as reader:
        gates, inputs = progress.of_groups(cluster, reader)
        tables = progress.awaited_tables(cluster, reader) if any(it.waiting for it in gates.values()) else []
        totals, causes = progress.count_outcomes(cluster, reader, start)
    return {
        "prefix": cluster.name(""),
        "observing": cluster.observing,
        "gates": {gate: each._asdict() for gate, each in gates.items()},
        "inputs": {topic: {"workers": each.workers, "lag": each.lag} for topic, each in inputs.items()},
        "waiting": tables,
        "outcomes": totals,
        "causes": causes,
    }


def _show(report: JsonObject, since: str) -> None:
    if report["observing"]:
        terminal.out.print(Text(f"Observed, with no effects, under {report['prefix']}\n", "bold"))
    lags = Table("gate", Column("workers", justify="right"), Column("lag", justify="right"), box=None)
    for gate, each in report["gates"].items():
        inputs = report["inputs"].items() if gate == "structure" else ()
        for name, its in [(gate, each), *((f"  {topic}", its) for topic, its in inputs)]:
            lags.add_row(name, Text(str(its["workers"]), "" if its["workers"] else "red"), str(its["lag"]))
    recent = Table("outcome", Column(f"last {since}", justify="right"), "main reasons", box=None)
    for outcome, total in report["outcomes"].items():
        codes = Counter[str]()
        for cause in report["causes"]:
            codes[cause["code"]] += cause["count"] if cause["outcome"] == outcome else 0
        main = ", ".join(f"{code} {count}" for code, count in codes.most_common(3) if count)
        recent.add_row(Text(outcome, terminal.colour(outcome)), str(total), Text(plain(main)))
    terminal.out.print(lags)
    for each in report["waiting"]:
        what = f"{each['records']} wait at {each['gate']} for the table '{plain(each['table'])}'"
        terminal.out.print(Text(f" {what}, since {terminal.spell(each['since'])}", "yellow"), soft_wrap=True)
    terminal.out.print("", recent)
    if report["observing"]:
        _show_stopped(report)


def _show_stopped(report: JsonObject) -> None:
    total = sum(report["outcomes"].values())
    stopped = total - report["outcomes"]["accepted"]
    terminal.out.print(Text(f"\n{stopped} of {total} would have been stopped", "bold"))
    for cause in report["causes"][:_MOST_CAUSES]:
        example = cause["example"]
        place = f" at {plain(example['path'])}" if example["path"] else ""
        line = Text.assemble(
            f"{cause['count']:>7}  ",
            (plain(cause["code"]), f"bold {terminal.colour(cause['outcome'])}"),
            (f"  {plain(cause['contract'] or '')}\n", "dim"),
            f"{'':9}such as {plain(example['id'])}{place}: {plain(example['message'])}",
        )
        terminal.out.print(line, soft_wrap=True)
