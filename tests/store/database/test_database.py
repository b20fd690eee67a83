from contextlib import closing
from pathlib import Path

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import text
from sqlalchemy.exc import IntegrityError

from fivegate import FivegateError, SetupError, Unavailable
from fivegate.reconcile.ledger.entries import identity
from fivegate.reconcile.ledger.ledger import Ledger, Restored
from fivegate.schemas.records.own_tables import DECISIONS
from fivegate.schemas.records.rows import RowKey
from fivegate.schemas.settings.project import Settings
from fivegate.store.database import journal_schema, schema
from fivegate.store.database.connection import Database
from fivegate.store.tables.own_rows import OwnRows

from support.ledger import SETTINGS, Books, command
from support.postgres import PASSWORD


def execute(books, statement):
    with books.database.transaction() as connection:
        connection.execute(text(statement))


def test_the_migrations_make_exactly_the_tables_that_the_code_uses(books):
    with books.database.transaction() as connection:
        context = MigrationContext.configure(connection, opts={"version_table": schema.VERSION_TABLE})
        assert compare_metadata(context, journal_schema.metadata) == []
    assert books.database.revision() == schema.REVISION
    assert not books.database.migrate()


def test_a_worker_refuses_a_database_that_is_too_old_too_new_or_anothers(database_url):
    with (
        closing(Database(database_url, Path())) as database,
        pytest.raises(SetupError, match="fivegate migrate"),
    ):
        Ledger(database, SETTINGS)
    with closing(Books(database_url)) as books:
        # A later release that has only added things.
        execute(books, "UPDATE fivegate_migrations SET version_num = '99'")
        execute(books, "ALTER TABLE fivegate_effects ADD COLUMN later TEXT")
        with closing(Books(database_url)) as older:
            assert older.reserve(command("a")) == ["ready"]
        with pytest.raises(SetupError, match="belongs to the deployment"):
            with Ledger(books.database, Settings.model_validate({"kafka": {"prefix": "other."}})).turn():
                pass
        execute(books, "UPDATE fivegate_head SET oldest_reader = 99")
        with pytest.raises(SetupError, match="upgrade fivegate"):
            Ledger(books.database, SETTINGS)


@pytest.mark.parametrize(
    "change", ["fivegate_intents SET tenant = 'south'", "fivegate_history SET event = 'x'"]
)
def test_what_was_authorised_cannot_be_changed(books, change):
    books.reserve(command("a"))
    with pytest.raises((IntegrityError, FivegateError), match=r"append-only|RaiseException"):
        execute(books, f"UPDATE {change}")


def test_the_constraint_stands_behind_the_code(books):
    books.reserve(first := command("a"), second := command("b"))
    with pytest.raises(IntegrityError), books.ledger.turn() as turn:
        turn.hold(f"key {first.action_key}", turn.find([identity(second)])[identity(second)])


def test_a_process_that_sees_writes_vanish_stops_every_other(books):
    books.reserve(command("a"))
    execute(books, "UPDATE fivegate_head SET writes = 0")
    for ledger in (books.ledger, Ledger(books.database, SETTINGS)):
        with pytest.raises(Restored, match="fivegate effects recover"), ledger.turn():
            pass


def test_a_database_that_is_down_is_waited_for_and_its_password_is_not_shown(postgres_server, postgres_url):
    with closing(Books(postgres_url)) as books:
        postgres_server.stop()
        with pytest.raises(Unavailable) as caught:
            books.reserve(command("a"))
        assert PASSWORD not in str(caught.value)
        postgres_server.start()
        assert books.reserve(command("a")) == ["ready"]


def test_a_gate_waits_for_tables_that_are_being_restored(postgres_url):
    key = RowKey(DECISIONS, "north", ("a",))
    with closing(Books(postgres_url)) as books, closing(OwnRows(postgres_url, Path())) as rows:
        assert rows.fetch([key]) == {}
        execute(books, "ALTER TABLE fivegate_requests RENAME TO away")
        with pytest.raises(Unavailable, match="being restored"):
            rows.fetch([key])
        execute(books, "ALTER TABLE away RENAME TO fivegate_requests")
        assert rows.fetch([key]) == {}


def test_a_file_that_is_no_database_is_named(tmp_path):
    (tmp_path / "notes.db").write_text("not a database" * 100)
    with pytest.raises(SetupError, match=r"notes\.db"):
        Books(f"sqlite:///{tmp_path}/notes.db")
