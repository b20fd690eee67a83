"""`fivegate mcp`."""

import asyncio
import logging
import threading
import time
from concurrent.futures import Future
from contextlib import ExitStack, closing
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from fivegate.cli.connect import connect, deploy_patiently
from fivegate.cli.deployment.run import load, require_running
from fivegate.cli.options import ProjectOption, project_root
from fivegate.runtime.logs import log_to_stderr
from fivegate.runtime.roles import RECONCILE, check_systems, migrate, unattended
from fivegate.runtime.supervisor import Supervisor
from fivegate.schemas.contracts.contract import ContractTerms
from fivegate.schemas.errors import SetupError
from fivegate.schemas.mistakes import validated
from fivegate.schemas.records.record import GATES
from fivegate.schemas.records.submission import Envelope
from fivegate.schemas.settings.project import Settings
from fivegate.store import files
from fivegate.streams.kafka.cluster import Cluster
from fivegate.streams.kafka.stop import Backoff, Stop

if TYPE_CHECKING:
    from fivegate.clients import Toolbox

_WORKERS = (*GATES, RECONCILE)
_JOINING_SECONDS = 20

log = logging.getLogger(__name__)


def mcp(
    context: typer.Context,
    tenant: Annotated[str | None, typer.Option(help="Whose calls these are.")] = None,
    actor: Annotated[str | None, typer.Option(help="Who makes them, and confirms them.")] = None,
    project: ProjectOption = None,
) -> None:
    """Serve the project's tools over MCP, on standard input and output, with the gates before them."""
    from fivegate.mcp.gateway import Agent, Gateway

    root = project_root(context, project)
    settings, definitions = load(root)
    _require_identity(validated(Envelope, {"tenant": tenant, "actor": actor}), definitions)
    if not settings.kafka.servers:
        check_systems(root, settings)
    log_to_stderr("mcp")
    stop, toolbox = Stop(), Future["Toolbox"]()
    toolbox.set_running_or_notify_cancel()
    gateway = Gateway(
        root,
        settings,
        lambda: asyncio.wrap_future(toolbox),
        lambda _: Agent(tenant, actor),
        lambda: None if toolbox.done() or settings.kafka.servers else _in_force(definitions),
    )

    def serve() -> None:
        try:
            asyncio.run(gateway.serve_stdio())
        finally:
            stop.requested = True

    # At once, since a client gives up on a handshake or a list of tools sooner than a broker may start.
    threading.Thread(target=serve, daemon=True).start()
    with closing(gateway):
        _keep_deployment(root, settings, definitions, toolbox, stop)


def _keep_deployment(
    root: Path, settings: Settings, definitions: files.Definitions, toolbox: "Future[Toolbox]", stop: Stop
) -> None:
    """On the local broker it also stands in for `fivegate run`, whenever no such command runs the workers."""
    from fivegate.clients import Toolbox

    with ExitStack() as stack:
        cluster, broker = stack.enter_context(connect(root, settings))
        stop.on_signals()
        supervisor = stack.enter_context(Supervisor([], root, cluster.servers, "warning"))
        if broker:
            deploy_patiently(cluster, definitions)
            migrate(root, settings)
            supervisor.add(unattended(root, _WORKERS))
        opened = Backoff(stop).retry(lambda: stack.enter_context(Toolbox(root)))
        ready_by = time.monotonic() + _JOINING_SECONDS
        while opened and not stop.requested:
            if not toolbox.done() and (not broker or time.monotonic() > ready_by or _have_joined(cluster)):
                toolbox.set_result(opened)
            if broker:
                supervisor.add(unattended(root, [each for each in _WORKERS if each not in supervisor.roles]))
            supervisor.tend()
            require_running(broker, root)
            stop.sleep(0.2)


def _in_force(definitions: files.Definitions) -> list[ContractTerms]:
    now, retirements = datetime.now(UTC), definitions.catalog().retirements
    ended = {name for name, terms in retirements.items() if terms.at and terms.at <= now}
    every = (each.terms for each in definitions.contracts)
    return [each for each in every if each.name not in ended and (each.effective_at or now) <= now]


def _have_joined(cluster: Cluster) -> bool:
    """Or the first call's wait could run out, and the model be told that it may have happened."""
    return all(map(cluster.members, _WORKERS))


def _require_identity(given: Envelope, definitions: files.Definitions) -> None:
    for terms in (each.terms for each in definitions.contracts if each.terms.structure.tools):
        for field in ("tenant", "actor"):
            if field in terms.needs and getattr(given, field) is None:
                raise SetupError(f"give --{field}, which {terms.name} needs")
