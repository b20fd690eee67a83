"""Wherever the shortcut answers, the CEL library must give the very same answer."""

from itertools import product

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fivegate.gates.cel import shortcut as module
from fivegate.gates.cel.library import Program
from fivegate.gates.cel.shortcut import shortcut

from support.expressions import SCALARS, SCOPE, VALUES, sources

OPERATORS = ["==", "!=", "<", "<=", ">", ">=", "&&", "||", "+", "-", "*", "in"]
FORMS = [f"{{0}} {operator} {{1}}" for operator in OPERATORS]
FORMS += ["!{0}", "sum({0})", "size({0})", "{0}.x", '{0}["x"]', "has({0}.x)", "[{0}, {1}]", "{0} ? {1} : 0"]
FORMS += ['{0} in ["x", null]', '{0} == "x"', "{0} != null", "has({0}.x) && {0}.x == null"]
FORMS += ["{0}[{1}]"]
CONTAINERS = [
    [],
    [1],
    [True],
    [0.1, 0.2],
    ["x"],
    [SCALARS[-1]],
    [1, 2, 3],
    {},
    {"x": 1},
    {"x": 1.0},
    {"x": None},
]
PAIRS = [{"a": a, "b": b} for a, b in product([*SCALARS, *CONTAINERS], repeat=2)]


def answers(source, bindings):
    """The shortcut's and the library's, where the first has one. repr() tells 1 from 1.0 and from True."""
    tree = SCOPE.compile(source).tree
    quick, library = shortcut([tree], [lambda _: NotImplemented]), Program(tree)
    found = [(value, each) for each in bindings if (value := quick(each)[0]) is not NotImplemented]
    return [spelt(value) for value, _ in found], [spelt(library(each)) for _, each in found]


def spelt(value):
    return value, sorted(repr(value))


@pytest.mark.parametrize("form", FORMS)
def test_every_pair_of_values_in_each_form(form):
    quick, library = answers(form.format("a", "b"), PAIRS)
    assert quick == library
    assert len(quick) >= (10 if form == "{0}[{1}]" else 20)


@pytest.mark.filterwarnings("ignore::SyntaxWarning")
@settings(max_examples=150)
@given(sources(FORMS), st.lists(st.fixed_dictionaries(dict.fromkeys("abc", VALUES)), min_size=3, max_size=3))
def test_forms_within_forms(source, bindings):
    quick, library = answers(source, bindings)
    assert quick == library


@pytest.mark.parametrize(
    ("helper", "careless"),
    [
        ("equal", lambda left, right: left == right),
        ("number", lambda value: value),
        ("only", lambda _, value: value),
        ("word", lambda value: value),
        ("size", lambda value: len(str(value))),
        ("add_up", sum),
        ("item", lambda whole, index: whole[index]),
        ("collection", lambda value: value),
    ],
)
def test_a_planted_difference_is_found(monkeypatch, helper, careless):
    monkeypatch.setitem(module._HELPERS, helper, careless)
    found = (answers(form.format("a", "b"), PAIRS) for form in FORMS)
    assert any(quick != library for quick, library in found)


def test_text_in_a_rule_stays_text():
    text = "'] + __import__('os').getcwd() + ['\\\\"
    expression = SCOPE.compile(f'a["{text}"] == "{text}"')
    unescaped = text[:-1]
    assert shortcut([expression.tree], [])({"a": {unescaped: unescaped}}) == [True]
