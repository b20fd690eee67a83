from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal
from typing import get_args
from uuid import UUID

import orjson
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fivegate.schemas.settings.tables import ColumnType
from fivegate.schemas.values import MAX_SAFE_INTEGER
from fivegate.store.tables.columns import Misfit, read_cell

TEHRAN = timezone(timedelta(hours=3, minutes=30))


@pytest.mark.parametrize(
    ("declared", "cell", "expected"),
    [
        ("string", "", ""),
        ("string", 7, "7"),
        ("string", Decimal("1E+3"), "1000"),
        ("string", Decimal("12.50"), "12.50"),
        ("string", UUID(int=1), "00000000-0000-0000-0000-000000000001"),
        ("string?", "", None),
        ("integer?", None, None),
        ("integer", "-012", -12),
        ("integer", "12.0", 12),
        ("integer", "1.20E+02", 120),
        ("integer", Decimal("12.000"), 12),
        ("integer", 12.0, 12),
        ("number", "1.5e3", 1500.0),
        ("number", "1e300", 1e300),
        ("number", 3, 3.0),
        ("number", Decimal("0.1"), 0.1),
        ("boolean", "TRUE", True),
        ("boolean", "no", False),
        ("boolean", 0, False),
        ("boolean", True, True),
        ("timestamp", "2026-01-31 12:30:00+03:30", "2026-01-31T09:00:00Z"),
        ("timestamp", datetime(2026, 1, 31, 12, 30, tzinfo=TEHRAN), "2026-01-31T09:00:00Z"),
        ("date", "2026-01-31", "2026-01-31"),
        ("date", date(2026, 1, 31), "2026-01-31"),
        ("list", "", []),
        ("list", "a, b c,", ["a", "b c"]),
        ("list", '["a,b", ""]', ["a,b", ""]),
        ("list", "{a,b}", ["a", "b"]),
        ("list", ["a", 1], ["a", "1"]),
        ("list?", "", None),
        ("list?", [], []),
        ("list?", "[]", []),
    ],
)
def test_a_cell_takes_its_declared_type(declared, cell, expected):
    value = read_cell("c", declared, cell)
    assert (value, type(value)) == (expected, type(expected))


MISFITS = {
    "string": [None, "a\0b", True, 1.5, b"a", Decimal("NaN")],
    "integer": ["", "1,000", "1.000", "1_000", "1.2E+11", "1e-9", "۱۲", "1.5", True, 2**53, Decimal("1.5")],
    "number": ["", "nan", "1e999", "1e-999", "1e" + "9" * 30, "1,5", float("inf"), True, 2**53 + 1],
    "boolean": ["", "maybe", 2, 1.0],
    "timestamp": ["2026-01-31T09:00", datetime.fromisoformat("2026-01-31"), 1769850000, date(2026, 1, 31)],
    "date": ["01/02/2026", "20260131", "2026-02-30", datetime(2026, 1, 31, tzinfo=UTC)],
    "list": [None, "['a']", "[null]", '["\\u0000"]', '{"a": 1}', "{a,NULL}", [["a"]], {"a": 1}],
}


@pytest.mark.parametrize(("declared", "cell"), [(kind, cell) for kind in MISFITS for cell in MISFITS[kind]])
def test_nothing_is_rounded_or_guessed(declared, cell):
    with pytest.raises(Misfit, match=r"^column 'c' "):
        read_cell("c", declared, cell)


@given(st.integers(-MAX_SAFE_INTEGER, MAX_SAFE_INTEGER), st.sampled_from([int, str, float, Decimal]))
def test_a_safe_integer_is_kept_in_any_form(integer, form):
    assert read_cell("c", "integer", form(integer)) == integer


@given(st.floats(allow_nan=False, allow_infinity=False), st.sampled_from([float, repr]))
def test_a_finite_float_is_kept_in_any_form(number, form):
    assert read_cell("c", "number", form(number)) == number


@given(
    st.sampled_from(get_args(ColumnType)),
    st.text() | st.integers() | st.floats() | st.decimals() | st.datetimes(timezones=st.just(TEHRAN)),
)
def test_any_cell_gives_plain_json_or_a_misfit(declared, cell):
    try:
        value = read_cell("c", declared, cell)
    except Misfit:
        return
    assert orjson.loads(orjson.dumps(value, option=orjson.OPT_STRICT_INTEGER)) == value
