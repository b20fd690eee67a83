"""The parts under test: three brokers, PostgreSQL, the CMMS, and `fivegate run` as users start it."""

import shutil
import subprocess
import threading
from contextlib import ExitStack, closing, suppress
from urllib.parse import urlsplit

import psutil
import yaml

from fivegate.schemas.errors import Unavailable
from fivegate.schemas.records.record import GATES
from fivegate.schemas.settings.project import Settings
from fivegate.streams.admin.waiting import lines_of
from fivegate.streams.kafka.cluster import Cluster
from fivegate.streams.kafka.reader import Reader

from faults.brokers import Brokers
from faults.proxy import Blade, Proxy, is_postgres_commit
from faults.system import UnreliableCmms
from faults.workload import WITH_SYSTEM, WITHOUT_SYSTEM
from support.deployment import FIVEGATE, Deployment
from support.postgres import Postgres
from support.waits import eventually

ROLES = (*GATES, "reconcile")
PARTITIONS = 3
TABLE = "things"
# Each is one `fivegate run`. The last two reach Kafka through the proxies.
RUNS = (GATES[:-1], ("effect",), ("reconcile",))
# The CMMS acts up to this share of `conclusive_after` late. The rest is for a machine that is overloaded.
_LATE_SHARE, _USUAL_SECONDS = 0.6, 10


class Rig(ExitStack):
    def __init__(self, folder, seed, conclusive_after):
        super().__init__()
        self.folder, self._seed, self.conclusive_after = folder, seed, conclusive_after
        self.runs, self._spawning = {}, threading.Lock()
        # Between a restore and its recovery, an audit would rightly find fault.
        self.whole_ledger = threading.Lock()

    def open(self):
        self.postgres = self.enter_context(Postgres())
        self.postgres.execute("CREATE SCHEMA ledger")
        self.database_blade = Blade(is_postgres_commit)
        port = urlsplit(self.postgres.url).port
        proxy = self.enter_context(closing(Proxy(port, self.database_blade)))
        self.cmms = UnreliableCmms(self._seed, _LATE_SHARE * (self.conclusive_after or _USUAL_SECONDS))
        self.callback(self.cmms.go_down)
        self.brokers = self.enter_context(closing(Brokers(self.folder / "kafka")))
        self.brokers.open()
        self.deployment = Deployment(
            self.folder / "project", self.brokers.direct, effects=True, own_broker=True
        )
        self.callback(self.deployment.close)
        url = self.postgres.url.replace(f":{port}/", f":{proxy.port}/") + "?options=-csearch_path%3Dledger"
        self.deployment.environment |= {"CMMS_URL": self.cmms.url, "FIVEGATE_DATABASE": url}
        self._write_project()
        self.deployment.command("publish")
        for roles in RUNS:
            self.start(roles)

    def topic(self, name):
        return self.deployment.prefix + name

    def spawn(self, roles):
        servers = self.brokers.direct if roles[0] in RUNS[0] else self.brokers.proxied
        with self._spawning:
            return self.deployment.spawn("env", f"FIVEGATE_KAFKA={servers}", FIVEGATE, "run", *roles)

    def start(self, roles):
        self.runs[roles] = self.spawn(roles)

    def stop(self, roles):
        self.end(self.runs.pop(roles))

    def end(self, run):
        # Until it has started its workers, it may not yet be listening for the signal.
        eventually(lambda: run.poll() is not None or psutil.Process(run.pid).children(), "a run to start")
        run.terminate()
        assert run.wait(60) == 0, f"`fivegate run` ended with status {run.returncode}"

    def supervisor(self, role):
        return next(run for roles, run in list(self.runs.items()) if role in roles)

    def worker(self, role, run=None):
        """Its process, once that holds a slot."""

        def found():
            with suppress(psutil.Error):
                for child in psutil.Process((run or self.supervisor(role)).pid).children():
                    if role in child.cmdline() and self.slot(child):
                        return child
            return None

        return eventually(found, f"a {role} worker")

    def slot(self, worker):
        locks = (file.path for file in worker.open_files() if file.path.endswith("/lock"))
        return next((path.removesuffix("/lock") for path in locks), None)

    def command(self, *arguments):
        """Whatever its status. What it complains of goes to the log."""
        root, environment = self.deployment.root, self.deployment.environment
        with (root / "log").open("ab") as log:
            return subprocess.run(
                [FIVEGATE, *arguments], cwd=root, env=environment, stdout=subprocess.PIPE, stderr=log
            )

    def waiting(self):
        """How many records the semantics gate has set aside. None if Kafka does not say."""
        cluster = Cluster(self.brokers.direct, Settings(kafka={"prefix": self.deployment.prefix}))
        with suppress(Unavailable), Reader(cluster) as reader:
            return sum(line.count for line in lines_of(cluster, reader, "semantics"))
        return None

    def postgres_program(self, name, *arguments):
        command = [self.postgres.programs / name, "--dbname", self.postgres.url, *arguments]
        subprocess.run(command, check=True, capture_output=True)

    def _write_project(self):
        deployment = self.deployment
        contracts = deployment.root / "contracts"
        shutil.copytree(contracts / WITH_SYSTEM / "1.0.0", contracts / WITHOUT_SYSTEM / "1.0.0")
        plain, with_system = (f"contracts/{id}/1.0.0/contract.yaml" for id in (WITHOUT_SYSTEM, WITH_SYSTEM))
        deployment.edit(plain, f"id: {WITH_SYSTEM}", f"id: {WITHOUT_SYSTEM}")
        deployment.edit(plain, "  system: cmms\n", "")
        # Only this contract needs the table, which a fault takes away.
        self.postgres.execute(f"CREATE TABLE {TABLE} AS SELECT 'x' AS id")
        deployment.edit(
            plain, "lookups:\n", f"lookups:\n  it: {{table: {TABLE}, key: \"'x'\", missing: no_row}}\n"
        )
        table = {
            "query": f"SELECT id FROM {TABLE}",
            "database": self.postgres.url,
            "columns": {"id": "string"},
        }
        budget = "  budgets: {orders: {amount: 1, scope: site.id, period: lifetime, limit: 1000000000}}\n"
        deployment.edit(with_system, "  system: cmms\n", "  system: cmms\n" + budget)
        cmms = yaml.safe_load((deployment.root / "fivegate.yaml").read_text())["systems"]["cmms"]
        if self.conclusive_after:
            cmms["ask"]["conclusive_after"] = f"{self.conclusive_after}s"
        deployment.configure(
            kafka={"partitions": PARTITIONS},
            tables={TABLE: table | {"key": "id", "shared": True}},
            systems={"cmms": cmms | {"timeout": "1s", "patience": "3s", "concurrency": 16}},
        )
