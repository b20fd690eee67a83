"""Whether what a system holds is the command. Fields that the system adds are no difference."""

import json
import re
from collections.abc import Iterator
from decimal import Decimal

from fivegate.schemas.settings.systems import SystemSettings
from fivegate.schemas.values import Json, parse_time, pointer

_NOTHING = object()
_MAX_SHOWN = 400
_DECIMAL = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?")


def differences(command: Json, held: Json, system: SystemSettings) -> list[str]:
    """The places in the command that differ. Values are left out, since they go to logs and records."""
    found: list[str] = []
    for ours, theirs in (system.compare or {"": ""}).items():
        wanted = _at(command, ours, ignore_case=False)
        if wanted is _NOTHING:
            # Most likely a misspelt setting, which must not pass for a match.
            found.append(ours)
        else:
            found += _differ(wanted, _at(held, theirs, system.ignore_case), ours, system)
    return found


def held_at(places: list[str], held: Json, system: SystemSettings) -> dict[str, str | None]:
    """For an operator: the beginning of what the system holds at each of the command's places, as JSON."""
    shown: dict[str, str | None] = dict.fromkeys(places)
    for ours, theirs in (system.compare or {"": ""}).items():
        for place in (place for place in places if f"{place}/".startswith(f"{ours}/")):
            if (value := _at(held, theirs + place.removeprefix(ours), system.ignore_case)) is not _NOTHING:
                text = json.dumps(value, ensure_ascii=False, default=str)[:_MAX_SHOWN]
                shown[place] = text.encode(errors="replace").decode()
    return shown


def _differ(wanted: Json, held: Json, path: str, system: SystemSettings) -> Iterator[str]:
    if isinstance(wanted, dict) and isinstance(held, dict):
        for name, part in wanted.items():
            yield from _differ(part, _field(held, name, system.ignore_case), path + pointer([name]), system)
    elif isinstance(wanted, list) and isinstance(held, list) and len(wanted) == len(held):
        for index, (part, its) in enumerate(zip(wanted, held, strict=True)):
            yield from _differ(part, its, f"{path}/{index}", system)
    elif not (_same(wanted, held, system.ignore_case) or (system.numbers_as_text and _spells(wanted, held))):
        yield path


def _spells(one: Json, other: Json) -> bool:
    """Whether one is a number, and the other is text that is exactly that decimal."""
    text, number = (one, other) if isinstance(one, str) else (other, one)
    is_pair = isinstance(text, str) and type(number) in (int, float) and _DECIMAL.fullmatch(text)
    return bool(is_pair) and Decimal(text) == Decimal(repr(number))


def _same(wanted: Json, held: Json, ignore_case: bool) -> bool:
    if wanted is None:
        return held is None or held is _NOTHING
    if not (isinstance(wanted, str) and isinstance(held, str)):
        return bool(wanted == held) and isinstance(wanted, bool) == isinstance(held, bool)
    if wanted == held or (ignore_case and wanted.casefold() == held.casefold()):
        return True
    try:
        return parse_time(wanted) == parse_time(held)
    except ValueError:
        return False


def _at(value: Json, path: str, ignore_case: bool) -> Json:
    for step in path.split("/")[1:]:
        if isinstance(value, dict):
            value = _field(value, step.replace("~1", "/").replace("~0", "~"), ignore_case)
        elif isinstance(value, list) and step.isdecimal() and int(step) < len(value):
            value = value[int(step)]
        elif value is not None:
            return _NOTHING
    return value


def _field(fields: dict[str, Json], name: str, ignore_case: bool) -> Json:
    if name in fields or not ignore_case:
        return fields.get(name, _NOTHING)
    return next((value for key, value in fields.items() if key.casefold() == name.casefold()), _NOTHING)
