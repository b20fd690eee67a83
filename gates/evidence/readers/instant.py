"""A date with its time of day. The zone is checked only where the source gives one."""

from collections.abc import Iterator
from datetime import datetime
from itertools import pairwise
from typing import Any

from fivegate.gates.evidence.folding import Span, pattern
from fivegate.gates.evidence.readers.date import DateReader
from fivegate.gates.evidence.readers.reader import Mention, Scanner
from fivegate.gates.evidence.readers.time import TimeReader
from fivegate.gates.evidence.text import Text

# Such as T, a comma, or "at".
_BETWEEN = pattern(r"[^\d\n.;]{0,16}|\.,? ?")
# After minutes alone, "-17:30" ends a range.
_BEFORE_OFFSET = r"(?: ?utc| ?gmt|(?<=:\d\d:\d\d(?:\.\d+)?)| ?(?=\+))"
_ZONE = pattern(rf"z(?!\w)| ?(?:utc|gmt)(?![+-]\d)|{_BEFORE_OFFSET}([+-]\d\d(?::?\d\d)?)(?![\d:])")


class InstantReader(Scanner):
    def __init__(self, dates: DateReader, times: TimeReader) -> None:
        self._dates, self._times = dates, times

    def wanted(self, value: Any) -> datetime | None:
        try:
            return datetime.fromisoformat(value.upper()).replace(microsecond=0)
        except ValueError:
            return None

    def show(self, reading: datetime) -> str:
        return reading.isoformat()

    def find(self, text: Text, wanted: datetime, start: int, end: int) -> Span | None:
        zoned = super().find(text, wanted, start, end)
        bare = super().find(text, wanted.replace(tzinfo=None), start, end)
        return min(zoned, bare) if zoned and bare else zoned or bare

    def scans(self, text: Text) -> list[Iterator[Mention]]:
        return [self._scan(text)]

    def _scan(self, text: Text) -> Iterator[Mention]:
        dates = {each[:2]: each for each in self._dates.scanned(text)}
        times = {each[:2]: each for each in self._times.scanned(text)}
        reached = 0
        for first, second in pairwise(sorted([*dates, *times])):
            day, clock = dates.get(first) or dates.get(second), times.get(first) or times.get(second)
            if not (
                day
                and clock
                and reached <= first[0]
                and first[1] <= second[0]
                and _BETWEEN.fullmatch(text.lower, first[1], second[0])
            ):
                continue
            zone, reached = _ZONE.match(text.lower, clock.end), second[1]
            try:
                offset = datetime.fromisoformat(f"2000-01-01T00:00{zone[1] or 'Z'}").tzinfo if zone else None
            except ValueError:
                continue
            readings = {
                datetime.combine(one, other, offset) for one in day.readings for other in clock.readings
            }
            yield Mention(
                first[0], max(reached, zone.end() if zone else 0), frozenset(readings), doubt=day.doubt
            )
