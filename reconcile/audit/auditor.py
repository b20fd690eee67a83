"""One audit. It reads in the order in which records move, so the deployment need not stand still."""

from contextlib import ExitStack, closing
from datetime import datetime, timedelta
from functools import partial
from pathlib import Path

from fivegate.reconcile.audit.checks import CHECKS, COUNTS
from fivegate.reconcile.audit.findings import AuditReport, Violation
from fivegate.reconcile.audit.holdings import note_holdings
from fivegate.reconcile.audit.ledger import may_have_been_sent, note_ledger
from fivegate.reconcile.audit.notes import Notes
from fivegate.reconcile.audit.topics import TopicNotes
from fivegate.store import files
from fivegate.store.database.connection import Database
from fivegate.streams.encodings import wire
from fivegate.streams.kafka.cluster import Cluster
from fivegate.streams.kafka.reader import Reader

_PLACES = 10


def audit(root: Path, cluster: Cluster, since: datetime | None = None) -> AuditReport:
    """Writes to no topic, table or system."""
    settings, start = cluster.settings, wire.to_milliseconds(since) if since else 0
    with ExitStack() as resources:
        notes = resources.enter_context(closing(Notes()))
        topics = TopicNotes(cluster, resources.enter_context(Reader(cluster)), notes, start)
        database = resources.enter_context(closing(Database(files.database_url(settings), root)))

        topics.note_identities()
        taken = topics.taken()
        topics.note_travelling()
        topics.note_commands()
        early_ends = topics.outcome_ends()
        if settings.systems:
            database.require_usable()
            note_ledger(database, notes)
        topics.note_outcomes(early_ends)
        topics.note_inputs(taken)
        horizon = topics.horizon()
        notes.index()
        mute = note_holdings(root, cluster, notes, start, partial(may_have_been_sent, database))

        given = {"horizon": horizon, "window": settings.key_window // timedelta(milliseconds=1)}
        counts = {name: notes.query(query, **given).fetchone()[0] for name, query in COUNTS.items()}
        violations = []
        for kind, (meaning, query) in CHECKS.items():
            rows = notes.query(query, **given)
            if places := [place for (place,) in rows.fetchmany(_PLACES)]:
                violations.append(Violation(kind, meaning, len(places) + sum(1 for _ in rows), places))
    return AuditReport(counts, violations, wire.from_milliseconds(horizon) if horizon else None, mute)
