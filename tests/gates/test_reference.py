"""The pages on contracts list all that the code has, and their examples are true."""

import ast
import re
from decimal import Decimal
from typing import get_args, get_origin

import pytest
import yaml

from fivegate.gates.cel.expressions import Scope
from fivegate.gates.cel.functions import EXTENSIONS, FUNCTIONS
from fivegate.gates.common.variables import TRUSTED
from fivegate.gates.structure.gate import UNFINISHED
from fivegate.schemas.contracts.contract import ContractTerms, NumberFormat
from fivegate.schemas.json_schema.shape import ANYTHING
from fivegate.schemas.values import Model

from support import ROOT
from support.projects import STRING, closed, load_project
from support.reading import check_of, read

PAGES = [
    "reference/contracts",
    "reference/evidence",
    "reference/rules",
    "reference/reasons",
    "guides/contracts",
]
PAGE = "\n".join((ROOT / f"docs/{page}.md").read_text() for page in PAGES)
SECTIONS = dict(section.split("\n", 1) for section in PAGE.split("\n## "))
SOURCES = {
    path.relative_to(ROOT).as_posix(): path
    for folder in ("app", "gates", "reconcile", "schemas", "store", "streams")
    for path in (ROOT / folder).rglob("*.py")
}
# Keys whose parts are explained in another place.
ELSEWHERE = {"effect", "each.NAME.lookups", "each.NAME.rules"}
# Every place where a reason's code is not written out, with the codes that it brings. Users write the others.
COMPUTED = {
    ("gates/semantics/checks.py", "rule.code"): [],
    ("gates/common/lookups.py", "self._missing or ''"): [],
    ("gates/policy/tier.py", "code"): [],
    ("reconcile/ledger/sending.py", "*_doubt(system, effect)"): ["no_answer", "unconfirmed"],
    ("gates/structure/gate.py", "flaw.code"): [],
    ("gates/structure/gate.py", "code"): [code for code, _ in UNFINISHED.values()],
}


def parsed(file):
    return ast.parse(SOURCES[file].read_text())


def rows(section):
    return [line.split(" | ") for line in SECTIONS[section].splitlines() if line.startswith("| `")]


def quoted(cell):
    return re.findall(r"`([^`]+)`", cell)


def listed(section):
    return {name for row in rows(section) for name in quoted(row[0])}


def keys(annotation, path=""):
    if path in ELSEWHERE:
        return set()
    if isinstance(annotation, type) and issubclass(annotation, Model):
        fields = {
            f"{path}.{field.alias or name}".lstrip("."): field.annotation
            for name, field in annotation.model_fields.items()
        }
        return {key for name, inner in fields.items() for key in keys(inner, name) or {name}}
    step = {dict: ".NAME", list: "[]"}.get(get_origin(annotation), "")
    return {key for argument in get_args(annotation) for key in keys(argument, path + step)}


def codes_passed():
    """Each expression that becomes a reason's code, also through a function that hands its argument on."""
    every_call = [(file, *each) for file in SOURCES for each in calls(parsed(file))]
    makers, known = {"Reason": (0, "code", 3), "Flaw": (0, "code", 3)}, None
    while makers != known:
        known, found = dict(makers), []
        for file, call, function in every_call:
            for code in code_arguments(call, known):
                parameters = (
                    [each.arg for each in function.args.args if each.arg != "self"] if function else []
                )
                if isinstance(code, ast.Name) and code.id in parameters:
                    makers[function.name] = parameters.index(code.id), code.id, len(parameters)
                else:
                    found += [(file, value) for value in values(code, function)]
    return found


def code_arguments(call, makers):
    name = getattr(call.func, "attr", None) or getattr(call.func, "id", None)
    if name not in makers and name != "replace":
        return []
    position, keyword, most = makers.get(name, (len(call.args), "code", len(call.args)))
    if len(call.args) > most:
        # Another function of the same name.
        return []
    return call.args[position : position + 1] + [each.value for each in call.keywords if each.arg == keyword]


def calls(node, function=None):
    if isinstance(node, ast.Call):
        yield node, function
    for child in ast.iter_child_nodes(node):
        yield from calls(child, node if isinstance(node, ast.FunctionDef) else function)


def values(node, function):
    """What an expression can be, through conditions and the function's own assignments."""
    if isinstance(node, ast.IfExp):
        return values(node.body, function) + values(node.orelse, function)
    assigned = [
        each.value
        for each in (ast.walk(function) if function else ())
        if isinstance(each, ast.Assign) and ast.unparse(each.targets[0]) == ast.unparse(node)
    ]
    return [value for each in assigned for value in values(each, function)] or [node]


def test_every_key_is_listed():
    assert listed("Keys") == keys(ContractTerms)


def test_every_variable_is_listed(tmp_path):
    schema = closed(tags={"type": "array", "items": STRING})
    project = load_project(tmp_path, schema, each={"tag": {"in": "tags"}})
    variables = project._catalog.contract("ticket@1.0.0").semantics.scope.variables
    assert listed("Variables") == variables.keys() > TRUSTED.keys()


def test_every_function_and_extension_is_listed():
    declared = {
        call.args[0].value
        for call, _ in calls(parsed("gates/cel/functions.py"))
        if ast.unparse(call.func) == "_function"
    }
    assert len(declared) == len(FUNCTIONS)
    extensions = {type(extension).__name__.removeprefix("Ext").lower() for extension in EXTENSIONS}
    assert {name.partition("(")[0] for name in listed("Functions")} == declared | extensions


def test_every_reason_code_is_listed():
    passed = codes_passed()
    computed = {(file, ast.unparse(code)) for file, code in passed if not isinstance(code, ast.Constant)}
    assert computed == COMPUTED.keys(), "write the code out where the reason is made, or add it to COMPUTED"
    codes = {code.value for _, code in passed if isinstance(code, ast.Constant)}.union(*COMPUTED.values())
    assert listed("Reasons") == codes


def test_every_number_format_is_listed():
    assert [name for name in get_args(NumberFormat) if f'`"{name}"`' not in SECTIONS["Amounts"]] == []


@pytest.mark.parametrize(("texts", "units"), [row[:2] for row in rows("Amounts")])
def test_the_table_of_amounts_is_true(texts, units):
    for text in quoted(texts):
        found = read(check_of({"type": "integer"}, amount={"scale": 2}), 0, text)
        assert [100 * Decimal(each) for each in found] == ([] if units == "nothing" else [int(units)])


def test_the_examples_of_functions_compile():
    examples = [text for row in rows("Functions") for text in quoted(row[1]) if "(" in text]
    assert len(examples) > len(EXTENSIONS)
    for example in examples:
        Scope({"value": ANYTHING}).condition(example)


def test_the_examples_of_contracts_have_only_real_keys():
    whole, *parts = map(yaml.safe_load, re.findall(r"```yaml\n(.*?)```", PAGE, re.DOTALL))
    for part in parts:
        assert ContractTerms.model_validate(whole | part).model_fields_set >= part.keys()
