"""The ledger's door. Writers take turns, a batch at a time.

That one lock makes each turn see all earlier ones, numbers the outbox in commit order, and
behaves alike on SQLite and PostgreSQL. The tables' unique constraints stand behind it.
"""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from sqlalchemy import Connection, Row, bindparam, func, select, update
from sqlalchemy.exc import IntegrityError

from fivegate.reconcile.ledger import entities
from fivegate.reconcile.ledger.lock import Lock
from fivegate.reconcile.ledger.turn import LedgerTurn
from fivegate.schemas.errors import SetupError
from fivegate.schemas.settings.project import Settings
from fivegate.store import files
from fivegate.store.database.connection import Database, Outdated
from fivegate.store.database.schema import Time, head
from fivegate.store.database.script import Step, is_postgres

_CONTESTED_SECONDS = 5
_HEAD = select(head)
_CHANGE = update(head).values(
    prefix=bindparam("ours"),
    outbox_end=head.c.outbox_end + bindparam("published"),
    written_at=func.coalesce(bindparam("at", type_=Time), head.c.written_at),
)


class Restored(SetupError):
    def __init__(self, evidence: str) -> None:
        super().__init__(
            f"the database has been restored or replaced ({evidence}), so it may not know of commands that "
            "were sent. Set the right database; or stop every reconciler and run `fivegate effects recover`"
        )


class Ledger:
    """Safe across threads."""

    def __init__(
        self,
        database: Database,
        settings: Settings,
        clock: Callable[[], datetime] = lambda: datetime.now(UTC),
    ) -> None:
        database.require_usable()
        self.database, self.settings, self.clock = database, settings, clock
        # Set after each turn that adds to the outbox.
        self.listeners: list[threading.Event] = []
        self._turn = threading.Lock()
        self._writes_seen = 0
        # Processes that share entities would overtake each other again and again.
        self._lines_contested_until = 0.0

    @contextmanager
    def turn(self, *, recovering: bool = False, locks_late: bool = False) -> Iterator[LedgerTurn]:
        """If this raises `Unavailable`, the turn may still have been committed. See `briefly` too."""
        prefix = self.settings.kafka.prefix
        with self._turn, self._watching() as seen, self.database.writing() as connection:
            lock = Lock(connection, lambda row: self._check(row, seen + 1, recovering))
            turn = LedgerTurn(lock, self.settings, self.clock())
            if not (locks_late and is_postgres(connection)):
                lock.take()
            yield turn
            steps = turn.changes()
            if turn.stirred:
                if time.monotonic() < self._lines_contested_until:
                    lock.take()
                lock.write(steps)
                entities.move_on(turn, lock)
                steps = turn.changes()
            last = turn.last_changes()
            # Recovery reads Kafka from `written_at` on, and may have to start over. Only a turn that
            # publishes has first made sure that the database is not a restored one.
            if turn.published or (lock.head and lock.head.prefix is None):
                at = turn.now if turn.published and not recovering else None
                last.append(Step(_CHANGE, {"ours": prefix, "published": turn.published, "at": at}))
            writes = lock.commit(steps, last, prefix, seen)
        self._writes_seen = max(self._writes_seen, writes)
        for listener in self.listeners if turn.published else ():
            listener.set()

    def briefly(self, work: Callable[[LedgerTurn], object]) -> None:
        """A turn that takes the lock as late as it can. If it was overtaken, `work` is done again."""
        try:
            with self.turn(locks_late=True) as turn:
                work(turn)
        except (Outdated, IntegrityError):
            # A name that was free when it was read may have been taken since.
            with self.turn() as turn:
                work(turn)
            if turn.stirred:
                self._lines_contested_until = time.monotonic() + _CONTESTED_SECONDS

    @contextmanager
    def reading(self) -> Iterator[tuple[Connection, Row[Any]]]:
        """Gives the head row too."""
        with self._watching() as seen, self.database.transaction() as connection:
            row = connection.execute(_HEAD).one()
            self._check(row, seen, recovering=False)
            self._writes_seen = max(self._writes_seen, row.writes)
            yield connection, row

    @contextmanager
    def _watching(self) -> Iterator[int]:
        try:
            yield self._writes_seen
        except Restored:
            # The next process may not see what this one saw.
            with self.database.transaction() as connection:
                connection.execute(update(head).values(restored=True))
            raise

    def _check(self, row: Row[Any], least_writes: int, recovering: bool) -> None:
        if row.prefix not in (None, self.settings.kafka.prefix):
            raise SetupError(
                f"the database belongs to the deployment with the prefix '{row.prefix}'; "
                "give this one a database, or a schema, of its own"
            )
        if row.writes < least_writes or (row.restored and not recovering):
            raise Restored("it has lost writes")


@contextmanager
def open_ledger(root: Path, settings: Settings) -> Iterator[Ledger]:
    """For a command that comes and goes. A project's own SQLite file is made on first use."""
    with closing(Database(files.database_url(settings), root)) as database:
        if settings.database is None:
            files.state_folder(root)
            database.migrate()
        yield Ledger(database, settings)
