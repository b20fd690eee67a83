"""The process that the supervisor starts for one role."""

import logging
import os
import socket
import sys
from collections.abc import Callable
from pathlib import Path

from fivegate.runtime import status_socket
from fivegate.runtime.garbage import collect_rarely
from fivegate.runtime.logs import log_to_stderr
from fivegate.runtime.parent_watch import die_with_parent
from fivegate.runtime.roles import API, CONSOLE
from fivegate.runtime.supervisor import CANNOT_RUN
from fivegate.schemas.errors import SetupError, describe_bug
from fivegate.schemas.records.record import GATES
from fivegate.schemas.values import Json
from fivegate.store import files
from fivegate.streams.admin import observation
from fivegate.streams.kafka.cluster import Cluster
from fivegate.streams.kafka.stop import Stop
from fivegate.streams.metering.start import telemetry_on
from fivegate.streams.stages.worker import run_worker
from fivegate.streams.telemetry.hooks import Telemetry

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
        with telemetry_on(cluster, role, metrics=status_socket.VARIABLE in os.environ) as meter:
            if meter:
                _answer_supervisor(cluster.telemetry, meter.snapshot)
            if role in GATES:
                run_worker(role, Path(folder), cluster, stop)
            elif role == CONSOLE:
                from fivegate.console.serving import run_console

                # Where cores are short, the gates come first.
                os.nice(5)
                run_console(Path(folder), cluster, stop)
            elif role == API:
                from fivegate.api.serving import run_api

                run_api(Path(folder), cluster, stop)
            else:
                # SQLAlchemy is slow to import, and a gate may never need it.
                from fivegate.reconcile.worker import run_reconciler

                run_reconciler(Path(folder), cluster, stop, meter)
    except SetupError as error:
        log.error("%s", error)
        return CANNOT_RUN
    except Exception as error:
        log.error("Internal error: %s", describe_bug(error))
        return 1
    return 0


def _answer_supervisor(telemetry: Telemetry, metrics: Callable[[], Json]) -> None:
    status_socket.serve_status(
        socket.socket(fileno=int(os.environ[status_socket.VARIABLE])),
        {"loops": lambda: [pulse.state() for pulse in telemetry.pulses], "metrics": metrics},
    )


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
