"""What any national language would make of a word. Doubt rejects even in one that is not named."""

import pickle
from collections import Counter
from collections.abc import Mapping
from functools import cache
from importlib.resources import files
from typing import Any, NamedTuple

from babel import Locale, localedata
from babel.core import get_global

from fivegate.gates.evidence.folding import keyword
from fivegate.gates.evidence.locales import supplement
from fivegate.gates.evidence.locales.language import Language


class World(NamedTuple):
    magnitudes: set[str]
    # As in Swahili, where they come before the number.
    leading_magnitudes: set[str]
    percent: set[str]
    # As each is written at home, with the codes that it stands for.
    currency_symbols: dict[str, set[str]]


@cache
def world() -> World:
    found = World({*map(keyword, supplement.OTHER_MAGNITUDES)}, set(), {*supplement.PERCENT}, {})
    found.leading_magnitudes.update(map(keyword, [*supplement.LEADING_FRACTIONS, *supplement.DENOMINATORS]))
    found.magnitudes.update(keyword(word) for words in supplement.MAGNITUDES.values() for word in words)
    for code in _national_languages():
        it = _Glance(code)
        for word, _, follows in (*it.magnitudes("long"), *it.magnitudes("short")):
            (found.magnitudes if follows else found.leading_magnitudes).add(keyword(word))
        found.percent.update(word for word in it.percent if len(word) > 3 or not word.isascii())
        for currency in it.currencies:
            symbol = it.data("currency_symbols").get(currency, currency).rstrip(".\u200f")
            found.currency_symbols.setdefault(symbol, set()).add(currency)
    return found


class _Glance(Language):
    """A language's own file, without what it inherits. Babel would keep each for good, at a megabyte."""

    def __init__(self, code: str) -> None:
        super().__init__(Locale(code))
        self._data = pickle.loads(files("babel").joinpath(f"locale-data/{code}.dat").read_bytes())

    def data(self, name: str) -> Mapping[str, Any]:
        return self._data.get(name, {})  # type: ignore[no-any-return]


def _national_languages() -> list[str]:
    """Official somewhere, and spoken by most people there."""
    shares: Counter[str] = Counter()
    for languages in get_global("territory_languages").values():
        for code, facts in languages.items():
            if facts.get("official_status") in ("official", "de_facto_official"):
                shares[code.partition("_")[0]] += facts["population_percent"]
    return sorted(code for code, share in shares.items() if share >= 40 and localedata.exists(code))
