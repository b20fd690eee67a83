"""Statements that need no answer before the next. PostgreSQL is sent them all at once.

A lock that a script takes and commits is so never held while this process waits for its turn to run.
"""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple, cast

import psycopg
from psycopg import generators, pq
from psycopg.abc import PQGen
from psycopg.adapt import PyFormat, Transformer
from sqlalchemy import ClauseElement, Connection, Executable, text
from sqlalchemy.dialects.postgresql.psycopg import PGDialect_psycopg
from sqlalchemy.exc import DBAPIError
from sqlalchemy.sql.compiler import SQLCompiler

_DIALECT = PGDialect_psycopg(paramstyle="numeric_dollar")  # type: ignore[no-untyped-call]


class Step(NamedTuple):
    # Built once, and kept.
    statement: Executable
    # Only SQLite takes several sets.
    values: Mapping[str, Any] | Sequence[Mapping[str, Any]]


_COMMIT = Step(text("COMMIT"), {})


def is_postgres(connection: Connection) -> bool:
    return connection.dialect.name == "postgresql"


def run(connection: Connection, steps: Sequence[Step], *, commit: bool = False) -> list[bytes | None]:
    """In a transaction that has begun. SQLite leaves the commit to its end.

    From PostgreSQL, returns the first cell of each step's result.
    """
    if not is_postgres(connection):
        for step in steps:
            connection.execute(*step)
        return []
    if not steps:
        return []
    driver = cast(psycopg.Connection[Any], connection.connection.driver_connection)
    try:
        results = driver.wait(_exchange(driver, [*steps, _COMMIT] if commit else steps))
    except BaseException:
        connection.invalidate()
        raise
    for result in results:
        if result.status == pq.ExecStatus.FATAL_ERROR:
            error = psycopg.errors.error_from_result(result)
            raise DBAPIError.instance(None, None, error, psycopg.Error)
    return [result.get_value(0, 0) if result.ntuples else None for result in results]


def _exchange(driver: psycopg.Connection[Any], steps: Sequence[Step]) -> PQGen[list[pq.abc.PGresult]]:
    """psycopg's own pipeline sends each statement as it is given."""
    link, queries = driver.pgconn, [_query(driver, step) for step in steps]
    link.enter_pipeline_mode()
    for sql, values, types, formats in queries:
        link.send_query_params(sql, values, types, formats)
    link.pipeline_sync()
    yield from generators.send(link)
    results = []
    # One more, for the pipeline's end.
    for _ in range(len(steps) + 1):
        results += yield from generators.fetch_many(link)
    link.exit_pipeline_mode()
    return results


def _query(driver: psycopg.Connection[Any], step: Step) -> tuple[Any, ...]:
    sql, compiled = _compiled(step.statement)
    given = compiled.construct_params(cast(dict[str, Any], step.values))
    values, dumper = [given[name] for name in compiled.positiontup or ()], Transformer(driver)
    return sql, dumper.dump_sequence(values, [PyFormat.AUTO] * len(values)), dumper.types, dumper.formats


@lru_cache(maxsize=256)
def _compiled(statement: ClauseElement) -> tuple[bytes, SQLCompiler]:
    compiled = cast(SQLCompiler, statement.compile(dialect=_DIALECT))
    return compiled.string.encode(), compiled
