import json

import pytest

from fivegate import Project, SetupError
from fivegate.schemas.records.rows import RowKey
from fivegate.store import files

from support.projects import STRING, write_files, write_project

LINE = {"type": "object", "required": ["price"], "properties": {"price": {"type": "number"}}}
SCHEMA = {
    "type": "object",
    "properties": {
        "id": STRING,
        "lines": {"type": "array", "items": LINE},
        "cards": {"type": "object", "additionalProperties": {"properties": {"left": {"type": "integer"}}}},
    },
}
ROW = {"id": "A", "lines": [{"price": 5, "name": "hat"}], "cards": {"c": {"left": 2.0}}}
READ = {"cards": {"c": {"left": 2}}, "id": "A", "lines": [{"name": "hat", "price": 5.0}]}
KEY = RowKey("orders", None, ("A",))


def project_files(content, schema=SCHEMA, **terms):
    table = {"json": "orders.json", "schema": "order.schema.json", "shared": True} | terms
    table = {key: value for key, value in table.items() if value is not None}
    return {
        "fivegate.yaml": {"tables": {"orders": table}},
        "orders.json": content,
        "order.schema.json": schema,
    }


def load(root, content, **terms):
    write_files(root, project_files(content, **terms))
    return files.open_tables(root, files.read_settings(root))


@pytest.mark.parametrize(
    ("content", "terms"),
    [
        ({"A": ROW}, {}),
        ({"A": ROW | {"email": "unread"}}, {}),
        ({"A": ROW}, {"key": "id"}),
        ({"A": {name: ROW[name] for name in ("lines", "cards")}}, {"key": "id"}),
        ([ROW, dict(reversed(ROW.items()))], {"key": "id"}),
        ([ROW], {"key": "id", "columns": {"cards": "json", "id": "string", "lines": "json?"}}),
        ("\ufeff" + json.dumps({"A": ROW}, indent=1).replace("\n", "\r\n"), {}),
    ],
)
def test_rows_come_by_key_or_in_a_list_with_the_types_of_their_schema(tmp_path, content, terms):
    assert repr(load(tmp_path, content, **terms).fetch([KEY, RowKey("orders", None, ("B",))])) == repr(
        {KEY: READ}
    )


def test_a_row_is_its_tenants_alone(tmp_path):
    tables = load(tmp_path, {"A": ROW | {"tenant": "north"}}, shared=False)
    keys = [RowKey("orders", tenant, ("A",)) for tenant in ("north", "south", None)]
    assert tables.fetch(keys) == {keys[0]: READ}


def test_a_key_may_be_an_integer_and_have_many_rows(tmp_path):
    terms = {"key": "n", "many": True, "columns": {"n": "integer", "day": "date?"}}
    tables, key = load(tmp_path, {"7": [{}, {"day": "2027-01-31"}]}, **terms), RowKey("orders", None, (7,))
    assert tables.fetch([key]) == {key: {"rows": [{"n": 7, "day": None}, {"n": 7, "day": "2027-01-31"}]}}


@pytest.mark.parametrize(
    ("content", "terms", "message"),
    [
        ("", {}, ": not valid JSON"),
        ('{"A": {},\n"B": {', {}, ": not valid JSON.*line 2"),
        ('{"A": {}, "A": {}}', {}, ": duplicate key"),
        ('{"é": {}}'.encode("cp1252"), {}, ": is not UTF-8"),
        ("5", {}, ": must hold an object of rows by key, or a list"),
        ([ROW], {}, ": holds a list, so the table needs a 'key'"),
        ({"orders": [ROW]}, {}, ", row 'orders': must be an object"),
        ({"A": {"lines": [{"price": "secret"}]}}, {}, ", row 'A': /lines/0/price does not fit"),
        ({"A": {"lines": [{}]}}, {}, ", row 'A': /lines/0 .*\"price\" is a required"),
        ({"A": {"lines": [{"price": 2**60}]}}, {}, ", row 'A': .* /lines/0/price .number_out_of_range"),
        ({"B": ROW}, {"key": "id"}, ", row 'B': column 'id' is not the key"),
        ({"A": ROW}, {"shared": False}, ", row 'A': column 'tenant' is empty"),
        ({"A\u200b": ROW}, {}, ".* invisible U.200B"),
        ({"A ": ROW}, {}, ".* invisible U.0020"),
        ('[{"id": 1.23e11}]', {"key": "id"}, ", row 1: .*exponent"),
        ([ROW, {}], {"key": "id"}, ", row 2: column 'id' is empty"),
        ([ROW, {"id": "A"}], {"key": "id"}, ", row 2: repeats the key of row 1"),
    ],
)
def test_a_mistake_is_named_with_its_row_and_never_its_value(tmp_path, content, terms, message):
    with pytest.raises(SetupError, match=rf"^table 'orders': .*orders\.json{message}") as raised:
        load(tmp_path, content, **terms)
    assert "secret" not in str(raised.value)


@pytest.mark.parametrize(
    ("terms", "message"),
    [
        ({"schema": {"properties": {"id": {"type": "text"}}}}, r"order\.schema\.json:4: "),
        ({"schema": {"properties": {"id": {"maxLenght": 5}}}}, r"order\.schema\.json:4: .*maxLength"),
        ({"key": "lines"}, r"fivegate\.yaml:2: .*key 'lines' in its schema"),
        ({"csv": "a.csv"}, r"fivegate\.yaml:2: .*needs one of"),
    ],
)
def test_a_mistake_in_the_declaration_has_its_line(tmp_path, terms, message):
    with pytest.raises(SetupError, match=message):
        load(tmp_path, {}, **terms)


@pytest.mark.parametrize(
    ("rule", "complaint"),
    [
        ("order.lines.all(line, line.prise > 0)", "did you mean 'price'"),
        ("order.cards[value.title].lft > 0", "did you mean 'left'"),
        ("order.cards[value.title].left == 'none'", "never equals"),
        ("has(order.email)", "has no field 'email'"),
    ],
)
def test_a_rule_is_checked_against_the_rows_schema_though_that_is_open(tmp_path, rule, complaint):
    terms = {
        "lookups": {"order": {"table": "orders", "key": "value.title"}},
        "rules": {"r": {"require": rule}},
    }
    with pytest.raises(SetupError, match=complaint):
        Project.load(write_project(tmp_path, files=project_files({}), **terms))
