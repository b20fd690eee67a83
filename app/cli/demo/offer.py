"""The demo's last step, on a terminal: the console, over all that the demo has just done."""

import sys
from concurrent.futures import ThreadPoolExecutor

import typer
from rich.text import Text

from fivegate.cli.demo.example import Example
from fivegate.cli.terminal import out
from fivegate.runtime.roles import RECONCILE, migrate
from fivegate.runtime.supervisor import Supervisor
from fivegate.streams.kafka.cluster import Cluster
from fivegate.streams.kafka.stop import Stop


def offer_console(project: Example, cluster: Cluster, gates: Supervisor, *, has_reconciler: bool) -> None:
    if not (out.is_terminal and sys.stdin.isatty()):
        return
    try:
        if not typer.confirm("\nOpen the console, to review, trace and replay these?", default=True):
            return
    except typer.Abort:
        return
    from fivegate.console.serving import run_console

    migrate(project.root, cluster.settings)
    stop, links = Stop().on_signals(), []

    def show(link: str) -> None:
        links.append(link)
        title = "Sign in with this one-time link" if len(links) == 1 else "To sign in again"
        out.print(Text.assemble(f"\n{title}. Ctrl-C ends the demo.\n", (link, "bold")), soft_wrap=True)

    roles = [] if has_reconciler else [RECONCILE]
    with (
        Supervisor(roles, project.root, cluster.servers, "error") as more,
        ThreadPoolExecutor(1) as pool,
    ):
        console = pool.submit(run_console, project.root, cluster, stop, project.script.reviewers, show)
        try:
            while not (stop.requested or console.done()):
                gates.tend()
                more.tend()
                stop.sleep(0.2)
        finally:
            stop.requested = True
    console.result()
