"""YAML read as JSON, with the line of every key."""

import re
from typing import NamedTuple

import yaml

from fivegate.schemas.mistakes import Place
from fivegate.schemas.values import MAX_SAFE_INTEGER, Json

# YAML 1.1 would read NO as false, 010 as eight, 12:30 as 750 and 2026-01-01 as a date.
_PLAIN_VALUES = {"": None, "~": None, "null": None, "true": True, "false": False}
_INTEGER = re.compile(r"[-+]?(0|[1-9][0-9]{0,15})")
_FRACTION = re.compile(r"[-+]?([0-9]+\.[0-9]+([eE][-+]?[0-9]{1,2})?|[0-9]+[eE][-+]?[0-9]{1,2})")
_PASTED_SPACE = re.compile(r"^ *(\w+:)?[\t\xa0]", re.MULTILINE)
_MAX_NODES = 200_000


class YamlError(Exception):
    def __init__(self, line: int, message: str) -> None:
        super().__init__(message)
        self.line = line


class Parsed(NamedTuple):
    value: Json
    lines: dict[Place, int]

    def line(self, place: Place) -> int:
        """The line of a place, or of the nearest one around it."""
        while place and place not in self.lines:
            place = place[:-1]
        return self.lines.get(place, 1)


def parse_yaml(text: str) -> Parsed:
    try:
        root = yaml.compose(text, Loader=yaml.BaseLoader)
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark or error.context_mark
        context = ""
        if error.context and error.context_mark:
            context = f" ({error.context} that starts on line {error.context_mark.line + 1})"
        if pasted := _PASTED_SPACE.search(text):
            line = text.count("\n", 0, pasted.start()) + 1
            context += f"; line {line} has a tab or a no-break space where a plain space belongs"
        raise YamlError(mark.line + 1 if mark else 1, f"not valid YAML: {error.problem}{context}") from None
    except yaml.reader.ReaderError as error:
        line = text.count("\n", 0, error.position) + 1
        raise YamlError(line, "not valid YAML: it holds a control character") from None
    except RecursionError:
        raise YamlError(1, "nested too deeply") from None
    lines: dict[Place, int] = {}
    return Parsed(None if root is None else _value(root, (), lines), lines)


def _value(node: yaml.Node, place: Place, lines: dict[Place, int]) -> Json:
    line = node.start_mark.line + 1
    lines.setdefault(place, line)
    if len(lines) > _MAX_NODES or len(place) > 100:
        raise YamlError(line, "too large or too deep once its aliases are expanded")
    if not node.tag.startswith("tag:yaml.org"):
        raise YamlError(line, "a value that starts with ! must be in quotes")
    if isinstance(node, yaml.ScalarNode):
        return _text(node) if node.style else _scalar(node.value)
    if isinstance(node, yaml.SequenceNode):
        return [_value(item, (*place, index), lines) for index, item in enumerate(node.value)]
    own, merged = {}, {}
    for key, child in node.value:
        line = key.start_mark.line + 1
        if not isinstance(key, yaml.ScalarNode):
            raise YamlError(line, "a value that starts with { or [ must be in quotes if it is meant as text")
        name = _text(key)
        if name in own:
            raise YamlError(line, f"the key '{name}' appears twice")
        if name == "<<" and isinstance(child, yaml.MappingNode):
            merged = _value(child, (*place, "<<"), lines)
            continue
        lines[*place, name] = line
        own[name] = _value(child, (*place, name), lines)
    return merged | own


def _text(node: yaml.ScalarNode) -> str:
    """JSON spells an emoji as two escapes, which the YAML parser leaves apart."""
    try:
        return str(node.value).encode("utf-16", "surrogatepass").decode("utf-16")
    except UnicodeDecodeError:
        raise YamlError(node.start_mark.line + 1, "a string holds half of a surrogate pair") from None


def _scalar(text: str) -> Json:
    if text.lower() in _PLAIN_VALUES:
        return _PLAIN_VALUES[text.lower()]
    if _INTEGER.fullmatch(text) and abs(int(text)) <= MAX_SAFE_INTEGER:
        return int(text)
    return float(text) if _FRACTION.fullmatch(text) else text
