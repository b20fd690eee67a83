"""For lint: the model's values that reach a command with no claim, and so no evidence, behind them."""

import re
from collections.abc import Iterator

from fivegate.gates.catalog import Contract
from fivegate.schemas.contracts.lint import Finding
from fivegate.schemas.json_schema.shape import ANYTHING, EACH, FieldPath, Shape
from fivegate.schemas.mistakes import Place

_FACTS = ("date", "date-time", "time", "uuid")
_ID = re.compile(r"(?:^|_)(?:id|ref|number|code|sku)$|[a-z](?:Id|Ref|Number|Code)$")


def unclaimed_values(contract: Contract) -> Iterator[Finding]:
    terms = contract.terms
    if terms.follows is not None:
        # Its payload comes from the ledger, not from a model.
        return
    if terms.effect.command is None:
        yield from _judged_facts(contract, [()], ("effect",))
        paths = _unclaimed(contract, ("value",))
        if names := ", ".join(map(_name, paths)):
            message = f"is the whole payload, with no claim behind {names}; add claims, or list its fields"
            yield Finding("unclaimed", "command", message, ("effect",))
        return
    for field, reads in contract.semantics.command.reads.items():
        taken = _taken(reads)
        paths = [path for read in taken for path in _in_payload(contract, read)]
        yield from _judged_facts(contract, paths, ("effect", "command", field))
        for path in dict.fromkeys(path for read in taken for path in _unclaimed(contract, read)):
            message = f"reaches the command's {field} with no claim, so no source need support it"
            yield Finding("unclaimed", _name(path), message, ("effect", "command", field))


def unchecked_fields(contract: Contract) -> list[str]:
    """Every value of the payload that no source need state."""
    checked = [field.path for field in contract.claims.fields if field.terms.value_in_source]
    shape = contract.claims.value_shape
    return [
        _name(path) for path, _ in _scalars(shape, (), ()) if not any(path[: len(it)] == it for it in checked)
    ]


def _judged_facts(contract: Contract, taken: list[FieldPath], place: Place) -> Iterator[Finding]:
    """A severity is a judgement. A number, a date or an id seldom is."""
    for field in contract.claims.fields:
        for path, shape in () if field.terms.value_in_source else _scalars(field.value, field.path, ()):
            is_fact = (
                {"integer", "number"} & (shape.kinds or set())
                or shape.format in _FACTS
                or _ID.search(path[-1])
            )
            is_taken = any(
                path[: len(it)] == it or it[: len(field.path) + 1] == (*field.path, "value") for it in taken
            )
            if is_fact and is_taken and not shape.choices:
                message = "reaches the command as a judgement, so an invented one would pass"
                yield Finding("unchecked", _name(path), message, place)


def _scalars(shape: Shape, path: FieldPath, within: tuple[Shape, ...]) -> Iterator[tuple[FieldPath, Shape]]:
    children = shape.fields | ({EACH: shape.items} if shape.items and shape.items is not ANYTHING else {})
    if path and not children:
        yield path, shape
    for name, child in children.items() if shape not in within else ():
        yield from _scalars(child, (*path, name), (*within, shape))


def _in_payload(contract: Contract, read: FieldPath) -> list[FieldPath]:
    if read[0] == "each":
        return [path for inner in _yielded(contract, read[1:]) for path in _in_payload(contract, inner)]
    return [read[1:]] if read[0] in ("payload", "value") else []


def _taken(reads: list[FieldPath]) -> list[FieldPath]:
    """A loop reads its list too, but only what it takes from the items goes on."""
    return [read for read in reads if not any(other[: len(read) + 1] == (*read, EACH) for other in reads)]


def _yielded(contract: Contract, path: FieldPath) -> Iterator[FieldPath]:
    """What the items read, to yield this path under `each`."""
    for name, each in contract.semantics.lists.items():
        if path[:1] not in ((), (name,)):
            continue
        reads = [] if each.yields.reads else [(name, *path[2:])]
        for field, its in each.yields.reads.items():
            reads += _taken(its) if path[2:3] in ((), (field,)) else []
        for read in reads:
            if read[0] != name:
                yield read
            elif each.source.item_path:
                yield (*each.source.item_path, *read[1:])
            else:
                yield from _taken(each.source.reads)


def _unclaimed(contract: Contract, read: FieldPath) -> list[FieldPath]:
    variable, path = read[0], read[1:]
    if variable == "each":
        return [found for inner in _yielded(contract, path) for found in _unclaimed(contract, inner)]
    if variable not in ("payload", "value"):
        return []
    backed = [
        (*it.path, "value") if it.is_wrapped and variable == "payload" else it.path
        for it in contract.claims.fields
    ]
    shape = contract.view.shapes[variable]
    for depth, name in enumerate(path):
        # Any of an object's fields may be taken by an index.
        if name == EACH and shape.items is None:
            return list(_leaves(shape, path[:depth], backed))
        shape = shape.child(name, of=variable)
    return list(_leaves(shape, path, backed))


def _leaves(shape: Shape, path: FieldPath, backed: list[FieldPath]) -> Iterator[FieldPath]:
    if any(path[: len(claim)] == claim for claim in backed):
        return
    # Only a path towards a claim is worth following: any other is unclaimed as a whole.
    if path and not any(claim[: len(path)] == path for claim in backed):
        yield path
        return
    children = shape.fields | ({EACH: shape.items} if shape.items and shape.items is not ANYTHING else {})
    for name, child in children.items():
        yield from _leaves(child, (*path, name), backed)


def _name(path: FieldPath) -> str:
    return ".".join(path).replace("." + EACH, EACH)
