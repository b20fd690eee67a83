"""How far each sweep has come. It is kept beside what is swept, so that a restore takes both back."""

from collections.abc import Mapping

from sqlalchemy import select

from fivegate.store.database.bulk import upsert
from fivegate.store.database.connection import Database
from fivegate.store.database.schema import sweeps


def progress(database: Database, name: str) -> str | None:
    with database.transaction() as connection:
        reached: str | None = connection.scalar(select(sweeps.c.reached).where(sweeps.c.name == name))
    return reached


def note_progress(database: Database, reached: Mapping[str, str]) -> None:
    if not reached:
        return
    with database.writing() as connection:
        insert = upsert(connection, sweeps)
        connection.execute(
            insert.on_conflict_do_update(index_elements=["name"], set_={"reached": insert.excluded.reached}),
            [{"name": name, "reached": mark} for name, mark in sorted(reached.items())],
        )
