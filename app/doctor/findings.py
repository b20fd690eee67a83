"""What a check says."""

from collections.abc import Callable, Iterable, Iterator
from typing import Literal, NamedTuple, TypeAlias

from fivegate.schemas.errors import FivegateError

# With `failed` the deployment does not work, or breaks the promise. With `warning` it works until bad luck.
Status: TypeAlias = Literal["ok", "skipped", "warning", "failed"]

_MOST_NAMES = 3


class Diagnosis(NamedTuple):
    status: Status
    detail: str
    remedy: str = ""


Check: TypeAlias = Callable[[], Iterable[Diagnosis]]


def attempt(check: Check) -> Iterator[Diagnosis]:
    """fivegate's errors name their own remedies, and one check's error stops no other check."""
    try:
        yield from check()
    except FivegateError as error:
        yield Diagnosis("failed", str(error))


def or_else(problems: Iterable[Diagnosis], well: str) -> list[Diagnosis]:
    return list(problems) or [Diagnosis("ok", well)]


def some(names: Iterable[str]) -> str:
    names = sorted(names)
    more = f" and {len(names) - _MOST_NAMES} more" if len(names) > _MOST_NAMES else ""
    return ", ".join(names[:_MOST_NAMES]) + more
