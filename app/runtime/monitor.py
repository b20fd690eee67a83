"""One port for all the workers of a `fivegate run`: /metrics, /healthz and /readyz."""

import logging
import socket
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer

from prometheus_client import CollectorRegistry, Metric, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily

from fivegate.runtime.status_socket import Question, StatusClient
from fivegate.schemas.errors import SetupError
from fivegate.schemas.values import Json
from fivegate.streams.telemetry.health import STALLED_SECONDS, LoopState

_PROBE_SECONDS, _SCRAPE_SECONDS = 1, 3
_TEXT = "text/plain; version=0.0.4; charset=utf-8"

log = logging.getLogger(__name__)


class Monitor:
    def __init__(self, stalled_seconds: float = STALLED_SECONDS) -> None:
        self._stalled_seconds = stalled_seconds
        self._workers: dict[str, StatusClient] = {}
        self._restarts: dict[str, int] = {}

    def connect(self, worker: str) -> socket.socket:
        """The end for a new process, which takes the place of any earlier one of that name."""
        ours, theirs = socket.socketpair()
        self._restarts[worker] = self._restarts.get(worker, -1) + 1
        if worker in self._workers:
            self._workers[worker].close()
        self._workers[worker] = StatusClient(ours)
        return theirs

    def close(self) -> None:
        for status in self._workers.values():
            status.close()

    def stalls(self) -> list[str]:
        """What a restart might mend."""
        found = []
        for worker, loops in self._ask_all("loops", _PROBE_SECONDS).items():
            if (seconds := self._workers[worker].silent_seconds) > self._stalled_seconds:
                found.append(f"{worker} has not answered for {seconds:.0f} s")
            found += [
                f"{worker}: {loop.name} has made no progress for {loop.silent_seconds:.0f} s"
                for loop in map(LoopState._make, loops or ())
                if loop.silent_seconds > self._stalled_seconds
            ]
        return found

    def hindrances(self) -> list[str]:
        """Whatever keeps a worker from working now."""
        found = [] if self._workers else ["the workers have not been started"]
        for worker, loops in self._ask_all("loops", _PROBE_SECONDS).items():
            if not loops:
                found.append(f"{worker} is starting, or does not answer")
            for loop in map(LoopState._make, loops or ()):
                if loop.waiting:
                    found.append(f"{worker}: {loop.name} is waiting, and the log says for what")
                elif not loop.started:
                    found.append(f"{worker}: {loop.name} is joining its group")
                elif loop.silent_seconds > self._stalled_seconds:
                    found.append(f"{worker}: {loop.name} has stalled")
        return found

    def collect(self) -> list[Metric]:
        """Each worker keeps series of its own, so that its restart is an ordinary reset of its counters."""
        up = GaugeMetricFamily("fivegate_worker_up", "Whether the worker answered.", labels=["worker"])
        restarts = CounterMetricFamily("fivegate_worker_restarts", "Workers replaced.", labels=["worker"])
        families: dict[str, Metric] = {}
        for worker, answer in self._ask_all("metrics", _SCRAPE_SECONDS).items():
            up.add_metric([worker], answer is not None)
            restarts.add_metric([worker], self._restarts[worker])
            for name, description, kind, samples in answer or ():
                family = families.setdefault(name, Metric(name, description, kind))
                for sample, labels, value in samples:
                    family.add_sample(sample, labels | {"worker": worker}, value)
        return [up, restarts, *families.values()]

    def _ask_all(self, question: Question, seconds: float) -> dict[str, Json]:
        workers = self._workers.copy()
        with ThreadPoolExecutor(len(workers) or 1) as pool:
            answers = pool.map(lambda status: status.ask(question, seconds), workers.values())
            return dict(zip(workers, answers, strict=True))


class _Server(ThreadingTCPServer):
    allow_reuse_address = daemon_threads = True

    def __init__(self, host: str, port: int, monitor: Monitor) -> None:
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        super().__init__((host, port), _Handler)
        self.monitor, self.registry = monitor, CollectorRegistry()
        self.registry.register(monitor)

    def handle_error(self, *_: object) -> None:
        log.debug("A request to the metrics port was broken off")


class _Handler(BaseHTTPRequestHandler):
    server: _Server
    timeout = 10

    def do_GET(self) -> None:
        match self.path.partition("?")[0]:
            case "/metrics":
                self._reply(200, generate_latest(self.server.registry))
            case "/healthz":
                self._judge(self.server.monitor.stalls())
            case "/readyz":
                self._judge(self.server.monitor.hindrances())
            case _:
                self._reply(404, b"There are /metrics, /healthz and /readyz.\n")

    def log_message(self, *_: object) -> None:
        pass

    def _judge(self, troubles: list[str]) -> None:
        self._reply(503 if troubles else 200, "\n".join([*(troubles or ["ok"]), ""]).encode())

    def _reply(self, status: int, body: bytes) -> None:
        self.send_response(status)
        self.send_header("Content-Type", _TEXT)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


@contextmanager
def serve(monitor: Monitor, host: str, port: int) -> Iterator[str]:
    """Gives the server's URL."""
    try:
        server = _Server(host, port, monitor)
    except (OSError, TypeError) as error:
        raise SetupError(
            f"cannot serve metrics on {host}, port {port} ({error}); change --metrics-host or --metrics-port"
        ) from None
    with server:
        threading.Thread(target=server.serve_forever, args=[0.1], daemon=True).start()
        try:
            yield f"http://{f'[{host}]' if ':' in host else host}:{server.server_address[1]}"
        finally:
            server.shutdown()
            monitor.close()
