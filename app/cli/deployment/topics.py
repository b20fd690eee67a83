"""`fivegate topics`."""

import re
import shlex
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Annotated

import typer
from rich.text import Text

from fivegate.cli import terminal
from fivegate.cli.connect import connect
from fivegate.cli.options import JsonOption, ProjectOption, project_root
from fivegate.schemas.errors import SetupError
from fivegate.schemas.settings.project import Settings
from fivegate.store import files
from fivegate.streams.admin import acls, adoption
from fivegate.streams.admin.acls import Acl
from fivegate.streams.admin.feeds import feeds
from fivegate.streams.admin.registry import Registry
from fivegate.streams.kafka.cluster import CONTRACTS, KEYS, Cluster
from fivegate.streams.kafka.identity import Identity
from fivegate.streams.kafka.reader import Reader

app = typer.Typer(name="topics", help="The deployment's topics, and who may use them.", no_args_is_help=True)

_PRINCIPAL = re.compile(r"[A-Za-z]+:.+")
_SUBSCRIBER = re.compile(r"([^/=]+)/([^=]+)=(.+)")


@app.command("acls")
def show_acls(
    context: typer.Context,
    principal: Annotated[
        str, typer.Option(metavar="PATTERN", help="The principal of each of fivegate's roles.")
    ] = "User:fivegate-{role}",
    producer: Annotated[
        list[str] | None, typer.Option(metavar="PRINCIPAL", help="May submit. Can be repeated.")
    ] = None,
    waiting_producer: Annotated[
        list[str] | None,
        typer.Option(metavar="PRINCIPAL", help="May submit, and read everyone's outcomes. Can be repeated."),
    ] = None,
    consumer: Annotated[
        list[str] | None, typer.Option(metavar="PRINCIPAL", help="May read `accepted`. Can be repeated.")
    ] = None,
    subscriber: Annotated[
        list[str] | None,
        typer.Option(metavar="CONTRACT/GROUP=PRINCIPAL", help="May run that Subscriber. Can be repeated."),
    ] = None,
    apply: Annotated[bool, typer.Option("--apply", help="Create them, as Kafka's administrator.")] = False,
    as_json: JsonOption = False,
    project: ProjectOption = None,
) -> None:
    """Print the least that each role needs in Kafka, as a script for kafka-acls.sh."""
    root = project_root(context, project)
    settings = files.read_settings(root)
    cluster = Cluster(settings.kafka.servers or "", settings)
    own = acls.role_grants(cluster, _system_topics(root, settings))
    holders = [(role, principal.replace("{role}", role), grants) for role, grants in own.items()]
    holders += [("producer", each, acls.producer_grants(cluster)) for each in producer or ()]
    holders += [("producer", each, acls.waiting_producer_grants(cluster)) for each in waiting_producer or ()]
    holders += [("consumer", each, acls.consumer_grants(cluster)) for each in consumer or ()]
    for text in subscriber or ():
        if not (text.isprintable() and (parts := _SUBSCRIBER.fullmatch(text))):
            raise SetupError("--subscriber takes CONTRACT/GROUP=PRINCIPAL, as in triage/planner=User:billing")
        holders.append(("subscriber", parts[3], acls.subscriber_grants(cluster, parts[1], parts[2])))
    for _, name, _ in holders:
        if not (_PRINCIPAL.fullmatch(name) and name.isprintable()):
            raise SetupError(f"the principal '{name}' must have its type, as in User:orders")
    if "{role}" not in principal:
        terminal.err.print("All roles share one principal, so whoever holds it can skip a gate")

    if apply:
        if not cluster.servers:
            raise SetupError("the local broker has no ACLs; set kafka.servers or FIVEGATE_KAFKA")
        distinct = dict.fromkeys((name, grant) for _, name, grants in holders for grant in grants)
        acls.create(cluster, distinct)
        terminal.out.print(f"Kafka has all {len(distinct)} ACLs")
    elif as_json:
        terminal.show_json(
            {"role": role, "principal": name, **grant._asdict()}
            for role, name, grants in holders
            for grant in grants
        )
    else:
        print("#!/bin/sh\n# Takes the --bootstrap-server and --command-config of kafka-acls.sh.\nset -e")
        for role, name, grants in holders:
            print(f"\n# {role}", *_commands(name, grants), sep="\n")


@app.command()
def adopt(
    context: typer.Context,
    names: Annotated[list[str], typer.Argument(metavar="TOPIC...", help="In full, with the prefix.")],
    copies: Annotated[
        list[Path] | None,
        typer.Option(
            "--from", exists=True, dir_okay=False, help="A keys.db from another host. Can be repeated."
        ),
    ] = None,
    keep_offsets: Annotated[
        bool, typer.Option("--keep-offsets", help="They are copies, and you have set the groups' offsets.")
    ] = False,
    project: ProjectOption = None,
) -> None:
    """Go on with topics that were deleted or made again. The keys are rebuilt, and others read anew."""
    root = project_root(context, project)
    with connect(root, files.read_settings(root)) as (cluster, _), Reader(cluster) as reader:
        if copies and cluster.name(KEYS) not in names:
            raise SetupError(f"--from goes with {cluster.name(KEYS)}")
        rebuild = partial(_rebuild_keys, root, cluster, copies or [])
        adopted = adoption.adopt(
            cluster, Registry(cluster, reader), names, rebuild, keep_offsets=keep_offsets
        )
    submitted = {feed.topic for feed in feeds(cluster)}
    for name, identity in adopted.items():
        more = f". Its records' origins will name it {identity.mark(name)}" * (name in submitted)
        more += ". Run `fivegate publish`, with every version that is in use" * (
            name == cluster.name(CONTRACTS)
        )
        terminal.out.print(Text(f"Adopted {name}{more}"), soft_wrap=True)


def _rebuild_keys(root: Path, cluster: Cluster, named: list[Path], history: Sequence[Identity]) -> None:
    # SQLAlchemy is slow to import.
    from fivegate.streams.keys.rebuild import rebuild

    copies, counts = rebuild(root, cluster, history, named)
    sources = {"copies": f"workers' copies ({len(copies)})", "ledger": "the ledger", "outcomes": "accepted"}
    for source, words in sources.items():
        terminal.out.print(f"{counts.get(source, 0):>12,}  keys from {words}")
    terminal.out.print(
        "A key that only another host's worker knows is still missing. To add it, run this again with --from",
        soft_wrap=True,
    )


def _system_topics(root: Path, settings: Settings) -> list[str]:
    return [
        files.system_option(root, settings, name, "topic")
        for name, system in settings.systems.items()
        if system.adapter == "topic"
    ]


def _commands(principal: str, grants: list[Acl]) -> Iterator[str]:
    """The tool grants each operation on each resource, so resources with the same needs share a call."""
    operations = defaultdict(list)
    for grant in grants:
        resource = "--cluster" if grant.kind == "cluster" else f"--{grant.kind} {shlex.quote(grant.name)}"
        operations[resource, grant.prefixed].append(f"--operation {grant.operation}")
    resources = defaultdict(list)
    for (resource, prefixed), needed in operations.items():
        resources[" ".join(sorted(needed)) + " --resource-pattern-type prefixed" * prefixed].append(resource)
    for options, names in resources.items():
        start = f'kafka-acls.sh "$@" --add --allow-principal {shlex.quote(principal)} {options}'
        yield " \\\n    ".join([start, *names])
