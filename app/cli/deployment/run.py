"""`fivegate run`, `fivegate publish` and `fivegate broker`."""

import logging
import os
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated

import typer

from fivegate.cli import terminal
from fivegate.cli.connect import connect, deploy, deploy_patiently, local_broker
from fivegate.cli.deployment import monitoring
from fivegate.cli.options import ProjectOption, project_root, start_of
from fivegate.runtime.logs import log_to_stderr
from fivegate.runtime.roles import API, CONSOLE, RECONCILE, ROLES, check_systems, default_roles, migrate
from fivegate.runtime.supervisor import Supervisor
from fivegate.schemas.errors import SetupError
from fivegate.schemas.mistakes import suggestion
from fivegate.schemas.records.record import GATES
from fivegate.schemas.settings.project import Settings
from fivegate.store import files
from fivegate.streams.admin import observation
from fivegate.streams.kafka.stop import Backoff, Stop
from fivegate.streams.local import LocalBroker

log = logging.getLogger(__name__)

RolesArgument = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="[ROLE]...", help=f"Any of: {', '.join(ROLES)}. Default: all that the project needs."
    ),
]
ObserveOption = Annotated[
    bool, typer.Option("--observe", help="Judge live traffic under a prefix of its own, with no effects.")
]
RewindOption = Annotated[
    str | None, typer.Option("--since", metavar="DURATION", help="With --observe: start this far back.")
]
SetupOption = Annotated[
    bool, typer.Option(help="Publish and migrate first. Without, the workers need no right to do either.")
]


def run(
    context: typer.Context,
    roles: RolesArgument = None,
    observe: ObserveOption = False,
    since: RewindOption = None,
    metrics_port: monitoring.PortOption = None,
    metrics_host: monitoring.HostOption = monitoring.LOOPBACK,
    log_format: monitoring.LogFormatOption = "text",
    log_level: monitoring.LogLevelOption = "info",
    setup: SetupOption = True,
    project: ProjectOption = None,
) -> None:
    """Create the topics, publish the project's contracts, and run the workers until stopped."""
    for role in roles or ():
        if role not in ROLES:
            raise SetupError(f"there is no role '{role}'{suggestion(role, ROLES)}")
    if observe and roles:
        raise SetupError("--observe runs the five gates and nothing else, so it takes no roles")
    if observe and not setup:
        raise SetupError("--observe makes topics of its own, so it cannot go with --no-setup")
    if since and not observe:
        raise SetupError("--since goes with --observe; an input's 'start' says where a deployment begins")
    start = start_of(since) if since else None
    root = project_root(context, project)
    settings, definitions = load(root)
    roles = [*GATES] if observe else roles or default_roles(settings, definitions)
    log_to_stderr("run", log_level, log_format)
    if RECONCILE in roles:
        check_systems(root, settings)
    if CONSOLE in roles:
        files.oidc_settings(root, settings)
    if API in roles:
        files.api_clients(root, settings)
    with (
        observation.exclusively(root) if observe else nullcontext(),
        monitoring.monitored(metrics_host, metrics_port) as monitor,
        connect(root, settings) as (cluster, broker),
    ):
        if observe:
            cluster = observation.begin(root, cluster, start)
            os.environ[observation.VARIABLE] = "1"
            log.info("Observing %s, under %s", ", ".join(cluster.settings.inputs), cluster.name(""))
        stop = Stop().on_signals()
        if setup:
            for name in Backoff(stop).retry(lambda: deploy(cluster, definitions)) or ():
                log.info("Published %s", name)
        has_tools = API in roles and any(each.terms.structure.tools for each in definitions.contracts)
        has_database = has_tools or {RECONCILE, CONSOLE} & {*roles}
        if setup and has_database and Backoff(stop).retry(lambda: migrate(root, settings)):
            log.info("Migrated the database")
        if stop.requested:
            return
        with Supervisor(roles, root, cluster.servers, log_level, log_format, monitor) as supervisor:
            log.info("Running %s, on Kafka at %s", ", ".join(roles), cluster.servers)
            while not stop.requested:
                supervisor.tend()
                require_running(broker, root)
                stop.sleep(0.2)
    log.info("Stopped")


def publish(context: typer.Context, project: ProjectOption = None) -> None:
    """Create the topics and publish the project's contracts and policies. Running gates pick them up."""
    root = project_root(context, project)
    settings, definitions = load(root)
    with connect(root, settings) as (cluster, _):
        published = deploy_patiently(cluster, definitions)
    terminal.out.print("\n".join(f"Published {name}" for name in published) or "Nothing new to publish")


def clear_observation(context: typer.Context, project: ProjectOption = None) -> None:
    """Delete the topics and groups of this folder's last `run --observe`."""
    root = project_root(context, project)
    with observation.exclusively(root), connect(root, files.read_settings(root)) as (cluster, _):
        cleared = observation.clear(root, cluster)
    terminal.out.print("Deleted the observation" if cleared else "There is no observation to delete")


def migrate_database(context: typer.Context, project: ProjectOption = None) -> None:
    """Create or upgrade fivegate's own tables. `fivegate run` does so too."""
    root = project_root(context, project)
    changed = migrate(root, files.read_settings(root))
    terminal.out.print("Migrated the database" if changed else "The database is up to date")


def broker(context: typer.Context, project: ProjectOption = None) -> None:
    """Run a local Apache Kafka until stopped. The first line of output is its address."""
    root = project_root(context, project)
    with local_broker(root) as local:
        stop = Stop().on_signals()
        print(local.address, flush=True)
        while not stop.requested:
            require_running(local, root)
            stop.sleep(0.2)


def load(root: Path) -> tuple[Settings, files.Definitions]:
    """Find every mistake in the project's files before anything starts."""
    settings = files.read_settings(root)
    definitions = files.read_definitions(root, settings)
    if not (definitions.contracts or definitions.policies or settings.kafka.servers):
        raise SetupError(f"{root.resolve()} has no contracts/<id>/<version>/contract.yaml")
    files.open_tables(root, settings).close()
    return settings, definitions


def require_running(local: LocalBroker | None, root: Path) -> None:
    if local is not None and not local.running:
        raise SetupError(f"the local broker has died; its log is in {files.state_folder(root) / 'broker'}")
