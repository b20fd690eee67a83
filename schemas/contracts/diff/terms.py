"""Two contracts, key by key. A key that is not listed here is `unknown`, so no new one passes as safe."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import TypeAlias

from fivegate.schemas.contracts.contract import DEFAULT_FORMATS
from fivegate.schemas.contracts.diff.change import (
    ABSENT,
    HARMLESS,
    LOOSER,
    PERHAPS_LOOSER,
    PERHAPS_TIGHTER,
    TIGHTER,
    UNKNOWN,
    Change,
    Impact,
    altered,
    of_sets,
    same,
)
from fivegate.schemas.contracts.diff.schema import diff_schemas
from fivegate.schemas.json_schema.reader import SchemaReader
from fivegate.schemas.json_schema.shape import EACH, FieldPath, parse_path
from fivegate.schemas.mistakes import Mistake
from fivegate.schemas.values import Json, JsonObject, parse_duration

_Path: TypeAlias = tuple[str, ...]
_Judge: TypeAlias = Callable[[Json, Json], Impact]

_ANY = "*"
_RULE_KEYS = {"require", "python", "when", "message", "field"}
# Mappings that are compared entry by entry, and mean the same empty as absent.
_SECTIONS = [
    (),
    *((name,) for name in ("structure", "claims", "lookups", "let", "rules", "each", "effect")),
    *((name,) for name in ("urls", "paths", "adapters")),
    ("each", _ANY, "lookups"),
    ("each", _ANY, "let"),
    ("each", _ANY, "rules"),
    ("structure", "limits"),
    ("effect", "budgets"),
]
# Mappings whose keys the contract's owner chooses.
_NAMED = [
    *((name,) for name in ("claims", "lookups", "let", "rules", "urls", "paths", "adapters")),
    ("effect", "command"),
]
_DEFAULTS: dict[_Path, Json] = {
    ("risk",): "medium",
    ("description",): "",
    ("waive",): [],
    **{("structure", name): [] for name in ("tools", "repairs", "intended", "retired_values")},
    ("structure", "limits", "depth"): 64,
    ("claims", _ANY, "optional"): False,
    ("claims", _ANY, "value_in_source"): True,
    ("claims", _ANY, "amount", "formats"): [*DEFAULT_FORMATS],
    ("locales",): [],
}


def diff_contracts(old: JsonObject, new: JsonObject) -> list[Change]:
    """Each is a contract that loads, as JSON, with its schema in place."""
    # A producer of the old version never writes a new field, so terms for that field cannot break it.
    spared = {
        f"{section}.{field}"
        for section in ("claims", "urls", "paths")
        for field, terms in (new.get(section) or {}).items()
        if _has(new, parse_path(field)) and not _has(old, _asked_of(section, field, terms))
    }
    return [
        replace(change, producers="unknown", consumers="unknown") if change.path in spared else change
        for change in _changes(old, new, ())
    ]


def _asked_of(section: str, field: str, terms: Json) -> FieldPath:
    """A claim that is not optional is asked of the whole payload, or of each item of its list."""
    path = parse_path(field)
    while section == "claims" and not (terms or {}).get("optional") and path and path[-1] != EACH:
        path = path[:-1]
    return path


def _has(contract: JsonObject, field: FieldPath) -> bool:
    if any(field[: len(claim)] == claim for claim in map(parse_path, contract.get("claims") or ())):
        return True
    try:
        SchemaReader(contract["structure"]["schema"]).shape().at(field)
    except Mistake:
        return False
    return True


def _changes(old: Json, new: Json, path: _Path) -> Iterator[Change]:
    if path == ("structure", "schema"):
        for change in diff_schemas(old, new):
            yield replace(change, path=f"payload.{change.path}".removesuffix(".(root)"))
        return
    pattern = _pattern(path)
    if pattern == ("claims", _ANY):
        old, new = ({} if side is None else side for side in (old, new))
    default = {} if pattern in _SECTIONS else _DEFAULTS.get(pattern, ABSENT)
    old, new = (default if side is None or side is ABSENT else side for side in (old, new))
    if isinstance(old, dict) and isinstance(new, dict):
        for key in {**old, **new}:
            yield from _changes(old.get(key, ABSENT), new.get(key, ABSENT), (*path, key))
    elif path != ("version",) and not same(old, new):
        judge = _JUDGES.get(pattern, UNKNOWN)
        yield Change(".".join(path), altered(old, new), *(judge(old, new) if callable(judge) else judge))


def _pattern(path: _Path) -> _Path:
    """The path, with the name that the contract's owner chose left out."""
    if path[:1] == ("each",) and len(path) > 1:
        return ("each", _ANY, *_pattern(path[2:]))
    if path[:1] == ("adapters",) and len(path) > 2:
        return ("adapters", _ANY, _ANY)
    for section in _NAMED:
        if path[: len(section)] == section and len(path) > len(section):
            return (*section, _ANY, *path[len(section) + 1 :])
    return path


def _by_presence(added: Impact, removed: Impact) -> _Judge:
    return lambda old, new: added if old is ABSENT else removed if new is ABSENT else UNKNOWN


def _rule(old: Json, new: Json) -> Impact:
    if (new if old is ABSENT else old).keys() - _RULE_KEYS:
        return UNKNOWN
    return PERHAPS_TIGHTER if old is ABSENT else PERHAPS_LOOSER


def _ways_in(old: list[str], new: list[str]) -> Impact:
    """Consumers see the payload, however it arrived."""
    return of_sets(set(old) - set(new), None)


def _allowed(old: Json, new: Json) -> Impact:
    if old is ABSENT or new is ABSENT:
        return TIGHTER if old is ABSENT else PERHAPS_LOOSER
    return Impact("breaking" if set(old) - set(new) else "safe", "unknown" if set(new) - set(old) else "safe")


def _places(old: Json, new: Json) -> Impact:
    """Consumers fetch or open what they are given, and rely on where that can be."""
    if old is ABSENT or new is ABSENT:
        return TIGHTER if old is ABSENT else LOOSER
    return of_sets(set(old) - set(new), set(new) - set(old))


def _formats(old: list[str], new: list[str]) -> Impact:
    """One more format or locale can make a number ambiguous, and one fewer can make it plain."""
    if set(old) == set(new):
        return HARMLESS
    return Impact("breaking" if set(old) - set(new) else "unknown", "unknown")


def _ceiling(old: Json, new: Json) -> Impact:
    if old is ABSENT or new is ABSENT:
        return TIGHTER if old is ABSENT else PERHAPS_LOOSER
    before, after = (parse_duration(side) if isinstance(side, str) else side for side in (old, new))
    return HARMLESS if after == before else TIGHTER if after < before else PERHAPS_LOOSER


_JUDGES: dict[_Path, Impact | _Judge] = {
    ("owner",): HARMLESS,
    ("effective_at",): lambda _, new: HARMLESS if new is ABSENT else PERHAPS_TIGHTER,
    ("waive",): lambda old, new: of_sets(set(old) - set(new), set(new) - set(old)),
    ("structure", "intended"): HARMLESS,
    ("structure", "tools"): _ways_in,
    ("structure", "repairs"): _ways_in,
    ("structure", "retired_values"): lambda old, new: HARMLESS if new[: len(old)] == old else PERHAPS_TIGHTER,
    **{("structure", "limits", name): _ceiling for name in ("depth", "bytes", "string", "array")},
    # Making a field a claim also changes what `value` means in rules and in the command.
    ("claims", _ANY): _by_presence(Impact("breaking", "unknown"), Impact("unknown", "breaking")),
    ("claims", _ANY, "sources"): _allowed,
    ("claims", _ANY, "max_age"): _ceiling,
    ("claims", _ANY, "optional"): lambda _, new: LOOSER if new else TIGHTER,
    ("claims", _ANY, "value_in_source"): lambda _, new: TIGHTER if new else PERHAPS_LOOSER,
    # A name changes nothing by itself. Whatever uses it is compared too.
    ("let", _ANY): _by_presence(HARMLESS, HARMLESS),
    ("each", _ANY, "let", _ANY): _by_presence(HARMLESS, HARMLESS),
    ("rules", _ANY): _rule,
    ("rules", _ANY, "field"): HARMLESS,
    ("rules", _ANY, "message"): HARMLESS,
    ("each", _ANY): _by_presence(PERHAPS_TIGHTER, PERHAPS_LOOSER),
    ("each", _ANY, "rules", _ANY): _rule,
    ("each", _ANY, "rules", _ANY, "field"): HARMLESS,
    ("each", _ANY, "rules", _ANY, "message"): HARMLESS,
    # An amount is matched in place of the value's words, and not as well as them.
    ("claims", _ANY, "amount"): _by_presence(Impact("breaking", "unknown"), UNKNOWN),
    ("claims", _ANY, "amount", "scale"): Impact("breaking", "breaking"),
    ("claims", _ANY, "amount", "formats"): _formats,
    ("locales",): _formats,
    ("releases",): _allowed,
    ("urls", _ANY): _places,
    ("paths", _ANY): _places,
    # Adapters serve the consumers of other versions, who may be cut off by one that goes.
    ("adapters", _ANY): _by_presence(HARMLESS, PERHAPS_LOOSER),
    ("adapters", _ANY, _ANY): PERHAPS_LOOSER,
    ("effect", "command"): Impact("unknown", "breaking"),
    ("effect", "command", _ANY): _by_presence(UNKNOWN, Impact("unknown", "breaking")),
}
