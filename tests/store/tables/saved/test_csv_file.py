import csv
import io
import subprocess
import sys
from datetime import date

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from fivegate.schemas.errors import SetupError
from fivegate.schemas.records.rows import RowKey
from fivegate.schemas.settings.tables import TableSettings
from fivegate.store.tables.reference import Tables

HEADER = "tenant,id,max_load\n"
CLEAN = HEADER + "north,P-1,10\nsouth,P-1,20\n"
NORTH, SOUTH = RowKey("assets", "north", ("P-1",)), RowKey("assets", "south", ("P-1",))
ROWS = {NORTH: {"id": "P-1", "max_load": 10}, SOUTH: {"id": "P-1", "max_load": 20}}


def load(folder, content, max_load="integer", **overrides):
    (folder / "assets.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
    declared = {"csv": "assets.csv", "key": "id", "columns": {"id": "string", "max_load": max_load}}
    return Tables({"assets": TableSettings(**declared | overrides)}, folder, "")


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        "\ufeff" + CLEAN,
        CLEAN.rstrip(),
        *(CLEAN.replace("\n", ending) for ending in ("\r\n", "\r", ",\n", "\n\n  \n,,\n")),
        *(CLEAN.replace(",", separator) for separator in (";", "\t", "|", " , ")),
        "sep=:\n" + CLEAN.replace(",", ":"),
        '"Assets; 12" and up\nExported,today\n\n' + CLEAN,
        CLEAN.replace(HEADER, " Tenant ,ID,Max Load\n"),
        CLEAN.replace("P-1", ' "P-1" '),
        CLEAN + "north,P-1,10\n",
        CLEAN.replace("id", "\u200eid"),
        *(CLEAN + totals for totals in ("Total,,30", "Summe:,,\n,,\n", ",Grand total,30", ",,30", "TOTAL")),
        'max_load,"a\nnote",id,tenant\n10,"x,\n""y"" ",P-1,north\n20,,P-1,south\n',
    ],
)
def test_a_file_as_users_save_it_gives_the_same_rows(tmp_path, content):
    assert load(tmp_path, content).fetch(ROWS) == ROWS


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "line 1: is empty"),
        ("Assets\ntenant,id\n", "line 2: the header has no column 'max_load'"),
        ("id,max_load\n", "line 1: the header has no column 'tenant'"),
        ("tenant,id,ID,max_load\n", "line 1: the header has column 'id' more than once"),
        (CLEAN + "north,P-2,1.5\n", "line 4: column 'max_load' must be an integer"),
        (CLEAN + "north,P-2,1,000\n", "line 4: has 4 cells where the header has 3"),
        (CLEAN + "north,P-2\n", "line 4: has only 2 of the header's 3 cells"),
        (CLEAN + "north,P-1,11\n", "line 4: repeats the key of line 2"),
        (CLEAN + "Total,,30\nnorth,P-2,1\n", "line 4: column 'id' is empty.*row of totals"),
        (CLEAN + "north,,30\n", "line 4: column 'id' is empty"),
        (CLEAN + ",,31\n", "line 4: column 'tenant' is empty"),
        (CLEAN + ",P-2,30\n", "line 4: column 'tenant' is empty"),
        (CLEAN + "north,P\0,30\n", "line 4: column 'id' .* U.0000"),
        (CLEAN + 'north,"P-2,1\nnorth,"P-3",1\n', "line 4: has a stray quote"),
        ("Assets\n" + HEADER + 'north,"P\n2",1\n\nnorth,P-3,\n', "line 6: column 'max_load' is empty"),
        ((CLEAN + "north,é,1\n").encode("cp1252"), "line 4: is not UTF-8"),
        (CLEAN.encode("utf-16"), "line 1: is not UTF-8"),
    ],
)
def test_a_mistake_is_named_with_its_file_and_line(tmp_path, content, message):
    with pytest.raises(SetupError, match=rf"^table 'assets': .*assets\.csv, {message}"):
        load(tmp_path, content)


def column(folder, cells, declared, separator=","):
    content = io.StringIO()
    csv.writer(content, delimiter=separator).writerows([("id", "max_load"), *enumerate(cells)])
    keys = [RowKey("assets", None, (str(number),)) for number in range(len(cells))]
    rows = load(folder, content.getvalue(), declared, shared=True).fetch(keys)
    return [rows[key]["max_load"] for key in keys]


@pytest.mark.parametrize(
    ("declared", "separator", "values"),
    [
        ("number", ",", {"1,249.50": 1249.5, "-1 249.5": -1249.5, "1'249.50": 1249.5, "1,24,950": 124950}),
        ("number", ",", {"1,500": 1500, "1.500": 1.5, "2.5": 2.5}),
        ("number", ",", {"1.500": 1.5, "7": 7}),
        ("number", ",", {"1.500": 1500, "1,500": 1.5, "1.249,50": 1249.5}),
        ("number", "\t", {"1.500": 1500, "2,5": 2.5}),
        ("number", ";", {"1,5": 1.5, "1.5": 1.5, "0,125": 0.125, ",5": 0.5, "1,5E+3": 1500}),
        ("number", ";", {"1.500": 1500, "1\u202f249,50 €": 1249.5, "−3,5": -3.5}),
        ("number", ",", {"$1,249.50": 1249.5, "-$5": -5, "$-5": -5, "۱۲٫۵": 12.5}),
        ("number", ",", {"(1,249.50)": -1249.5, "$ (5)": -5, "($6)": -6, "3.75-": -3.75}),
        ("integer", ",", {"1,000": 1000, "7": 7}),
        ("integer", ";", {"1.000": 1000, "1.249": 1249}),
        ("integer?", ";", {"1.000.000": 10**6, "12,00": 12, "": None}),
        ("date", ",", {"25.03.2027": "2027-03-25", "04.03.2027": "2027-03-04", "2027-01-02": "2027-01-02"}),
        ("date", ",", {"3/4/2027": "2027-03-04", "3/15/2027 0:00": "2027-03-15"}),
        ("date", ",", {"4/4/2027": "2027-04-04", "2027/3/4": "2027-03-04", "20270304": "2027-03-04"}),
        ("date?", ",", {"4-Mar-2027": "2027-03-04", "March 5, 2027": "2027-03-05", "": None}),
        ("date", ",", {"2027-03-04 00:00:00": "2027-03-04"}),
        ("timestamp", ",", {"2027-03-04 09:00:00 UTC": "2027-03-04T09:00:00Z"}),
    ],
)
def test_a_cell_has_its_one_meaning_or_the_one_that_its_column_shows(tmp_path, declared, separator, values):
    assert column(tmp_path, [*values], declared, separator) == [*values.values()]


@pytest.mark.parametrize(
    ("declared", "separator", "cells", "doubt"),
    [
        ("number", ",", ["1,500", "7"], "thousands or decimals"),
        ("number", ";", ["1,500"], "thousands or decimals"),
        ("number", ";", ["1.500"], "thousands or decimals"),
        ("number", ",", ["1.500", "1.5", "1,5"], "thousands or decimals"),
        ("integer", ",", ["1.249"], "thousands or decimals"),
        ("integer", ";", ["1,249"], "thousands or decimals"),
        ("integer", ";", ["1.000"], "thousands or decimals"),
        ("integer", ",", ["1,249.50"], "must be an integer"),
        ("integer", ";", ["1,23E+11"], "exponent"),
        ("number", ",", ["$5", "5 €"], "currencies"),
        ("number", ",", ["12%"], "percentage"),
        ("date", ",", ["46450"], "counts days"),
        *(
            ("number", ",", [cell], "must be a finite")
            for cell in ("12,34,5", "5k", "(-5)", "<5", "--5", "1 2")
        ),
        ("date", ",", ["3/4/2027", "4/4/2027", "2027-03-15"], "the day or the month"),
        ("date", ",", ["3/4/2027", "3/15/2027", "15/3/2027"], "the day or the month"),
        ("date", ",", ["25/3/55"], "two digits"),
        ("date", ",", ["4-Mar-27"], "two digits"),
        *(("date", ",", [cell], "must be a date") for cell in ("4 March", "31.02.2027", "today")),
        ("date", ",", ["2027-03-04 09:00"], "must be a date"),
    ],
)
def test_a_doubt_is_named(tmp_path, declared, separator, cells, doubt):
    with pytest.raises(SetupError, match=rf"line \d: column 'max_load' .*{doubt}"):
        column(tmp_path, cells, declared, separator)


@settings(max_examples=40)
@given(
    st.lists(st.integers(-(10**11), 10**11), min_size=1, max_size=5),
    st.sampled_from([",.", ".,", " ,", "\xa0,", "'."]),
    st.sampled_from(",;\t"),
)
def test_amounts_in_any_one_format_are_read_back(tmp_path_factory, cents, marks, separator):
    cells = [f"{each / 100:,.2f}".translate(str.maketrans(",.", marks)) for each in cents]
    assert column(tmp_path_factory.mktemp("csv"), cells, "number", separator) == [
        each / 100 for each in cents
    ]


@settings(max_examples=40)
@given(
    st.lists(st.dates(date(1900, 1, 1)), min_size=1, max_size=3),
    st.sampled_from(["%d.%m.%Y", "%m/%d/%Y", "%d/%m/%Y", "%d-%m-%Y", "%d %b %Y"]),
)
def test_dates_in_any_one_format_are_read_back_unless_none_shows_the_order(tmp_path_factory, dates, form):
    read = lambda: column(tmp_path_factory.mktemp("csv"), [f"{it:{form}}" for it in dates], "date")  # noqa: E731
    if "%m" in form and all(it.day <= 12 for it in dates) and any(it.day != it.month for it in dates):
        with pytest.raises(SetupError, match="ambiguous"):
            read()
    else:
        assert read() == [it.isoformat() for it in dates]


@pytest.mark.parametrize(
    ("cell", "cause"),
    [
        *((cell, "exponent") for cell in ("1.23E+11", "1,23E+11", "1e+15")),
        *((cell, "saved as a number") for cell in ("123456.0", "123,456,789")),
        *((cell, "formula or error") for cell in ("#N/A", "#####", '="007"')),
        *(
            (f"V{mark}7", f"U.{ord(mark):04X}")
            for mark in "\u200b\u200c\u200e\xa0\xad\u202f\u2060\ufeff\x1b\ufe0f"
        ),
        ("پ\u200c", "U.200C"),
        ("پ\u200fپ", "U.200F"),
    ],
)
def test_a_damaged_key_or_tenant_is_refused(tmp_path, cell, cause):
    quoted = '"' + cell.replace('"', '""') + '"'
    for name, row in {"id": f"north,{quoted},1", "tenant": f"{quoted},P-2,1"}.items():
        with pytest.raises(SetupError, match=f"line 4: column '{name}' identifies the row, but .*{cause}"):
            load(tmp_path, CLEAN + row)
        (tmp_path / "assets.csv").unlink()


def test_a_key_that_only_looks_damaged_is_found(tmp_path):
    names = ["12E45", "1.0", "1,000", "#W1", "V 7", "می\u200cرود", "山田\u3000商店", "❤\ufe0f", "Total"]
    keys = [replace(NORTH, key=(name,)) for name in names]
    assert [*load(tmp_path, HEADER + "".join(f'north,"{it}",0\n' for it in names)).fetch(keys)] == keys


@pytest.mark.parametrize(("total", "is_skipped"), [('"1,250.50"', True), ("9", False), ("", False)])
def test_a_last_row_called_total_is_skipped_only_if_it_adds_up(tmp_path, total, is_skipped):
    content = f"id,price,due\nA,1249.5,2027-03-04\nB,1,2027-03-15\nTotal,{total},\n"
    terms = {"shared": True, "columns": {"id": "string", "price": "number", "due": "date"}}
    if is_skipped:
        keys = [RowKey("assets", None, (name,)) for name in ("A", "B", "Total")]
        assert [*load(tmp_path, content, **terms).fetch(keys)] == keys[:2]
    else:
        with pytest.raises(SetupError, match=r"line 4: .*row of totals"):
            load(tmp_path, content, **terms)


def test_a_key_may_have_many_rows_which_keep_their_order(tmp_path):
    tables = load(tmp_path, CLEAN + "north,P-1,5\nnorth,P-1,5\n", many=True)
    assert [row["max_load"] for row in tables.fetch([NORTH])[NORTH]["rows"]] == [10, 5, 5]


def test_a_json_column_is_held_to_the_schema(tmp_path):
    schema = {"properties": {"max_load": {"type": "array", "items": {"type": "number"}}}}
    rows = load(tmp_path, HEADER + 'north,P-1,"[1, 2.5]"', "json", schema=schema).fetch([NORTH])
    assert repr(rows[NORTH]["max_load"]) == "[1.0, 2.5]"
    for cell, cause in {"[true]": "/max_load/0 does not fit", "[1": "is not JSON"}.items():
        (tmp_path / "assets.csv").unlink()
        with pytest.raises(SetupError, match=f"line 2: .*{cause}"):
            load(tmp_path, f"{HEADER}north,P-1,{cell}", "json", schema=schema)


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_even_a_bare_list_of_keys_takes_under_eight_times_its_size(tmp_path):
    (path := tmp_path / "a.csv").write_text("id\n" + "".join(f"{n * 7919 % 10**6}\n" for n in range(150_000)))
    program = """
import pathlib, re
from fivegate.store.tables.reference import Tables, TableSettings
def kilobytes(name): return int(re.search(name + r":\\s*(\\d+)", open("/proc/self/status").read())[1])
settings = TableSettings(csv="a.csv", shared=True, key="id", columns={"id": "string"})
before = kilobytes("VmRSS")
tables = Tables({"a": settings}, pathlib.Path(), "")
print(kilobytes("VmHWM") - before)
"""
    grown = 1024 * int(subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path))
    assert 0 < grown < 8 * path.stat().st_size


def test_tenant_and_key_match_exactly(tmp_path):
    others = [replace(NORTH, tenant=tenant) for tenant in ("North", "east", "", None)]
    assert load(tmp_path, CLEAN).fetch([*others, replace(NORTH, key=("p-1",))]) == {}


def test_a_shared_table_with_a_composite_key_needs_no_tenant(tmp_path):
    tables = load(tmp_path, "id,max_load\nP-1,10\nP-1,20\n", shared=True, key=["id", "max_load"])
    key = RowKey("assets", None, ("P-1", 20))
    assert tables.fetch([key]) == {key: {"id": "P-1", "max_load": 20}}


CELLS = st.text('ab ,;|\t"\nپ', max_size=6).map(str.strip)


@settings(max_examples=40)
@given(
    st.dictionaries(CELLS.filter(bool), CELLS, max_size=8),
    st.sampled_from(",;\t|"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_what_a_csv_writer_wrote_is_read_back(tmp_path_factory, cells, separator, quoting):
    content = io.StringIO()
    records = [("tenant", "id", "max_load"), *(("north", *pair) for pair in cells.items())]
    csv.writer(content, delimiter=separator, quoting=quoting).writerows(records)
    rows = {replace(NORTH, key=(key,)): {"id": key, "max_load": cell} for key, cell in cells.items()}
    assert load(tmp_path_factory.mktemp("csv"), content.getvalue(), "string").fetch(rows) == rows
