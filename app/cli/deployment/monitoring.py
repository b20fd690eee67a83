"""The options of `fivegate run` for metrics, probes and logs."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated, Literal

import typer

if TYPE_CHECKING:
    from fivegate.runtime.monitor import Monitor

# Metrics name tenants and need no password, so only this host sees them unless it is asked.
LOOPBACK = "127.0.0.1"

log = logging.getLogger(__name__)

PortOption = Annotated[
    int | None,
    typer.Option(
        "--metrics-port",
        envvar="FIVEGATE_METRICS_PORT",
        metavar="N",
        min=0,
        max=65535,
        help="Serve /metrics, /healthz and /readyz for all roles. 0 takes a free port.",
    ),
]
HostOption = Annotated[
    str,
    typer.Option(
        "--metrics-host",
        envvar="FIVEGATE_METRICS_HOST",
        metavar="ADDRESS",
        help="The address to serve them on. In a container: 0.0.0.0, or :: for IPv6.",
    ),
]
LogFormatOption = Annotated[
    Literal["text", "json"],
    typer.Option("--log-format", envvar="FIVEGATE_LOG_FORMAT", case_sensitive=False, help="How to log."),
]
LogLevelOption = Annotated[
    Literal["debug", "info", "warning", "error"],
    typer.Option(
        "--log-level",
        envvar="FIVEGATE_LOG_LEVEL",
        case_sensitive=False,
        help="What to log. With debug, a line for each outcome.",
    ),
]


@contextmanager
def monitored(host: str, port: int | None) -> Iterator["Monitor | None"]:
    if port is None:
        yield None
        return
    # Every other command starts sooner without Prometheus's library.
    from fivegate.runtime.monitor import Monitor, serve

    with serve(monitor := Monitor(), host, port) as url:
        log.info("Serving %s/metrics, /healthz and /readyz", url)
        yield monitor
