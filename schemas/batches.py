"""Work that is done a part at a time."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import TypeVar

_T = TypeVar("_T")

# Records that are open together stay in the processor's cache. A whole batch of them does not.
_OPEN_RECORDS = 32
_OPEN_BYTES = 2**20


def batched(items: Iterable[_T], size: int) -> Iterator[list[_T]]:
    """As in `itertools` from Python 3.12."""
    rest = iter(items)
    while part := list(islice(rest, size)):
        yield part


def in_parts(records: Sequence[_T], sizes: Iterable[int], *, queries: bool = False) -> Iterable[Sequence[_T]]:
    """The records to open together: a few, or all if each part would cost its own queries."""
    if queries:
        return [records]
    return batched(records, min(_OPEN_RECORDS, 1 + _OPEN_BYTES // (1 + max(sizes, default=0))))
