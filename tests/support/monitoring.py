"""What watches a deployment: a real Prometheus, and a receiver of OTLP."""

import json
import socket
import subprocess
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from prometheus_client.parser import text_string_to_metric_families

from support import ROOT, program

ALERTS = ROOT / "helm/fivegate/files/alerts.yaml"
DASHBOARD = ROOT / "helm/fivegate/files/dashboard.json"

http = httpx.Client(trust_env=False, timeout=30)


class Scrape:
    def __init__(self, text):
        self.text = text
        self.samples = [each for family in text_string_to_metric_families(text) for each in family.samples]

    def values(self, name, **labels):
        return [s.value for s in self.samples if s.name == name and labels.items() <= s.labels.items()]

    def total(self, name, **labels):
        return sum(self.values(name, **labels))


@contextmanager
def prometheus(folder, target):
    """Scrapes `target`, with the chart's rules. Gives a function from a query to its result."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    settings = {
        "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
        "rule_files": [str(ALERTS)],
        "scrape_configs": [{"job_name": "fivegate", "static_configs": [{"targets": [target]}]}],
    }
    (folder / "prometheus.yml").write_text(json.dumps(settings))

    def query(expression):
        try:
            reply = http.post(f"http://{address}/api/v1/query", data={"query": expression})
        except httpx.ConnectError:
            assert process.poll() is None, "Prometheus has stopped"
            return []
        assert reply.status_code in (200, 503), reply.text
        return reply.json()["data"]["result"] if reply.status_code == 200 else []

    command = [program("prometheus"), "--config.file=prometheus.yml", "--storage.tsdb.path=data"]
    with subprocess.Popen(
        [*command, f"--web.listen-address={address}", "--log.level=error"], cwd=folder
    ) as process:
        try:
            yield query
        finally:
            process.kill()


class Collector(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Export)
        self.url, self.bodies, self.spans = f"http://127.0.0.1:{self.server_port}", [], []
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Export(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        self.server.bodies.append(body)
        for resource in ExportTraceServiceRequest.FromString(body).resource_spans:
            for span in (span for scope in resource.scope_spans for span in scope.spans):
                attributes = [*resource.resource.attributes, *span.attributes]
                self.server.spans.append(
                    {"name": span.name, "trace": span.trace_id.hex(), "id": span.span_id.hex()}
                    | {"parent": span.parent_span_id.hex()}
                    | {each.key: each.value.string_value for each in attributes}
                )
        self.send_response(200)
        self.send_header("Content-Length", "0")
        self.end_headers()

    def log_message(self, *_):
        pass
