"""One locale's data. Every word is in the form that `folding.keyword` gives."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import date
from functools import cache, cached_property
from typing import Any

from babel import Locale, UnknownLocaleError
from babel.core import get_global
from babel.numbers import get_territory_currencies

from fivegate.gates.evidence.folding import keyword
from fivegate.gates.evidence.locales import supplement
from fivegate.schemas.mistakes import Mistake


class Language:
    def __init__(self, locale: Locale) -> None:
        self.locale, self.code = locale, locale.language

    @cached_property
    def territory(self) -> str | None:
        likely = get_global("likely_subtags").get(self.code, "")
        return self.locale.territory or likely.rpartition("_")[2] or None

    @cached_property
    def currencies(self) -> list[str]:
        """The territory's own. A date that never comes keeps the clock out of it."""
        return get_territory_currencies(self.territory or "", date.max)

    @cached_property
    def separators(self) -> tuple[str, str]:
        """Of groups, and of decimals."""
        symbols = self.locale.number_symbols["latn"]
        return keyword(symbols["group"]) or " ", symbols["decimal"]

    def magnitudes(self, width: str) -> Iterator[tuple[str, int, bool]]:
        """Each word as it is written, its size, and whether it follows its number."""
        for patterns in self.data("compact_decimal_formats").get(width, {}).values():
            for size, pattern in patterns.items():
                written = pattern.pattern.partition(";")[0].replace("'", "").strip("\u200f")
                if (word := written.replace("0", "").strip().rstrip(".")) and (zeros := written.count("0")):
                    yield word, int(size) // 10 ** (zeros - 1), written.startswith("0")

    @cached_property
    def leading_magnitudes(self) -> set[str]:
        """As in Swahili, "elfu 5"."""
        found = (*self.magnitudes("long"), *self.magnitudes("short"))
        return {first for word, _, follows in found if not follows for first in keyword(word).split()[:1]}

    @cached_property
    def units(self) -> set[str]:
        return _words(form for unit in self.data("unit_patterns").values() for form in _forms(unit))

    @cached_property
    def percent(self) -> set[str]:
        units = (self.data("unit_patterns").get(f"concentr-{name}", {}) for name in ("percent", "permille"))
        return _words(form for unit in units for form in _forms(unit))

    @cached_property
    def leading_percent(self) -> set[str]:
        """As in Turkish, "yüzde 5"."""
        forms = self.data("unit_patterns").get("concentr-percent", {}).get("long", {}).values()
        return _words(form.removesuffix("{0}") for form in forms if form.endswith("{0}"))

    @cached_property
    def hours(self) -> set[str]:
        return _words(_forms(self.data("unit_patterns")["duration-hour"]))

    @cached_property
    def currency_names(self) -> dict[str, set[str]]:
        """By code, for the currencies in use and those that the euro replaced."""
        names, plurals = self.locale.currencies, self.data("currency_names_plural")
        return {
            code: _words([names[code], *plurals.get(code, {}).values()])
            for code in (*_before_the_euro(), *currency_codes())
            if code in names
        }

    @cached_property
    def has_noun_first(self) -> bool:
        """As in "dólares canadienses"."""
        us, canada = (min(self.currency_names.get(code, {""})).split()[:1] for code in ("USD", "CAD"))
        return us == canada

    @cached_property
    def conjunction(self) -> str:
        """Its "and"."""
        return keyword(self.locale.list_patterns["standard"]["2"].format("", ""))

    @cached_property
    def currency_nouns(self) -> dict[str, set[str]]:
        """A name less its country, such as "dollars", with the codes that it can mean."""
        nouns: dict[str, set[str]] = {}
        index = 0 if self.has_noun_first else -1
        for code, names in self.currency_names.items():
            for name in names:
                if (noun := name.replace("-", " ").split()[index])[0].isalpha():
                    nouns.setdefault(noun, set()).add(code)
        return {noun: codes for noun, codes in nouns.items() if len(noun) > 2 or not noun.isascii()}

    @cached_property
    def months(self) -> dict[str, int]:
        names = (
            context[width] for context in self.locale.months.values() for width in ("wide", "abbreviated")
        )
        return {
            word: number
            for each in names
            for number, name in each.items()
            for word in spellings(keyword(name).rstrip("."))
            if not any(map(str.isdigit, name))
        }

    @cached_property
    def date_order(self) -> str:
        """Such as "dMy"."""
        return "".join(sorted("dMy", key=self.locale.date_formats["short"].pattern.find))

    def relative(self, field: str) -> dict[str, int]:
        """Such as "tomorrow" for a day, and "next month". Not Hindi's कल, which is also yesterday."""
        words = self.data("date_fields").get(field, {}).get("relative", {})
        return {keyword(it): offset for offset, it in words.items() if [*words.values()].count(it) == 1}

    def data(self, name: str) -> Mapping[str, Any]:
        """Babel loads more of CLDR than it has properties for."""
        return self.locale._data.get(name, {})  # type: ignore[no-any-return]


@cache
def language(tag: str) -> Language:
    """Raises `Mistake` unless it is a BCP 47 tag that CLDR knows."""
    with suppress(ValueError, UnknownLocaleError):
        if tag.replace("-", "").isalnum():
            return Language(Locale.parse(tag, sep="-"))
    raise Mistake(f"'{tag}' is not a known locale; write a BCP 47 tag, such as en-GB or fa-IR")


def or_none(languages: Sequence[Language]) -> Sequence[Language | None]:
    """With no locale, a reader still reads once, by what all languages share."""
    return languages if languages else (None,)


@cache
def currency_codes() -> frozenset[str]:
    """Those that are some territory's money now."""
    territories = get_global("territory_currencies")
    return frozenset(code for each in territories for code in get_territory_currencies(each, date.max))


@cache
def _before_the_euro() -> frozenset[str]:
    """Their names live on elsewhere, and "German marks" must not pass for Bosnia's."""
    histories = (
        get_territory_currencies(it, date.min, date.max) for it in get_global("territory_currencies")
    )
    return frozenset(codes[-2] for codes in histories if len(codes) > 1 and codes[-1] == "EUR")


def spellings(word: str) -> set[str]:
    found = {word}
    for one, other in supplement.SPELLINGS:
        if one in word:
            found |= {each.replace(one, other) for each in found}
    return found


def _forms(unit: Mapping[str, Any]) -> Iterator[str]:
    for width in unit.values():
        yield from (form.replace("{0}", "") for form in width.values() if isinstance(form, str))


def _words(texts: Iterable[str]) -> set[str]:
    return {word for text in texts if (word := keyword(text))}
