"""Stand-ins for Prometheus and a collector, which cost the machine next to nothing themselves."""

import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, HTTPServer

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
