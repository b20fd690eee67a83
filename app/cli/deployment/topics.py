"""`fivegate topics`."""

import re
import shlex
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer

from fivegate.cli import terminal
from fivegate.cli.options import JsonOption, ProjectOption, project_root
from fivegate.schemas.errors import SetupError
from fivegate.schemas.settings.project import Settings
from fivegate.store import files
from fivegate.streams.admin import acls
from fivegate.streams.admin.acls import Acl
from fivegate.streams.kafka.cluster import Cluster

app = typer.Typer(name="topics", help="Who may use the deployment's topics.", no_args_is_help=True)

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
