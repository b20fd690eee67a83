"""Work that is done a part at a time."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import TypeVar

_T = TypeVar("_T")


def batched(items: Iterable[_T], size: int) -> Iterator[list[_T]]:
    """As in `itertools` from Python 3.12."""
    rest = iter(items)
    while part := list(islice(rest, size)):
        yield part
