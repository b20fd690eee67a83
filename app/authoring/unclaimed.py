"""For lint: the model's values that reach a command with no claim, and so no evidence, behind them."""

from collections.abc import Iterator

from fivegate.gates.catalog import Contract
from fivegate.gates.cel.expressions import Scope
from fivegate.schemas.contracts.lint import Finding
from fivegate.schemas.json_schema.shape import ANYTHING, EACH, FieldPath, Shape, parse_path


def unclaimed_values(contract: Contract) -> Iterator[Finding]:
    terms = contract.terms
    if terms.follows is not None:
        # Its payload comes from the ledger, not from a model.
        return
    if terms.effect.command is None:
        paths = _unclaimed(contract, ("value",))
        if names := ", ".join(map(_name, paths)):
            message = f"is the whole payload, with no claim behind {names}; add claims, or list its fields"
            yield Finding("unclaimed", "command", message, ("effect",))
        return
    for field, source in terms.effect.command.items():
        taken = _taken(contract.semantics.scope, source)
        for path in dict.fromkeys(path for read in taken for path in _unclaimed(contract, read)):
            message = f"reaches the command's {field} with no claim, so no source need support it"
            yield Finding("unclaimed", _name(path), message, ("effect", "command", field))


def _taken(scope: Scope, source: str) -> list[FieldPath]:
    """A loop reads its list too, but only what it takes from the items goes on."""
    reads = scope.compile(source).reads
    return [read for read in reads if not any(other[: len(read) + 1] == (*read, EACH) for other in reads)]


def _yielded(contract: Contract, path: FieldPath) -> Iterator[FieldPath]:
    """What the items read, to yield this path under `each`."""
    for name, terms in contract.terms.each.items():
        if path[:1] not in ((), (name,)):
            continue
        item = ("value", *parse_path(terms.path.removesuffix(EACH) + EACH))
        if terms.yields is None:
            yield (*item, *path[2:])
            continue
        scope = contract.semantics.scope.including(dict.fromkeys([name, *terms.lookups], ANYTHING))
        for field, source in terms.yields.items():
            if path[2:3] in ((), (field,)):
                yield from ((*item, *read[1:]) if read[0] == name else read for read in _taken(scope, source))


def _unclaimed(contract: Contract, read: FieldPath) -> list[FieldPath]:
    variable, path = read[0], read[1:]
    if variable == "each":
        return [found for inner in _yielded(contract, path) for found in _unclaimed(contract, inner)]
    if variable not in ("payload", "value"):
        return []
    inside = ("value",) if variable == "payload" else ()
    backed = [(*parse_path(claim), *inside) for claim in contract.terms.claims]
    return list(_leaves(contract.view.shapes[variable].at(path), path, backed))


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
