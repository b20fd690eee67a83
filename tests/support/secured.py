"""A real broker as production has it: TLS, SCRAM or OAuth, and nothing allowed without an ACL."""

import base64
import json
import os
import subprocess
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from confluent_kafka.admin import (
    AdminClient,
    ScramCredentialInfo,
    ScramMechanism,
    UserScramCredentialUpsertion,
)

from fivegate.streams.local.launch import java_command
from fivegate.streams.local.settings import STARTED_LINE, server_properties

from support import free_port
from support.waits import eventually

# The broker is its own client on the other two listeners, where it has no name.
_SECURITY = """
listeners=CLIENTS://{address},INSIDE://{inside},CONTROLLER://{controller}
advertised.listeners=CLIENTS://{address},INSIDE://{inside}
listener.security.protocol.map=CLIENTS:SASL_SSL,INSIDE:PLAINTEXT,CONTROLLER:PLAINTEXT
inter.broker.listener.name=INSIDE
sasl.enabled.mechanisms=SCRAM-SHA-512,OAUTHBEARER
listener.name.clients.scram-sha-512.sasl.jaas.config={modules}.scram.ScramLoginModule required;
listener.name.clients.oauthbearer.sasl.jaas.config={modules}.oauthbearer.OAuthBearerLoginModule required;
ssl.keystore.type=PEM
ssl.keystore.location=keystore.pem
authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer
super.users=User:admin;User:ANONYMOUS
"""


def password(user):
    return f"PASSWORD-of-{user}"


def variables(client):
    return {
        f"FIVEGATE_KAFKA_CLIENT_{name.upper().replace('.', '_')}": value for name, value in client.items()
    }


class SecuredKafka:
    def __init__(self, address, certificate):
        self.address, self.certificate = address, certificate

    def client(self, user):
        return {
            "security.protocol": "SASL_SSL",
            "ssl.ca.pem": self.certificate,
            "sasl.mechanism": "SCRAM-SHA-512",
            "sasl.username": user,
            "sasl.password": password(user),
        }

    def config(self, user):
        return {"bootstrap.servers": self.address, "log_level": 0, **self.client(user)}

    def add_users(self, users):
        admin, info = (
            AdminClient(self.config("admin")),
            ScramCredentialInfo(ScramMechanism.SCRAM_SHA_512, 4096),
        )
        changes = [UserScramCredentialUpsertion(user, info, password(user).encode()) for user in users]
        for future in admin.alter_user_scram_credentials(changes).values():
            future.result()


@contextmanager
def secured_kafka(folder, more_properties=""):
    """Classes in `folder` are on its class path."""

    def run(*command):
        subprocess.run(command, cwd=folder, check=True, capture_output=True)

    key = "-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key.pem -out certificate.pem"
    run(
        "openssl",
        "req",
        "-x509",
        *key.split(),
        "-subj",
        "/CN=kafka",
        "-addext",
        "subjectAltName=IP:127.0.0.1",
    )
    certificate = (folder / "certificate.pem").read_text()
    (folder / "keystore.pem").write_text((folder / "key.pem").read_text() + certificate)
    address, inside, controller = (f"127.0.0.1:{free_port()}" for _ in range(3))
    # Of two lines for one setting, the later counts.
    (folder / "server.properties").write_text(
        server_properties(data="data", address=address, controller=controller)
        + _SECURITY.format(
            address=address, inside=inside, controller=controller, modules="org.apache.kafka.common.security"
        )
        + more_properties
    )
    java, log = java_command(None), folder / "log"
    java[-1] += f"{os.pathsep}{folder}"
    admin = f"--add-scram=SCRAM-SHA-512=[name=admin,password={password('admin')}]"
    run(*java, "kafka.tools.StorageTool", "format", "-t", "secured", "-c", "server.properties", admin)
    with log.open("wb") as output:
        jvm = subprocess.Popen(
            [*java, "kafka.Kafka", "server.properties"], cwd=folder, stdout=output, stderr=output
        )
    try:
        eventually(lambda: STARTED_LINE in log.read_bytes() or jvm.poll() is not None, "the secured broker")
        assert jvm.poll() is None, log.read_text()
        yield SecuredKafka(address, certificate)
    finally:
        jvm.kill()
        jvm.wait()


class _Tokens(BaseHTTPRequestHandler):
    """OAuth's client credentials grant. Its tokens are unsigned, which Kafka's default validator takes."""

    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        user, _, secret = base64.b64decode(self.headers["Authorization"].split()[1]).decode().partition(":")
        parts = {"alg": "none"}, {"sub": user, "iat": int(time.time()) - 5, "exp": int(time.time()) + 3600}
        token = "".join(
            base64.urlsafe_b64encode(json.dumps(it).encode()).decode().rstrip("=") + "." for it in parts
        )
        body = json.dumps({"access_token": token} if secret == password(user) else {}).encode()
        self.send_response(200 if secret == password(user) else 401)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@contextmanager
def token_endpoint():
    with ThreadingHTTPServer(("127.0.0.1", 0), _Tokens) as server:
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/token"
        server.shutdown()
