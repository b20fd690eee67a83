"""What lies outside Kafka: fivegate's database, the reference tables and the systems of record."""

import uuid
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from fivegate.doctor.findings import Diagnosis
from fivegate.reconcile.adapters import Call, Unknown
from fivegate.reconcile.intake import require_up_to_date
from fivegate.reconcile.ledger.ledger import Ledger
from fivegate.reconcile.systems import Connected
from fivegate.schemas.errors import Unavailable
from fivegate.schemas.records.rows import BrokenRow, RowKey
from fivegate.schemas.values import digest
from fivegate.store import files
from fivegate.store.database.connection import Database
from fivegate.streams.kafka.cluster import Cluster

_NOBODY = "fivegate-doctor"
_SYSTEM_REMEDIES = {
    "unreachable": "check its address, its certificate and the network",
    "timeout": "check the network, or raise its timeout",
    "unauthorised": "correct its credentials",
    "throttled": "try again, and lower its concurrency",
    "server_error": "look at the system's own log",
}


def database(root: Path, cluster: Cluster, *, has_topics: bool) -> Iterator[Diagnosis]:
    url = files.database_url(cluster.settings)
    with closing(Database(url, root)) as opened:
        try:
            opened.require_usable()
        except Unavailable as error:
            yield Diagnosis("failed", str(error), "check the database's URL, password and network")
            return
        ledger = Ledger(opened, cluster.settings)
        if has_topics:
            require_up_to_date(ledger, cluster)
        yield Diagnosis("ok", f"at migration {opened.revision()}" + ", and not behind Kafka" * has_topics)
    if cluster.settings.kafka.servers and url.startswith("sqlite"):
        yield Diagnosis("warning", "SQLite serves the workers of one machine only", "use PostgreSQL")


def table(root: Path, cluster: Cluster, name: str) -> Iterator[Diagnosis]:
    declared = cluster.settings.tables[name]
    key = tuple(0 if kind == "integer" else _NOBODY for kind in declared.key_types.values())
    alone = cluster.settings.model_copy(update={"tables": {name: declared}})
    with closing(files.open_tables(root, alone)) as tables:
        try:
            rows = tables.fetch([RowKey(name, None if declared.shared else _NOBODY, key)])
        except Unavailable as error:
            yield Diagnosis("failed", str(error), f"check tables.{name}, and what it reads from")
            return
    if any(isinstance(row, BrokenRow) for row in rows.values()):
        yield Diagnosis("skipped", "it answers, but takes no made-up key", "try it with `fivegate check`")
    else:
        yield Diagnosis("ok", "answers")


def system(root: Path, cluster: Cluster, name: str) -> Iterator[Diagnosis]:
    """Asks about a key that no effect has. Nothing is ever sent."""
    with closing(Connected(name, root, cluster.settings, cluster.servers)) as connected:
        if not connected.system.can_be_asked:
            yield Diagnosis(
                "skipped", "its options load, but it cannot be asked, and only an effect would try it"
            )
            return
        key = digest(uuid.uuid4().bytes)
        held = connected.ask(Call(key, key, _NOBODY, _NOBODY, _NOBODY, {}))
    if held == Unknown("invalid_command"):
        yield Diagnosis("skipped", "its options load, but it can be asked only about a real command")
    elif isinstance(held, Unknown):
        remedy = _SYSTEM_REMEDIES.get(held.cause, f"correct systems.{name}.ask")
        yield Diagnosis("failed", f"asked about a key: {held.cause}", remedy)
    elif held:
        remedy = f"make systems.{name}.ask filter by the action key"
        yield Diagnosis("failed", "it holds something under a key that was just made up", remedy)
    else:
        yield Diagnosis("ok", "answers, and holds nothing under a made-up key")
