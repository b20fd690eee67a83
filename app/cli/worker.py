"""The process that the supervisor starts for one role."""

import logging
import os
import socket
import sys
from pathlib import Path

from fivegate.cli import inquiry
from fivegate.cli.garbage import collect_rarely
from fivegate.cli.lifeline import die_with_parent
from fivegate.cli.roles import CONSOLE
from fivegate.cli.supervisor import CANNOT_RUN
from fivegate.cli.terminal import log_to_stderr
from fivegate.schemas.errors import SetupError, describe_bug
from fivegate.schemas.record import GATES
from fivegate.store import files
from fivegate.streams import observation
from fivegate.streams.cluster import Cluster
from fivegate.streams.stop import Stop
from fivegate.streams.telemetry.hooks import Telemetry
from fivegate.streams.telemetry.start import telemetry_on
from fivegate.streams.worker import run_worker

log = logging.getLogger("fivegate.worker")


def main(role: str, folder: str, level: str, log_format: str) -> int:
    stop = Stop().on_signals()
    collect_rarely()
    log_to_stderr(role, level, log_format)
    die_with_parent()
    try:
        cluster = Cluster(os.environ["FIVEGATE_KAFKA"], files.read_settings(Path(folder)))
        if observation.VARIABLE in os.environ:
            cluster = observation.resume(Path(folder), cluster)
        with telemetry_on(cluster, role, metrics=inquiry.VARIABLE in os.environ):
            _answer_supervisor(cluster.telemetry)
            if role in GATES:
                run_worker(role, Path(folder), cluster, stop)
            elif role == CONSOLE:
                from fivegate.console.serving import run_console

                # Where cores are short, the gates come first.
                os.nice(5)
                run_console(Path(folder), cluster, stop)
            else:
                # SQLAlchemy is slow to import, and a gate may never need it.
                from fivegate.reconcile.worker import run_reconciler

                run_reconciler(Path(folder), cluster, stop)
    except SetupError as error:
        log.error("%s", error)
        return CANNOT_RUN
    except Exception as error:
        log.error("Internal error: %s", describe_bug(error))
        return 1
    return 0


def _answer_supervisor(telemetry: Telemetry) -> None:
    if telemetry.meter:
        inquiry.answer_inquiries(
            socket.socket(fileno=int(os.environ[inquiry.VARIABLE])),
            {
                "loops": lambda: [pulse.state() for pulse in telemetry.pulses],
                "metrics": telemetry.meter.snapshot,
            },
        )


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
