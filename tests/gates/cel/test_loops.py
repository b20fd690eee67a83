"""Loops that fivegate runs give what the library's own would, and reach further."""

from datetime import UTC, datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fivegate.gates.cel.expressions import evaluator
from fivegate.gates.cel.library import Failure, environment

from support.expressions import PLAIN, SCOPE, sources, values

LIBRARY = environment(SCOPE.variables)
FORMS = [
    *(
        f"{over}.{macro}({name}, {{1}})"
        for over in ("{0}", "[{0}, c]")
        for name in "ab"
        for macro in ("all", "exists", "exists_one", "map", "filter")
    ),
    *("{0}.map(c, c != null, {1})", "cel.bind(a, {0}, {1})", "cel.bind(b, {0}.?x, b.orValue({1}))"),
    *(
        "{0} == {1}",
        "{0} || {1}",
        "{0} && {1}",
        "{0} + {1}",
        "{0} ? {1} : c",
        "{{'x': {0}}}",
        "[?{0}.?x, {1}]",
    ),
]
LISTS = st.lists(values(PLAIN), max_size=3)


def value_of(source, **variables):
    return evaluator([SCOPE.compile(source, stored=True)])(variables)[0]


@pytest.mark.filterwarnings("ignore::SyntaxWarning")
@settings(max_examples=200)
@given(
    sources(FORMS), st.fixed_dictionaries({"a": LISTS, "b": LISTS, "c": st.booleans() | st.just({"x": True})})
)
def test_any_expression(source, variables):
    theirs, ours = LIBRARY.compile(source).eval(data=variables), value_of(source, **variables)
    if theirs.type().name() == "ERROR":
        assert isinstance(ours, Failure)
    else:
        assert (ours, sorted(repr(ours))) == (theirs.plain_value(), sorted(repr(theirs.plain_value())))


@pytest.mark.parametrize(
    ("source", "value"),
    [
        ('a.map(x, timestamp(x)).all(t, t + duration("1h") > timestamp("2027-03-01T12:30:00Z"))', True),
        ('a.map(x, {"at": timestamp(x)}).map(o, o.at)', [datetime(2027, 3, 1, 12, tzinfo=UTC)]),
        ('cel.bind(d, duration("1h"), a.map(x, string(timestamp(x) + d)))', ["2027-03-01T13:00:00Z"]),
        ("cel.bind(u, 7u, a.map(x, u % 2u))", [1]),
        ("b.?x.optMap(l, l.all(n, n > 0)).orValue(false)", True),
        ("b.?y.optMap(l, l.all(n, n > 0)).orValue(false)", False),
        ("b.x.map(n, string(n)).join('-').replace('-', '+')", "1+2"),
        ("b.map(key, key)", ["x"]),
        ("type(a) == list && math.abs(-1) == 1 && b'a' != b'b'", True),
        ("google.protobuf.Int64Value{value: 3} + 1", 4),
        (" + ".join(["b.x[0]"] * 28), 28),
        (" : ".join(f"b.x[1] < b.x[0] * {-n} ? {n}" for n in range(24)) + " : -1", -1),
    ],
    ids=lambda each: str(each)[:40],
)
def test_what_json_has_no_type_for_and_other_rare_forms(source, value):
    assert value_of(source, a=["2027-03-01T12:00:00Z"], b={"x": [1, 2]}) == value


def test_long_and_nested_loops_run():
    lines = [{"sku": f"p{number}", "note": "a" * 100} for number in range(700)]
    assert value_of("a.all(x, a.exists_one(y, x.sku == y.sku))", a=lines) is True
    assert value_of("sum(a.filter(x, x > 0).map(x, 2 * x))", a=[1] * 50_000) == 100_000


@pytest.mark.parametrize("test", ["x - y < 5000", "x / 1 - y < 5000"], ids=["shortcut", "library"])
def test_one_allowance_holds_whichever_path_evaluates(monkeypatch, test):
    monkeypatch.setattr("fivegate.gates.cel.effort.MAX_STEPS", 1000)
    source = f"a.all(x, a.all(y, {test}))"
    assert value_of(source, a=[1] * 31) is True
    assert "1,000,000 steps" in value_of(source, a=[1] * 32).message
    assert value_of(f"size(a) > 31 || {source}", a=[1] * 32) is True


def test_an_inner_loop_of_one_turn_still_pays_for_what_it_reads(monkeypatch):
    monkeypatch.setattr("fivegate.gates.cel.effort.MAX_STEPS", 1000)
    assert isinstance(value_of("a.all(x, x.all(y, y in b))", a=[[1]] * 100, b=[1] * 500), Failure)


@pytest.mark.parametrize("form", ["size(a) > 0 || {}", "!(size(a) == 0 && {})", "size(a) > 0 ? true : {}"])
def test_a_branch_that_is_not_taken_spends_nothing(monkeypatch, form):
    monkeypatch.setattr("fivegate.gates.cel.effort.MAX_STEPS", 1000)
    unread = form.format("a.all(x, a.all(y, true))")
    assert value_of(f"({unread}) && a.all(x, x == 1)", a=[1] * 40) is True
