"""The `fivegate` command."""

import gc
import signal
import sys
from importlib.metadata import version
from io import TextIOWrapper
from typing import Annotated

import typer

from fivegate.cli import check, contract, demo, init, upload
from fivegate.cli.deployment import doctor, mcp, run, status, topics, traffic
from fivegate.cli.options import ProjectOption
from fivegate.cli.records import audit, budget, effects, erase, journal, replay, review, trace
from fivegate.cli.terminal import err
from fivegate.runtime.logs import plain
from fivegate.runtime.supervisor import CANNOT_RUN
from fivegate.schemas.errors import FivegateError, describe_bug

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
for command in (
    demo.demo,
    init.init,
    check.check,
    run.run,
    run.publish,
    mcp.mcp,
    traffic.send,
    traffic.tail,
    audit.audit,
    upload.upload,
    status.status,
    run.clear_observation,
    journal.overview,
    trace.trace,
    replay.replay,
    erase.erase,
    doctor.doctor,
    run.broker,
    init.editor_schemas,
):
    app.command()(command)
app.command("migrate")(run.migrate_database)
for group in (contract.app, review.app, effects.app, budget.app, topics.app, trace.defect_app, journal.app):
    app.add_typer(group)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"fivegate {version('fivegate')}")
        raise typer.Exit


@app.callback()
def _options(
    context: typer.Context,
    project: ProjectOption = None,
    _: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    """Five gates on Kafka between a model's raw output and everything that acts on it."""
    context.obj = project


def main() -> None:
    # Or what has been imported is scanned once more at the exit, which is a tenth of a short command's time.
    gc.freeze()
    # Unwind as on Ctrl-C, so that a local broker and temporary files are cleared away.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if isinstance(sys.stdout, TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app()
    except FivegateError as error:
        err.print(f"fivegate: {plain(str(error))}")
        sys.exit(CANNOT_RUN)
    except Exception as error:
        err.print(f"fivegate: internal error, please report it: {describe_bug(error)}")
        sys.exit(CANNOT_RUN)
