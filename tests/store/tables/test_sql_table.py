import os
import signal
import sqlite3
import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from uuid import UUID

import psycopg
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from msgspec.structs import replace
from sqlalchemy import Engine, event

from fivegate.schemas.errors import Unavailable
from fivegate.schemas.records.rows import BrokenRow, RowKey
from fivegate.schemas.settings.tables import TableSettings
from fivegate.store.database import engines
from fivegate.store.tables import sql_table
from fivegate.store.tables.reference import Tables

from support.postgres import PASSWORD, Postgres

ASSETS = """
CREATE TABLE assets (tenant text, id text, size integer, PRIMARY KEY (tenant, id));
INSERT INTO assets VALUES ('north', 'P-1', 1), ('north', 'P-2', 2), ('south', 'P-1', 3), ('north', 'P-0', 0);
"""
COUNT_TO = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {})"
only_postgres = pytest.mark.parametrize("database", ["postgres"], indirect=True)
only_sqlite = pytest.mark.parametrize("database", ["sqlite"], indirect=True)


class Sqlite:
    def __init__(self, path):
        self.path, self.url = path, f"sqlite:///{path.name}"

    def execute(self, sql):
        with closing(sqlite3.connect(self.path)) as connection:
            connection.executescript(sql)


@pytest.fixture(scope="module")
def postgres():
    with Postgres() as server:
        yield server


@pytest.fixture(params=["sqlite", "postgres"])
def database(request, tmp_path):
    if request.param == "sqlite":
        database = Sqlite(tmp_path / "reference.db")
    else:
        database = request.getfixturevalue("postgres")
        database.start()
        database.execute("DROP SCHEMA public CASCADE; CREATE SCHEMA public")
    database.execute(ASSETS)
    return database


@pytest.fixture
def declare(database, tmp_path):
    def declare(query="SELECT * FROM assets", names=("assets",), **overrides):
        declared = {"query": query, "key": "id", "columns": {"id": "string", "size": "integer"}} | overrides
        tables = Tables(dict.fromkeys(names, TableSettings(**declared)), tmp_path, database.url)
        return opened.enter_context(closing(tables))

    with ExitStack() as opened:
        yield declare


@pytest.fixture
def queries():
    def record(_connection, _cursor, statement, parameters, *_):
        if statement.startswith("SELECT fivegate."):
            sent.append((statement, parameters))

    sent = []
    event.listen(Engine, "before_cursor_execute", record)
    yield sent
    event.remove(Engine, "before_cursor_execute", record)


@pytest.fixture
def size_unless_zero(database):
    """An expression that fails on P-0, with the row's id in the database's own message."""
    if isinstance(database, Sqlite):
        return "CASE size WHEN 0 THEN json_extract('{}', id) ELSE size END"
    return "CASE size WHEN 0 THEN id::integer ELSE size END"


def key(*parts, tenant="north"):
    return RowKey("assets", tenant, parts)


def sizes(tables, *keys):
    rows = tables.fetch(keys)
    return ["broken" if isinstance(row, BrokenRow) else row and row["size"] for row in map(rows.get, keys)]


def assert_unavailable(tables, cause):
    with pytest.raises(Unavailable, match=f"^table 'assets': .*({cause})") as raised:
        tables.fetch([key(f"P-{n}") for n in (1, 2)])
    logged = "".join(traceback.format_exception(raised.value, limit=0))
    assert PASSWORD not in logged
    assert "P-" not in logged


def test_a_batch_over_several_tenants_is_one_query(declare, queries):
    keys = [key("P-1"), key("P-1", tenant="south"), key("P-2", tenant="south"), key("P-2", tenant=None)]
    assert declare().fetch(keys) == {keys[0]: {"id": "P-1", "size": 1}, keys[1]: {"id": "P-1", "size": 3}}
    assert len(queries) == 1


@pytest.mark.parametrize(
    "query",
    [
        "SELECT * FROM assets ;\n",
        "SELECT * FROM assets -- it's all; really",
        "-- :note\nSELECT * FROM assets; /* done; */ -- isn't it?\n",
        "SELECT * FROM assets WHERE id LIKE 'P%' AND size % 5 = 1 AND id <> '%s :id ? %(id)s'",
        "SELECT * FROM assets WHERE id <> '; --'",
        "WITH a AS (SELECT * FROM assets) SELECT * FROM a ORDER BY id;",
    ],
)
def test_the_query_is_taken_as_the_user_wrote_it(declare, query):
    assert sizes(declare(query), key("P-1")) == [1]


def test_a_shared_table_has_no_tenant_and_two_rows_break_their_key(declare):
    tables = declare("SELECT id, size FROM assets", shared=True)
    assert sizes(tables, key("P-1", tenant=None), key("P-2", tenant=None)) == ["broken", 2]


def test_a_row_that_does_not_fit_breaks_only_its_key(declare, queries):
    tables = declare("SELECT tenant, id, nullif(size, 1) AS size FROM assets")
    assert sizes(tables, key("P-1"), key("P-2")) == ["broken", 2]
    assert len(queries) == 1


def test_an_integer_tenant_matches_only_its_own_spelling(declare):
    tables = declare("SELECT size + 6 AS org, id, size FROM assets", tenant_column="org")
    assert sizes(tables, key("P-1", tenant="7"), key("P-1", tenant="07")) == [1, None]


def test_a_collation_that_ignores_case_gives_no_other_row(database, declare):
    if isinstance(database, Postgres):
        database.execute(
            "CREATE COLLATION nocase (provider = icu, locale = 'und-u-ks-level2', deterministic = false)"
        )
    tables = declare("SELECT tenant COLLATE nocase AS tenant, id COLLATE nocase AS id, size FROM assets")
    assert sizes(tables, key("p-1"), key("P-1", tenant="NORTH"), key("P-2")) == [None, None, 2]


def test_composite_keys_are_split_only_where_planning_would_be_slow(database, declare, queries):
    query = f"{COUNT_TO.format(1500)} SELECT 'north' AS tenant, 'P-' || i AS id, i AS size FROM n"
    keys = [key(f"P-{n}", n) for n in range(1, 1501)]
    found = sizes(declare(query, key=["id", "size"]), *keys, key("P-1", 2), key("P-1", 2**40))
    assert found == [*range(1, 1501), None, None]
    assert len(queries) == (4 if isinstance(database, Sqlite) else 1)


def test_a_batch_past_the_parameter_limit_is_split(declare, queries):
    found = sizes(declare(), key("P-1"), *(key(f"Q-{n}") for n in range(66_000)), key("P-2"))
    assert [size for size in found if size] == [1, 2]
    assert 1 < len(queries) < 10


def test_a_row_that_breaks_the_query_is_found_by_bisecting(declare, queries, size_unless_zero):
    tables = declare(f"SELECT tenant, id, {size_unless_zero} AS size FROM assets")
    assert sizes(tables, *(key(f"P-{n}") for n in range(64))) == ["broken", 1, 2, *[None] * 61]
    assert len(queries) == 1 + 1 + 2 * 6
    assert "P-0" not in tables.fetch([key("P-0")])[key("P-0")].message


def test_a_query_that_fails_whatever_the_key_blames_no_key(declare, queries, size_unless_zero):
    everything = f"SELECT tenant, id, {size_unless_zero} AS size FROM assets"
    assert_unavailable(declare(f"WITH a AS MATERIALIZED ({everything}) SELECT * FROM a"), "22P02|evaluate")
    assert len(queries) == 2


def test_a_key_that_cannot_be_sent_harms_no_other(declare):
    first, surrogate, nul = sizes(declare(), key("P-1"), key("\ud800"), key("P-1\0"))
    assert (first, surrogate) == (1, "broken")
    assert nul in ("broken", None)


@pytest.mark.parametrize(
    ("query", "cause"),
    [
        ("SELECT * FROM absent", "absent"),
        ("SELECT tenant, id FROM assets", "size"),
        ("SELECT id, size FROM assets", "tenant"),
        ("SELEKT * FROM assets", "syntax error"),
        ("DELETE FROM assets RETURNING *", "syntax error"),
        ("SELECT * FROM assets; DELETE FROM assets", "syntax error"),
    ],
)
def test_a_bad_query_is_unavailable(declare, query, cause):
    assert_unavailable(declare(query), cause)


def test_a_slow_query_times_out(declare, monkeypatch):
    monkeypatch.setattr(sql_table, "STATEMENT_SECONDS", 0.05)
    query = f"{COUNT_TO.format(10**12)} SELECT tenant, id, (SELECT max(i) FROM n) AS size FROM assets"
    assert_unavailable(declare(query), "timed out|timeout")


def test_every_thread_sees_the_latest_commit(database, declare):
    tables = declare()
    for size in (5, 6):
        database.execute(f"UPDATE assets SET size = {size}")
        with ThreadPoolExecutor(4) as threads:
            assert list(threads.map(lambda _: sizes(tables, key("P-1")), range(12))) == [[size]] * 12


TEXT = st.sampled_from(["north", "south", "P-1", "P-2"]) | st.text("P-1'\"%s?\\ ,{}", max_size=4)


@settings(max_examples=40, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.builds(key, TEXT, tenant=TEXT), max_size=12))
def test_any_batch_finds_what_a_dictionary_would(declare, keys):
    stored = {key("P-1"): 1, key("P-2"): 2, key("P-1", tenant="south"): 3}
    with closing(declare()) as tables:
        assert sizes(tables, *keys) == [stored.get(wanted) for wanted in keys]


@only_sqlite
def test_a_missing_file_is_unavailable_and_not_created(database, declare):
    tables = declare()
    assert sizes(tables, key("P-1")) == [1]
    database.path.unlink()
    assert_unavailable(tables, "unable to open")
    assert not database.path.exists()


@only_sqlite
def test_a_locked_file_is_unavailable(database, declare, monkeypatch):
    monkeypatch.setattr(engines, "CONNECT_SECONDS", 0)
    with closing(sqlite3.connect(database.path)) as writer:
        writer.execute("BEGIN EXCLUSIVE")
        assert_unavailable(declare(), "locked")


@only_sqlite
def test_text_that_is_not_utf8_breaks_only_its_key(database, declare):
    database.execute("UPDATE assets SET size = CAST(x'ff' AS text) WHERE id = 'P-1'")
    assert sizes(declare(), key("P-1"), key("P-2")) == ["broken", 2]


@only_sqlite
def test_sqlite_uses_the_index(database, declare, queries):
    declare().fetch([key("P-1"), key("P-2"), key("P-1", tenant="south")])
    [(statement, parameters)] = queries
    with closing(sqlite3.connect(database.path)) as connection:
        plan = str(connection.execute(f"EXPLAIN QUERY PLAN {statement}", parameters).fetchall())
    assert "(tenant=? AND id=?)" in plan
    assert "SCAN" not in plan


@only_postgres
def test_postgres_types_fit_their_columns(database, declare):
    database.execute("CREATE TYPE mood AS ENUM ('calm', 'tense')")
    cases = {
        "id": ("string", "'P-1'::char(8)", "P-1"),
        "mood": ("string", "'calm'::mood", "calm"),
        "100%": ("integer", "12.00::numeric", 12),
        "price": ("number", "1.25::numeric", 1.25),
        "open": ("boolean", "true", True),
        "seen": ("timestamp", "'2026-01-31 12:30+03:30'::timestamptz", "2026-01-31T09:00:00Z"),
        "due": ("date", "'2026-01-31'::date", "2026-01-31"),
        "tags": ("list", "ARRAY['a,b', $$;--$$]", ["a,b", ";--"]),
        "moods": ("list", "'{calm,tense}'::mood[]", ["calm", "tense"]),
        "json": ("list", """'["a"]'::jsonb""", ["a"]),
    }
    selected = ", ".join(f'{sql} AS "{name}"' for name, (_, sql, _) in cases.items())
    columns = {name: declared for name, (declared, _, _) in cases.items()}
    tables = declare(f"SELECT 'north'::text AS tenant, {selected};", columns=columns)
    assert tables.fetch([key("P-1")]) == {key("P-1"): {name: case[2] for name, case in cases.items()}}


@only_postgres
def test_uuid_and_enum_keys_use_the_index_and_a_malformed_one_breaks_alone(database, declare, queries):
    database.execute("""
        CREATE TYPE kind AS ENUM ('pump', 'fan');
        CREATE TABLE parts (tenant uuid, kind kind, id uuid, size integer, PRIMARY KEY (tenant, kind, id));
        INSERT INTO parts SELECT lpad('1', 32, '0')::uuid, 'pump', lpad(to_hex(i), 32, '0')::uuid, i
        FROM generate_series(1, 5000) AS i; ANALYZE parts""")
    columns = {"kind": "string", "id": "string", "size": "integer"}
    tables = declare("SELECT * FROM parts", key=["kind", "id"], columns=columns)
    one, two = str(UUID(int=1)), str(UUID(int=2))
    good = [key("pump", one, tenant=one), key("pump", two, tenant=one), key("fan", two, tenant=one)]
    assert sizes(tables, *good) == [1, 2, None]

    [(statement, parameters)] = queries
    with psycopg.connect(database.url) as connection:
        plan = str(connection.execute(f"EXPLAIN {statement}", parameters).fetchall())
    assert "parts_pkey" in plan

    bad = [key("pump", "abc", tenant=one), key("abc", one, tenant=one), key("pump", one, tenant="abc")]
    assert sizes(tables, *good, *bad) == [1, 2, None, "broken", "broken", "broken"]
    assert sizes(tables, *bad) == ["broken"] * 3


@only_postgres
def test_a_division_by_zero_breaks_only_its_key(declare):
    tables = declare("SELECT tenant, id, 6 / size AS size FROM assets WHERE 6 / size > 0")
    assert sizes(tables, key("P-0"), key("P-2"), key("P-1", tenant="south")) == ["broken", 3, 2]


@only_postgres
def test_a_query_cannot_write(database, declare):
    database.execute("CREATE SEQUENCE counter")
    assert_unavailable(declare("SELECT tenant, id, nextval('counter') AS size FROM assets"), "ReadOnly")


@only_postgres
def test_a_wrong_password_or_no_permission_is_unavailable(database, declare):
    database.execute(f"CREATE ROLE guest LOGIN PASSWORD '{PASSWORD}'")
    guest = database.url.replace("fivegate:", "guest:")
    assert_unavailable(declare("SELECT * FROM public.assets", database=guest), "permission denied")
    assert_unavailable(declare(database=database.url.replace(PASSWORD, PASSWORD * 2)), "authentication")


@only_postgres
def test_tables_share_a_connection_that_is_left_idle(database, declare):
    url = database.url.replace("postgresql:", "postgres:") + "?application_name=shared"
    tables = declare(names=("assets", "more"), database=url)
    states = "SELECT state FROM pg_stat_activity WHERE application_name = 'shared'"
    assert database.execute(states) == []
    assert sizes(tables, key("P-1"), replace(key("P-2"), table="more")) == [1, 2]
    assert database.execute(states) == [("idle",)]


@only_postgres
def test_a_restart_is_survived(database, declare):
    tables = declare()
    assert sizes(tables, key("P-1")) == [1]
    database.stop()
    database.start()
    assert sizes(tables, key("P-1")) == [1]
    database.stop()
    assert_unavailable(tables, "connection")
    database.start()
    assert sizes(tables, key("P-1")) == [1]


@only_postgres
def test_a_frozen_server_is_given_up_on(database, declare, monkeypatch):
    tables = declare(database=database.url + "?application_name=frozen&connect_timeout=2")
    assert sizes(tables, key("P-1")) == [1]
    [(backend,)] = database.execute("SELECT pid FROM pg_stat_activity WHERE application_name = 'frozen'")
    with ExitStack() as thaw, monkeypatch.context() as patch:
        patch.setattr(engines, "ANSWER_SECONDS", 0.2)
        for pid in (backend, database.process.pid):
            os.kill(pid, signal.SIGSTOP)
            thaw.callback(os.kill, pid, signal.SIGCONT)
        assert_unavailable(tables, "timeout")
    assert sizes(tables, key("P-1")) == [1]


def test_a_json_column_is_read_strictly_and_held_to_the_schema(database, declare):
    kind = "text" if isinstance(database, Sqlite) else "json"
    database.execute(f"""CREATE TABLE docs (tenant text, id text, doc {kind}); INSERT INTO docs VALUES
        ('north', 'a', '{{"n": [1]}}'), ('north', 'b', '"[1]"'), ('north', 'c', NULL),
        ('north', 'd', '{{"n": [true]}}'), ('north', 'e', '{{"n": [], "n": []}}')""")
    schema = {"properties": {"doc": {"properties": {"n": {"items": {"type": "number"}}}}}}
    tables = declare("SELECT * FROM docs", columns={"id": "string", "doc": "json?"}, schema=schema)
    rows = tables.fetch([*map(key, "abcde")]).values()
    found = ["broken" if isinstance(row, BrokenRow) else row["doc"] for row in rows]
    assert repr(found) == repr([{"n": [1.0]}, "[1]", None, "broken", "broken"])


def test_a_keys_many_rows_come_in_the_order_of_their_columns(declare):
    query = "SELECT tenant, 'all' AS id, size * 5 AS size FROM assets ORDER BY size DESC"
    rows = declare(query, many=True).fetch([key("all"), key("none")])
    assert rows == {key("all"): {"rows": [{"id": "all", "size": size} for size in (0, 5, 10)]}}
