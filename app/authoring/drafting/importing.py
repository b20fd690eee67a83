"""A contract's first schema, from a JSON Schema or a Pydantic model."""

import copy
import importlib
import sys
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import ModuleType

from pydantic import PydanticUserError, TypeAdapter

from fivegate.authoring.drafting.python_checks import python_checks
from fivegate.authoring.drafting.python_types import FaithfulSchema
from fivegate.authoring.folders import read_valid_schema
from fivegate.gates.structure.validator import STANDARD_FORMATS, Validator
from fivegate.schemas.errors import SetupError
from fivegate.schemas.json_schema.inert import as_meant, inert_keywords
from fivegate.schemas.json_schema.reader import SchemaReader, field_name, types_of
from fivegate.schemas.mistakes import Place, distrust, suggestion
from fivegate.schemas.values import Json
from fivegate.store import files

_IN_PLACE = ("allOf", "anyOf", "oneOf", "$ref", "then", "else", "dependentSchemas")


def import_schema(source: str) -> tuple[Json, list[str], list[str]]:
    """The schema, where a model has checks that the schema lacks, and the keywords that became notes.

    `source` is a schema's file, `models.py:Invoice` or `shop.models:Invoice`.
    """
    module, _, name = source.rpartition(":")
    if not module or Path(source).is_file():
        if source.endswith(".py"):
            raise SetupError(f"name the model too, as in {source}:Invoice")
        schema = as_meant(read_valid_schema(Path(source)))
        with files.placed_in_schema(Path(source), ()):
            for place, complaint in inert_keywords(SchemaReader(schema)):
                distrust(complaint, *place)
        return schema, [], []
    found = vars(_imported(module))
    if name not in found:
        classes = [key for key, value in found.items() if hasattr(value, "model_json_schema")]
        raise SetupError(f"{module} has no '{name}'{suggestion(name, set(classes) - {'BaseModel'})}")
    try:
        model = TypeAdapter(found[name])
        schema = model.json_schema(schema_generator=FaithfulSchema)
    except PydanticUserError as error:
        raise SetupError(f"{source} has no JSON Schema: {error.message.splitlines()[0]}") from None
    Validator(schema)
    schema = as_meant(schema)
    return schema, list(dict.fromkeys(python_checks(model.core_schema))), made_notes(schema)


def made_notes(schema: Json) -> list[str]:
    """A model can put any key in its schema, and one that checks nothing would stop the contract's load."""
    notes = []
    # The deepest first, while their places still hold.
    for (*place, keyword), _ in reversed(inert_keywords(SchemaReader(schema))):
        node = schema
        for step in place:
            node = node[step]
        node[f"x-{keyword}"] = node.pop(keyword)
        notes.append(f"x-{keyword} on {field_name(tuple(place))}")
    return notes[::-1]


def _imported(module: str) -> object:
    folder, name = Path(), module
    if module.endswith(".py"):
        if not Path(module).is_file():
            raise SetupError(f"there is no file {module}")
        folder, name = Path(module).parent, Path(module).stem
        while (folder / "__init__.py").exists():
            folder, name = folder.resolve().parent, f"{folder.resolve().name}.{name}"
    # As `python` itself would, so that the model's own imports work.
    sys.path[:0] = [str(folder.resolve()), str(Path.cwd())]
    try:
        if name in sys.modules and module.endswith(".py") and "." not in name:
            return _run_apart(Path(module))
        return importlib.import_module(name)
    except (Exception, SystemExit) as error:
        raise SetupError(f"{module} does not import: {type(error).__name__}: {error}") from None


def _run_apart(file: Path) -> ModuleType:
    """For a file such as `types.py`, whose name another module has taken."""
    module = sys.modules[f"_model_{file.stem}"] = ModuleType(f"_model_{file.stem}")
    module.__file__ = str(file)
    SourceFileLoader(module.__name__, str(file)).exec_module(module)
    return module


def closed(schema: Json) -> tuple[Json, list[Place]]:
    """A copy in which objects take only the fields that they name, and the places that this changed."""
    schema = copy.deepcopy(schema)
    reader = SchemaReader(schema)
    changed = []
    for place, _ in list(reader.open_places()):
        node = schema
        for step in place:
            node = node[step]
        for each, keyword in _closings(reader, node, set()):
            each[keyword] = False
            if not any("type" in part for part in reader.parts(each)):
                each["type"] = "object"
            changed.append(reader.place(each))
    return schema, changed


def _closings(reader: SchemaReader, node: Json, seen: set[int]) -> list[tuple[Json, str]]:
    if not isinstance(node, dict) or id(node) in seen:
        return []
    seen.add(id(node))
    naming = [part for part in reader.parts(node) if "properties" in part]
    if (
        not naming
        or node.get("additionalProperties", True) is not True
        or node.get("unevaluatedProperties") is False
    ):
        # A mapping would be left with no keys at all.
        return []
    if len(naming) == 1 and naming[0] is node:
        return [(node, "additionalProperties")] if "object" in (types_of(node) or ["object"]) else []
    ways = [keyword for keyword in _IN_PLACE if keyword in node]
    if "properties" not in node and ways in (["$ref"], ["anyOf"], ["oneOf"]):
        branches = [reader.resolve(node["$ref"])] if ways == ["$ref"] else node[ways[0]]
        return [closing for branch in branches for closing in _closings(reader, branch, seen)]
    if "/draft-0" in reader.dialect:
        return [(naming[0], "additionalProperties")] if len(naming) == 1 else []
    # Several schemas share out the fields, and closing any one would shut out the others'.
    node.pop("additionalProperties", None)
    return [(node, "unevaluatedProperties")]


def loose_places(schema: Json) -> list[Place]:
    """What a contract must list as intended in order to load."""
    reader = SchemaReader(schema)
    unknown = [place for place, name in reader.formats() if name not in STANDARD_FORMATS]
    return list(dict.fromkeys([*(place for place, _ in reader.open_places()), *unknown]))
