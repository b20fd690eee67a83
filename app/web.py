"""What the roles that serve HTTP share."""

import socket
from collections.abc import Callable

import uvicorn
from starlette.types import ASGIApp

from fivegate.streams.kafka.stop import Stop


def listen(host: str, port: int) -> socket.socket:
    listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    # Connections inherit this. Without it, a reply's body waits 40 ms for its headers to be acknowledged.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def server_tasks(app: ASGIApp, listener: socket.socket, stop: Stop) -> list[Callable[[], None]]:
    """For `run_in_threads`."""
    # An access log would hold sign-in links and searches.
    config = uvicorn.Config(
        app,
        log_config=None,
        access_log=False,
        server_header=False,
        # Longer than a load balancer's, which could otherwise send a request as we hang up.
        timeout_keep_alive=75,
        timeout_graceful_shutdown=12,
    )
    server = uvicorn.Server(config)

    def close_on_stop() -> None:
        stop.sleep(float("inf"))
        server.should_exit = True

    return [lambda: server.run([listener]), close_on_stop]
