"""Wherever the shortcut answers, the CEL library must give the very same answer."""

from dataclasses import replace

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from fivegate.gates.cel.expressions import Scope, show
from fivegate.gates.cel.shortcut import shortcut
from fivegate.schemas.json_schema.shape import ANYTHING
from fivegate.schemas.mistakes import Mistake

SCOPE = Scope(dict.fromkeys("abc", ANYTHING))

SCALARS = st.sampled_from(
    [None, True, False, 0, 1, -1, 2, 2**53 - 1, 2**31, 0.0, 1.0, 1.5, 2.0**53, 1e300, "", "x", "y", "é"]
)
VALUES = st.recursive(
    SCALARS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from("xy"), inner),
    max_leaves=5,
)
ATOMS = st.sampled_from(
    ["a", "b", "c", "a.x", "b.y", "a.x.y", 'c["x"]', "has(a.x)", "null", "true", "1", "0", "1.0", '"x"', "-1"]
)
OPERATORS = ["==", "!=", "<", "<=", ">", ">=", "&&", "||", "+", "-", "*"]
FORMS = [
    "!{0}",
    "sum({0})",
    '{0} in ["x", null]',
    "{0}.map(a, {1})",
    "sum({0}.map(b, {1}))",
    "{0} ? {1} : {2}",
]
FORMS += [f"{{0}} {operator} {{1}}" for operator in OPERATORS]
SOURCES = st.recursive(
    ATOMS,
    lambda inner: st.builds(
        lambda form, *parts: "dyn(" + form.format(*(f"dyn({part})" for part in parts)) + ")",
        st.sampled_from(FORMS),
        inner,
        inner,
        inner,
    ),
    max_leaves=6,
)


def agree(expression, variables):
    """Whether the shortcut answered. repr() tells 1 from 1.0 and from True."""
    (quick,) = shortcut([expression.python], [lambda _: NotImplemented])(variables)
    if quick is NotImplemented:
        return False
    slow = replace(expression, parts=None).in_library(variables)
    assert quick == slow, expression.source
    assert sorted(repr(quick)) == sorted(repr(slow)), expression.source
    return True


@settings(max_examples=400)
@given(SOURCES, st.lists(st.fixed_dictionaries(dict.fromkeys("abc", VALUES)), min_size=3, max_size=3))
def test_any_expression(source, bindings):
    try:
        expression = SCOPE.compile(source)
    except Mistake:
        return
    for variables in bindings:
        agree(expression, variables)


@given(
    st.lists(
        ATOMS | st.sampled_from(["a.?x.?y.orValue(0)", "a[b]", "b.x[0]", "a.all(k, k in b)"]),
        min_size=3,
        max_size=3,
    ),
    st.sampled_from(["[{0}, {1}]", "cel.bind(c, {0}, [{1}, c, {2}])", "cel.bind(c, {0}, [c.x, {1}, c])"]),
    st.fixed_dictionaries(dict.fromkeys("abc", st.fixed_dictionaries(dict.fromkeys("xy", VALUES)))),
)
@example(["a.x", "a", "null"], "cel.bind(c, {0}, [{1}, c, {2}])", {"a": {"x": 1, "y": 2}})
def test_the_library_is_given_all_that_an_expression_reads(atoms, form, variables):
    try:
        expression = SCOPE.compile(form.format(*atoms))
    except Mistake:
        return
    given, whole = (each.in_library(variables) for each in (expression, replace(expression, parts=None)))
    assert show(given) == show(whole)


@pytest.mark.parametrize("operator", OPERATORS)
def test_every_pair_of_values_under_each_operator(operator):
    values = [*SCALARS.elements, [], [1], [True], {"x": 1}, {"x": 1.0}]
    expression = SCOPE.compile(f"a {operator} b")
    assert sum(agree(expression, {"a": a, "b": b}) for a in values for b in values) >= 4


def test_text_in_a_rule_stays_text():
    text = "'] + __import__('os').getcwd() + ['\\\\"
    expression = SCOPE.compile(f'a["{text}"] == "{text}"')
    unescaped = text[:-1]
    assert shortcut([expression.python], [])({"a": {unescaped: unescaped}}) == [True]
