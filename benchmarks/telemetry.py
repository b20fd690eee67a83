"""What metrics and traces cost. Prometheus and the collector are stand-ins, which cost next to nothing."""

import argparse
import socket
import statistics
import tempfile
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

from rig import cpu_seconds, start_gates

from fivegate.streams.local import LocalBroker

ROUNDS = 16
SCRAPE_SECONDS = 5


class Sink(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        self.server.exports += bool(self.rfile.read(int(self.headers["Content-Length"])))
        self.send_response(200)
        self.end_headers()

    def log_message(self, *_: object) -> None:
        pass


@contextmanager
def watching() -> Iterator[dict[str, str]]:
    """Gives the environment in which `fivegate run` is watched."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    done, scrapes = threading.Event(), []

    def scrape() -> None:
        while not done.wait(SCRAPE_SECONDS):
            with suppress(OSError):
                connection = HTTPConnection("127.0.0.1", port)
                connection.request("GET", "/metrics")
                scrapes.append(b"fivegate_outcomes_total" in connection.getresponse().read())

    with HTTPServer(("127.0.0.1", 0), Sink) as sink:
        sink.exports = 0
        for work in (sink.serve_forever, scrape):
            threading.Thread(target=work, daemon=True).start()
        yield {
            "FIVEGATE_METRICS_PORT": str(port),
            "OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{sink.server_port}",
        }
        done.set()
        sink.shutdown()
    if not (any(scrapes) and sink.exports):
        raise SystemExit("no metrics or no spans came, so the comparison is void; give more --records")


def compare(stack: ExitStack, servers: str, folder: Path, records: int) -> None:
    """Each goes first in half of the rounds."""
    deployments = {
        "telemetry off": start_gates(stack, servers, folder, "off."),
        "telemetry on": start_gates(stack, servers, folder, "on.", **stack.enter_context(watching())),
    }
    rates, costs = ({name: [] for name in deployments} for _ in range(2))
    for line, _ in deployments.values():
        line.records_a_second(5000)
    for number in range(ROUNDS):
        for name in sorted(deployments, reverse=bool(number % 2)):
            line, supervisor = deployments[name]
            before = cpu_seconds(supervisor, *supervisor.children())
            rates[name].append(line.records_a_second(records))
            costs[name].append((cpu_seconds(supervisor, *supervisor.children()) - before) / records * 1e6)
    print(f"{'':<22}{'records/s':>10}{'CPU µs a record':>17}")
    for name in deployments:
        print(f"{name:<22}{statistics.median(rates[name]):10.0f}{statistics.median(costs[name]):17.0f}")
    ratios = [on / off for off, on in zip(*rates.values(), strict=True)]
    print(f"\nOn over off: {statistics.median(ratios):.1%} (rounds: {min(ratios):.0%} to {max(ratios):.0%})")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--records", type=int, default=8_000, help="the backlog of each round")
    records = parser.parse_args().records
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        compare(stack, stack.enter_context(LocalBroker(folder / "broker")).address, folder, records)


if __name__ == "__main__":
    main()
