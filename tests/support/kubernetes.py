"""Helm, a Kubernetes API server with no nodes, and local processes in place of a pod's containers."""

import json
import os
import re
import ssl
import subprocess
from contextlib import ExitStack, contextmanager, suppress
from functools import partial

import httpx
import yaml

from support import ROOT, free_port, program
from support.forked import Forked, as_command
from support.services import require_mark
from support.waits import PATIENCE_SECONDS, eventually

CHART = ROOT / "helm/fivegate"


def helm(*arguments, values=None, status=0):
    given = ["--values", "-"] if values else []
    done = subprocess.run(
        [program("helm"), *map(str, arguments), *given],
        input=json.dumps(values),
        capture_output=True,
        text=True,
        timeout=PATIENCE_SECONDS,
    )
    assert done.returncode == status, done.stdout + done.stderr
    return done


def render(values, release="fivegate"):
    """By kind and name."""
    text = helm("template", release, CHART, "--namespace", "gates", values=values).stdout
    objects = filter(None, yaml.load_all(text, yaml.CSafeLoader))
    return {(each["kind"], each["metadata"]["name"]): each for each in objects}


@contextmanager
def api_server(folder):
    """Gives a client. Helm's configuration is in `folder / "kubeconfig"`."""
    require_mark("etcd")
    etcd, peers, port = f"http://127.0.0.1:{free_port()}", f"http://127.0.0.1:{free_port()}", free_port()
    (folder / "tokens.csv").write_text("token,admin,admin,system:masters\n")
    key = "openssl ecparam -name prime256v1 -genkey -noout -out accounts.key"
    subprocess.run(key.split(), cwd=folder, check=True)
    commands = {
        program("etcd"): f"""--data-dir etcd --listen-client-urls {etcd} --advertise-client-urls {etcd}
            --listen-peer-urls {peers} --initial-advertise-peer-urls {peers}
            --initial-cluster default={peers}""",
        program("kube-apiserver"): f"""--etcd-servers {etcd} --cert-dir . --token-auth-file tokens.csv
            --bind-address 127.0.0.1 --advertise-address 127.0.0.1 --secure-port {port}
            --endpoint-reconciler-type none --service-cluster-ip-range 10.0.0.0/24
            --service-account-issuer tests --service-account-key-file accounts.key
            --service-account-signing-key-file accounts.key""",
    }
    url, certificate = f"https://127.0.0.1:{port}", folder / "apiserver.crt"
    configuration = {
        "clusters": [{"name": "it", "cluster": {"server": url, "certificate-authority": str(certificate)}}],
        "users": [{"name": "it", "user": {"token": "token"}}],
        "contexts": [{"name": "it", "context": {"cluster": "it", "user": "it"}}],
        "current-context": "it",
    }
    (folder / "kubeconfig").write_text(json.dumps(configuration))
    (folder / "kubeconfig").chmod(0o600)
    with ExitStack() as stack:
        log, servers = stack.enter_context((folder / "log").open("wb")), []
        for path, options in commands.items():
            server = subprocess.Popen([path, *options.split()], cwd=folder, stdout=log, stderr=log)
            servers.append(stack.enter_context(server))
            stack.callback(server.kill)

        def running():
            assert all(server.poll() is None for server in servers), (folder / "log").read_text()[-3000:]
            return True

        # The key is written after the certificate.
        eventually(lambda: running() and (folder / "apiserver.key").exists(), "the API server's certificate")
        client = httpx.Client(
            base_url=url,
            headers={"Authorization": "Bearer token"},
            verify=ssl.create_default_context(cafile=certificate),
            trust_env=False,
            timeout=PATIENCE_SECONDS,
        )
        stack.enter_context(client)
        eventually(lambda: running() and answers(client, "/readyz"), "the API server")
        yield client


def answers(client, url):
    with suppress(httpx.TransportError):
        return client.get(url).status_code == 200


class Pod:
    """Each volume is a new folder, and each port a free one. A container sees only its own variables."""

    def __init__(self, name, spec, project, secrets, folder):
        self.name, self.spec, self._secrets = name, spec, secrets
        self._project, self.folder = project, folder / name
        self.folder.mkdir()
        self.ports = {}

    @property
    def log(self):
        return (self.folder / "log").read_text()

    def start(self, container, **variables):
        paths = {mount["mountPath"]: self.folder / mount["name"] for mount in container["volumeMounts"]}
        for path in paths.values():
            path.mkdir(exist_ok=True)
        paths["/project"] = self._project
        local = {path: str(there) for path, there in paths.items()}
        for port in container.get("ports", ()):
            self.ports[port["name"]] = local[str(port["containerPort"])] = str(free_port())
        environment = {name: local.get(value, value) for name, value in self._environment(container).items()}
        assert container["command"] == ["fivegate"]
        (log := self.folder / "log").touch()
        return Forked(
            partial(as_command, container["args"], os.devnull),
            cwd=paths[container["workingDir"]],
            env={"PATH": os.environ["PATH"], "PYTHONFAULTHANDLER": "1"} | environment | variables,
            stdout=log,
            stderr=log,
        )

    def run_to_its_end(self):
        """The exit status of the first container that fails, or 0."""
        containers = [*self.spec.get("initContainers", ()), *self.spec["containers"]]
        return next(filter(None, (self.start(each).wait(PATIENCE_SECONDS) for each in containers)), 0)

    def _environment(self, container):
        found = {}
        for source in container.get("envFrom", ()):
            found |= self._secrets[source["secretRef"]["name"]]
        for variable in container["env"]:
            match variable:
                case {"value": text}:
                    value = re.sub(r"\$\((\w+)\)", lambda name: found[name[1]], text)
                case {"valueFrom": {"secretKeyRef": {"name": secret, "key": key}}}:
                    value = self._secrets[secret][key]
                case _:
                    assert variable["valueFrom"] == {"fieldRef": {"fieldPath": "metadata.name"}}
                    value = self.name
            found[variable["name"]] = value
        return found
