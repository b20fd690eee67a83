"""The console as a company runs it: two replicas behind TLS, over a `Desk`, with no broker."""

import select
import socket
import socketserver
import ssl
import subprocess
import threading
from contextlib import ExitStack, contextmanager, suppress
from itertools import cycle

from fivegate.console.backend import Backend
from fivegate.console.sign_in import OidcDoor
from fivegate.console.site import build
from fivegate.schemas.settings.console import ConsoleSettings, OidcSettings
from fivegate.streams.kafka.cluster import Cluster


class _WithoutKafka(Backend):
    def require_up_to_date(self):
        pass


class _Proxy(socketserver.ThreadingTCPServer):
    """Ends TLS, and gives each connection to the next replica. It adds no header."""

    daemon_threads = True

    def __init__(self, tls, ports):
        super().__init__(("127.0.0.1", 0), None)
        self._tls, self._ports = tls, cycle(ports)

    def finish_request(self, request, _):
        with (
            suppress(OSError),
            self._tls.wrap_socket(request, server_side=True) as outer,
            socket.create_connection(("127.0.0.1", next(self._ports))) as inner,
        ):
            while True:
                source = outer if outer.pending() else select.select([outer, inner], [], [])[0][0]
                if not (data := source.recv(2**16)):
                    return
                (inner if source is outer else outer).sendall(data)


def self_signed(folder):
    key = "-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key.pem -out certificate.pem"
    command = ["openssl", "req", "-x509", *key.split(), "-subj", "/CN=127.0.0.1"]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(folder / "certificate.pem", folder / "key.pem")
    return tls


@contextmanager
def replicas(desk, tls, grants, **oidc):
    """Yields the proxy's address, and each replica's own."""
    import uvicorn

    with ExitStack() as stack:
        listeners = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(2)]
        ports = [each.getsockname()[1] for each in listeners]
        proxy = stack.enter_context(_Proxy(tls, ports))
        url = f"https://127.0.0.1:{proxy.server_address[1]}"
        oidc |= {"client_id": "fivegate", "client_secret": "secret", "cookie_secret": "c" * 32}
        console = ConsoleSettings.model_validate({"url": url, "oidc": oidc, "grants": grants})
        desk.ledger.settings = settings = desk.ledger.settings.model_copy(update={"console": console})
        judging = (lambda keys: desk.judging()[1](keys)), (lambda: desk.judging()[0])
        backend = _WithoutKafka(desk.root, Cluster("", settings), desk.ledger, desk.journal, *judging, dict)
        apps = (build(backend, OidcDoor(console, OidcSettings(**oidc)), port) for port in ports)
        servers = [uvicorn.Server(uvicorn.Config(app, log_config=None, ws="none")) for app in apps]
        for server, listener in zip(servers, listeners, strict=True):
            (thread := threading.Thread(target=server.run, args=([listener],))).start()
            stack.callback(thread.join)
        for server in servers:
            stack.callback(setattr, server, "should_exit", True)
        threading.Thread(target=proxy.serve_forever, args=(0.02,)).start()
        stack.callback(proxy.shutdown)
        yield url, [f"http://127.0.0.1:{port}" for port in ports]
