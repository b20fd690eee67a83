"""What a version's number promises."""

from collections.abc import Iterable

from fivegate.schemas.contracts.diff.terms import diff_contracts
from fivegate.schemas.errors import SetupError
from fivegate.schemas.values import JsonObject


def version_numbers(version: str) -> tuple[int, ...]:
    return tuple(map(int, version.split(".")))


def refuse_breaking(candidate: JsonObject, others: Iterable[JsonObject]) -> None:
    """Raise if a contract and another of its id and major version differ by a breaking change.

    `others` may hold any contracts, the candidate among them.
    """
    major = version_numbers(candidate["version"])[0]
    for other in others:
        if other["id"] != candidate["id"] or other["version"] == candidate["version"]:
            continue
        if version_numbers(other["version"])[0] != major:
            continue
        old, new = sorted((other, candidate), key=lambda document: version_numbers(document["version"]))
        if breaking := [change for change in diff_contracts(old, new) if change.breaks]:
            first, names = breaking[0], [f"{each['id']}@{each['version']}" for each in (old, new)]
            raise SetupError(
                f"{names[1]} breaks the {'producers' if first.producers == 'breaking' else 'consumers'} "
                f"of {names[0]} ({first.path}: {first.what}), so it needs a new major version. "
                f"See `fivegate contract diff {names[0]} {names[1]}`"
            )
