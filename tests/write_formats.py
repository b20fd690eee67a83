"""Writes this release's samples of every stored format: uv run python tests/write_formats.py

They come from a real deployment. Run it before each release, and never change an earlier release's folder.
"""

import json
import re
import shutil
import sqlite3
import subprocess
import tempfile
from base64 import b64encode
from contextlib import closing
from importlib.metadata import version
from pathlib import Path

from fivegate.schemas.records.record import GATES
from fivegate.store import files
from fivegate.streams.kafka.cluster import Cluster
from fivegate.streams.kafka.reader import Reader
from fivegate.streams.local import LocalBroker

from support.cmms import FaultyCmms
from support.deployment import Deployment
from support.maintenance import cases, drafted
from support.postgres import Postgres
from support.waits import eventually

FOLDER = Path(__file__).parent / "formats" / version("fivegate")
CONTRACT = "contracts/maintenance-triage/1.0.0/contract.yaml"
BUDGET = "  budgets: {orders: {amount: 1, period: lifetime}}\n"


def live_through_everything(folder, servers, database):
    """Leaves every outcome on its topic, an effect in each lasting state, and a row in the outbox."""
    cmms = FaultyCmms()
    with closing(Deployment(folder, servers, effects=True, own_broker=True)) as deployment:
        deployment.prefix = f"{folder.name}."
        deployment.configure(kafka={"prefix": deployment.prefix, "partitions": 1})
        deployment.edit("fivegate.yaml", "adapter: http", "adapter: http\n    patience: 1s")
        deployment.edit(CONTRACT, "  system: cmms\n", "  system: cmms\n" + BUDGET)
        deployment.environment |= {"CMMS_URL": cmms.url, "FIVEGATE_DATABASE": database}
        workers = deployment.start(*GATES, "reconcile")
        deployment.command("budget", "set", "orders", "10")
        by_outcome = {
            case.outcome: case for case in cases.CASES if case.outcome not in ("duplicate", "rejected_effect")
        }
        deployment.judged(
            drafted(name, case.change) for name, case in by_outcome.items() if name != "accepted"
        )
        for name, fault in [("done", None), ("refused", 422), ("conflict", "alters"), ("unknown", 500)]:
            cmms.fault = lambda _, fault=fault: fault
            deployment.judged([drafted(name)])
        deployment.judged([drafted("done", id="again")])
        calls = []
        cmms.fault = lambda body: calls.append(body) or 429
        deployment.send([drafted("ready")])
        eventually(lambda: calls)
        request = json.loads(eventually(lambda: deployment.command("review", "list", "--json").stdout))
        deployment.stop(*workers)
        deployment.command("review", "approve", request["id"], "--as", "super-1", "--reason", "agreed")
    cmms.go_down()


def write_topics(root, servers):
    settings = files.read_settings(root)
    cluster, prefix = Cluster(servers, settings), settings.kafka.prefix
    with Reader(cluster) as reader:
        for topic in (
            name.removeprefix(prefix) for name in cluster.partition_counts() if name.startswith(prefix)
        ):
            partitions = cluster.partitions([topic])
            lines = [
                json.dumps({"key": _spelt(each.key()), "value": _spelt(each.value())}) + "\n"
                for each in reader.read(dict.fromkeys(partitions, 0), cluster.offsets(partitions))
            ]
            if lines:
                (FOLDER / "topics" / f"{topic}.jsonl").write_text("".join(lines))


def write_sqlite(path, name):
    with closing(sqlite3.connect(path)) as database:
        (FOLDER / name).write_text("\n".join(database.iterdump()) + "\n")


def write_postgres(postgres):
    command = [postgres.programs / "pg_dump", "--inserts", "--no-owner", "--no-privileges", postgres.url]
    dump = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    # Without what only psql or this very version of the server would take.
    (FOLDER / "postgres.sql").write_text(re.sub(r"^(--.*|\\.*|SET .*|)\n", "", dump, flags=re.M))


def _spelt(data):
    return None if data is None else b64encode(data).decode()


if __name__ == "__main__":
    shutil.rmtree(FOLDER, ignore_errors=True)
    (FOLDER / "topics").mkdir(parents=True)
    with (
        tempfile.TemporaryDirectory() as scratch,
        LocalBroker(Path(scratch, "kafka")) as kafka,
        Postgres() as postgres,
    ):
        root = Path(scratch, "sqlite")
        live_through_everything(root, kafka.address, "sqlite:///ledger.db")
        live_through_everything(Path(scratch, "postgres"), kafka.address, postgres.url)
        write_topics(root, kafka.address)
        write_sqlite(root / "ledger.db", "sqlite.sql")
        write_sqlite(root / ".fivegate/workers/effect-0/keys.db", "key_file.sql")
        write_postgres(postgres)
    print(f"Wrote {FOLDER}")
