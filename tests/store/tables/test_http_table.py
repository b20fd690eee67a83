import threading
import time
from contextlib import ExitStack, closing

import pytest

from fivegate import Project
from fivegate.schemas.errors import SetupError, Unavailable
from fivegate.schemas.records.rows import BrokenRow, RowKey
from fivegate.store import files

from support import free_port
from support.projects import codes, judge, write_files, write_project
from support.systems import WebServer, answers

COLUMNS = {"key": "sku", "columns": {"sku": "string", "left": "integer"}}


@pytest.fixture
def server(monkeypatch):
    with WebServer() as server:
        monkeypatch.setenv("SHOP", server.url)
        server.answer = lambda exchange: exchange.reply(200, {"left": len(exchange.path)})
        yield server


def settings(url="${SHOP}/stock/{sku}", table=None, **http):
    stock = {"http": {"url": url, "absent": [404]} | http, **COLUMNS, "shared": True} | (table or {})
    return {"fivegate.yaml": {"tables": {"stock": stock}}}


@pytest.fixture
def declare(tmp_path, server):
    def declare(*given, **more):
        write_files(tmp_path, settings(*given, **more))
        return opened.enter_context(closing(files.open_tables(tmp_path, files.read_settings(tmp_path))))

    with ExitStack() as opened:
        yield declare


def key(sku, tenant=None):
    return RowKey("stock", tenant, (sku,))


def found(tables, wanted):
    row = tables.fetch([wanted]).get(wanted)
    return row.message if isinstance(row, BrokenRow) else row


def test_a_rule_reads_the_services_row_with_its_credentials(tmp_path, server, monkeypatch):
    monkeypatch.setenv("TOKEN", "t-1")
    lookups = {"stock": {"table": "stock", "key": "value.title", "missing": "unknown"}}
    rules = {"sold_out": {"require": "stock.left > 0"}}
    write_project(tmp_path, files=settings(token="${TOKEN}", row="data"), lookups=lookups, rules=rules)
    with Project.load(tmp_path) as project:
        for status, left, reasons in [(200, 1, []), (200, 0, ["sold_out"]), (404, 1, ["unknown"])]:
            answers(server, status, {"data": {"sku": "a/b?c", "left": left, "more": 2**70}})
            assert codes(judge(project, {"title": "a/b?c"})) == reasons
    assert {(path, headers["authorization"]) for _, path, headers, _ in server.seen} == {
        ("/stock/a%2Fb%3Fc", "Bearer t-1")
    }


def test_only_what_reads_the_table_needs_its_secrets(tmp_path, server):
    read = files.read_settings(write_files(tmp_path, settings(token="${FIVEGATE_UNSET}")))
    with pytest.raises(SetupError, match=r"fivegate\.yaml:7: .*FIVEGATE_UNSET is not set"):
        files.open_tables(tmp_path, read)


def test_each_key_is_asked_once_and_only_so_many_at_a_time(declare, server):
    together, out, most = threading.Barrier(3, timeout=10), [], []

    def answer(exchange):
        out.append(1)
        most.append(len(out))
        together.wait()
        out.pop()
        exchange.reply(200, {"left": 1})

    server.answer, keys = answer, [key(str(number)) for number in range(12)]
    assert declare(concurrency=3).fetch(keys * 2) == {it: {"sku": it.key[0], "left": 1} for it in keys}
    assert (len(server.seen), max(most)) == (12, 3)


@pytest.mark.parametrize(
    ("status", "body"),
    [
        *((status, {"left": 1}) for status in (202, 302, 401, 403, 410, 429, 500, 503)),
        (204, b""),
        (200, b"<p>"),
    ],
)
def test_any_other_answer_is_never_taken_for_a_missing_row(declare, server, status, body):
    answers(server, status, body)
    with pytest.raises(Unavailable, match="table 'stock'") as raised:
        declare(concurrency=1).fetch([*map(key, ("secret", "b", "c"))])
    assert (raised.value.table, len(server.seen), "secret" in str(raised.value)) == ("stock", 1, False)


def test_a_service_that_is_down_is_unavailable(declare):
    with pytest.raises(Unavailable, match="unreachable"):
        declare(f"http://127.0.0.1:{free_port()}/{{sku}}").fetch([key("a")])


@pytest.mark.parametrize(
    ("sku", "status", "body", "cause"),
    [
        *((sku, 200, {"left": 1}, "cannot stand in its request") for sku in ("", "..", "a/../b")),
        ("a", 400, b"", "refused"),
        ("a", 200, {"sku": "A", "left": 1}, "for another 'sku'"),
        ("a", 200, {"left": "many"}, "column 'left'"),
        ("a", 200, None, "no object"),
        ("a", 200, b'{"left": 1, "left": 2}', "one reading"),
        ("a", 200, {"left": 1, "more": "x" * 200}, "max_reply_bytes"),
    ],
)
def test_a_bad_key_or_row_is_only_its_own_records_fault(declare, server, sku, status, body, cause):
    answers(server, status, body)
    assert cause in found(declare(max_reply_bytes=100), key(sku))


def test_a_row_is_its_tenants_alone(declare, server):
    by_reply, by_request = (
        declare(url, {"shared": False}) for url in ("${SHOP}/{sku}", "${SHOP}/{tenant}/{sku}")
    )
    assert found(by_request, key("a", "north")) == {"sku": "a", "left": len("/north/a")}
    assert "declare the table shared" in found(by_reply, key("a", "north"))
    answers(server, 200, {"tenant": "south", "left": 1})
    for tables in (by_reply, by_request):
        rows = [found(tables, key("a", tenant)) for tenant in ("north", "south", None)]
        assert rows == [None, {"sku": "a", "left": 1}, None]


def test_a_batch_that_is_larger_than_a_rate_limit_is_finished(declare, server, monkeypatch):
    pauses = []
    monkeypatch.setattr(time, "sleep", pauses.append)
    server.answer = lambda it: it.reply(200 if len(server.seen) % 3 else 429, {"left": 1}, retry_after=2)
    assert len(declare(concurrency=1).fetch([*map(key, "abcde")])) == 5
    assert pauses == [2, 2]


def test_a_service_that_asks_for_a_pause_gets_it(declare, server):
    answers(server, 429, retry_after=200)
    tables = declare()
    for _ in range(2):
        with pytest.raises(Unavailable, match="throttled"):
            tables.fetch([key("a")])
    assert len(server.seen) == 1


@pytest.mark.parametrize(
    ("terms", "message"),
    [
        ({"url": "${SHOP}/stock"}, "url: must have the key in it"),
        ({"url": "${SHOP}/{skew}"}, "url: has the unknown placeholder"),
        ({"url": "${SHOP}/{tenant}/{sku}"}, "url: has the unknown placeholder"),
        ({"url": "http://{sku}.example.com/"}, "url: cannot have a placeholder in its host"),
        ({"absent": [403]}, "absent: cannot list 403"),
        ({"tokn": "a"}, "did you mean 'token'"),
        ({"table": {"many": True}}, "one row"),
    ],
)
def test_a_mistake_in_the_declaration_has_its_line(declare, terms, message):
    with pytest.raises(SetupError, match=rf"fivegate\.yaml:\d+: tables\.stock.*{message}"):
        declare(**terms)
