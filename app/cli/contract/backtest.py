"""`fivegate contract backtest`."""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from fivegate.cli.connect import connect
from fivegate.cli.contract.layout import counted, show_columns, show_line
from fivegate.cli.lines import read_lines
from fivegate.cli.options import JsonOption, ProjectOption, moment_of, project_root
from fivegate.cli.terminal import colour, show_json
from fivegate.gates.catalog import Catalog
from fivegate.gates.policy.gate import Policy
from fivegate.runtime.logs import plain
from fivegate.schemas.errors import SetupError
from fivegate.schemas.records.outcome import Outcome
from fivegate.schemas.records.record import Arrival, Origin
from fivegate.schemas.values import JsonObject
from fivegate.store import files
from fivegate.streams.admin.registry import Registry
from fivegate.streams.kafka.cluster import CONTRACTS
from fivegate.streams.kafka.reader import Reader

if TYPE_CHECKING:
    from fivegate.authoring.backtest import Difference, Recorded

NameArgument = Annotated[
    str | None, typer.Argument(metavar="[CONTRACT]", help="The candidate: ID or ID@VERSION, in the project.")
]
PolicyOption = Annotated[Path | None, typer.Option(metavar="FILE", help="A candidate policy.")]
FileOption = Annotated[
    Path | None, typer.Option("--file", metavar="FILE", help="Submissions to judge. Default: those on Kafka.")
]
SinceOption = Annotated[
    str | None, typer.Option(metavar="WHEN", help="A time, or how long ago, on the topic. Default: 24h.")
]
UntilOption = Annotated[str | None, typer.Option(metavar="WHEN", help="Likewise. Default: now.")]
AtOption = Annotated[
    str | None,
    typer.Option(metavar="WHEN", help="When to judge a file. Default: each line's newest source's time."),
]

_EXAMPLES = 3


def backtest(
    context: typer.Context,
    name: NameArgument = None,
    policy: PolicyOption = None,
    file: FileOption = None,
    since: SinceOption = None,
    until: UntilOption = None,
    at: AtOption = None,
    as_json: JsonOption = False,
    project: ProjectOption = None,
) -> None:
    """Show which recorded outcomes a candidate contract or policy would change. It has no effects.

    Exits with 1 if any would.
    """
    from fivegate.authoring.backtest import Backtest
    from fivegate.authoring.folders import find_folders
    from fivegate.authoring.history import from_topics

    if name is None and policy is None:
        raise SetupError("name a candidate: a contract, --policy FILE, or both")
    if (since or until) if file else at:
        raise SetupError("--since and --until are for the topic, and --at is for a --file")
    start = moment_of("--since", since or "24h")
    end = moment_of("--until", until) if until else None
    time = moment_of("--at", at) if at else None
    root = project_root(context, project)
    settings = files.read_settings(root)
    definitions = files.read_definitions(root, settings)
    contract = find_folders(root, [name])[0].load() if name else None
    policies = [files.read_policy(policy, settings)[0]] if policy else []
    with ExitStack() as stack:
        tables = stack.enter_context(closing(files.open_tables(root, settings)))
        if file is None:
            cluster, _ = stack.enter_context(connect(root, settings))
            reader = stack.enter_context(Reader(cluster))
            cluster.partitions([CONTRACTS])
            current = Registry(cluster, reader).catalog()
            history = from_topics(cluster, reader, start, end)
        else:
            current, history = _without(definitions, policies), _from_file(file, time)
        if contract and not current.has_policy(contract.terms.policy):
            policies.insert(0, definitions.catalog().policy(contract.terms.policy))
        trial = Backtest(current, contract, policies, settings)
        groups = _grouped(trial.differences(history, tables.fetch), as_json)
    if not trial.counts["judged"]:
        raise SetupError(
            f"the candidate applies to none of the {counted(trial.counts.total(), 'record')} found"
        )
    if file and contract and not policy and not groups and trial.named == {contract.terms.name}:
        raise SetupError(
            f"every record names {contract.terms.name}, so it was compared with itself; "
            "put the change in a new version, and keep the old one as it was"
        )
    if not as_json:
        _show(groups, trial.counts)
    raise typer.Exit(1 if groups else 0)


def _without(definitions: files.Definitions, candidates: list[Policy]) -> Catalog:
    """The project as it is without the candidate, which may already be among its policies."""
    others = [
        each for each in definitions.policies if each.document not in [it.document for it in candidates]
    ]
    catalog = replace(definitions, policies=others).catalog()
    for candidate in candidates:
        if len(others) < len(definitions.policies) and not catalog.has_policy(candidate.name):
            raise SetupError(
                f"the project has no other revision of the policy {candidate.name} to compare with; "
                "edit a copy of it, or leave out --file to compare with what is published"
            )
    return catalog


def _from_file(file: Path, at: datetime | None) -> "Iterator[Recorded]":
    from fivegate.authoring.history import time_of

    now = datetime.now(UTC)
    for number, line in read_lines(file):
        yield Arrival(Origin(plain(file.name), 0, number), at or time_of(line) or now, line), None


_Groups = dict[tuple[str, str, str], tuple[int, list[str]]]


def _grouped(differences: "Iterable[Difference]", as_json: bool) -> _Groups:
    """For each kind of change, its count and the ids of the first few records."""
    groups: _Groups = {}
    for each in differences:
        before, after = each.before, each.after
        if as_json:
            show_json(
                [{"id": before.id, "origin": before.origin, "before": _brief(before), "after": _brief(after)}]
            )
        old, new = ({reason.code for reason in side.reasons} for side in (before, after))
        why = (
            ", ".join(sorted(new - old) or [f"no {code}" for code in sorted(old - new)]) or "another command"
        )
        count, ids = groups.get((before.outcome, after.outcome, why), (0, []))
        groups[before.outcome, after.outcome, why] = count + 1, [*ids, before.id][:_EXAMPLES]
    return groups


def _brief(outcome: Outcome) -> JsonObject:
    return {"outcome": outcome.outcome, "reasons": outcome.reasons, "command": outcome.command}


def _show(groups: _Groups, counts: Counter[str]) -> None:
    changed = sum(count for count, _ in groups.values())
    others = f" ({counts['others']} more not the candidate's)" if counts["others"] else ""
    show_line((f"{changed} of {counted(counts['judged'], 'outcome')} would change", "bold"), others)
    if groups:
        show_line()
        headings = [(heading, "dim") for heading in ("records", "now", "would be", "why", "such as")]
        rows: list[list[str | tuple[str, str]]] = [
            [f"{count:>7}", (before, colour(before)), (after, colour(after)), why, ", ".join(ids)]
            for (before, after, why), (count, ids) in sorted(groups.items(), key=lambda item: -item[1][0])
        ]
        show_columns([headings, *rows])
