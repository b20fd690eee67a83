"""The process that the supervisor starts for one role."""

import logging
import os
import sys
import threading
from pathlib import Path
from typing import cast

from fivegate.cli.garbage import collect_rarely
from fivegate.cli.supervisor import CANNOT_RUN
from fivegate.cli.terminal import log_to_stderr
from fivegate.schemas.errors import SetupError, describe_bug
from fivegate.schemas.record import GateName
from fivegate.store import files
from fivegate.streams.cluster import Cluster
from fivegate.streams.stop import Stop
from fivegate.streams.worker import run_worker

log = logging.getLogger("fivegate.worker")


def main(role: str, folder: str, level: str) -> int:
    stop = Stop().on_signals()
    collect_rarely()
    log_to_stderr(role, int(level))
    threading.Thread(target=_die_with_supervisor, daemon=True).start()
    try:
        cluster = Cluster(os.environ["FIVEGATE_KAFKA"], files.read_settings(Path(folder)))
        run_worker(cast(GateName, role), Path(folder), cluster, stop)
    except SetupError as error:
        log.error("%s", error)
        return CANNOT_RUN
    except Exception as error:
        log.error("Internal error: %s", describe_bug(error))
        return 1
    return 0


def _die_with_supervisor() -> None:
    """The supervisor holds the other end of standard input, and never writes to it."""
    os.read(sys.stdin.fileno(), 1)
    os._exit(1)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
