"""A currency's ISO 4217 code, from that code, a symbol or a name."""

from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any

import regex

from fivegate.gates.evidence.folding import EDGE, any_of, as_laid_out, pattern
from fivegate.gates.evidence.locales import supplement
from fivegate.gates.evidence.locales.language import Language, currency_codes, language, or_none
from fivegate.gates.evidence.locales.number_words import squeezed
from fivegate.gates.evidence.locales.world import world
from fivegate.gates.evidence.readers.reader import Mention, Scanner
from fivegate.gates.evidence.text import Text

_BY_A_NUMBER = pattern(r"(?<=\d[ \u00a0]?)|\S{1,5}?[ \t\u00a0]{0,8}-?\d")
# Only an amount, or nothing, lies between two names of one amount's currency.
_SAME_AMOUNT = pattern(r"[ \u00a0]?(?:-?\d(?:[.,']?\d)*[ \u00a0]?(?:[^\W\d]+ )??)?\(?")
_WHICH = "can stand for several currencies; name the locale that it is written in, under 'locales'"


class CurrencyReader(Scanner):
    def __init__(self, languages: Sequence[Language]) -> None:
        self._languages = or_none(languages)

    def wanted(self, value: Any) -> str | None:
        return code if len(code := str(value).upper()) == 3 and code.isalpha() else None

    def scans(self, text: Text) -> list[Iterator[Mention]]:
        return [_names(each).scan(text) for each in self._languages]


class _Names:
    def __init__(self, own: Language | None) -> None:
        # A sign that many share, such as $, means nothing without a locale.
        symbols = {it: codes for it, codes in world().currency_symbols.items() if len(it) > 1}
        for each in (language("en-001"), own):
            symbols |= {it: {code} for code, it in each.locale.currency_symbols.items()} if each else {}
        symbols |= {code: {code} for code in currency_codes()}
        self._symbols = {as_laid_out(it).text.rstrip("."): codes for it, codes in symbols.items()}
        self._at_home = {
            it for it, codes in self._symbols.items() if own and codes & {*own.currencies} and len(it) > 1
        }
        self._names: dict[str, set[str]] = {}
        if own:
            for noun, codes in own.currency_nouns.items():
                self._names[noun] = codes & {*own.currencies} or codes
            self._names |= {name: {code} for code, names in own.currency_names.items() for name in names}
        self._symbol = pattern(
            rf"{EDGE}(?:[A-Za-z]{{0,3}}\p{{Sc}}[A-Z]{{0,2}}?|{any_of(self._symbols)}){EDGE}"
        )
        self._name = pattern(EDGE + any_of(self._names) + EDGE)
        self._names = {squeezed(name): codes for name, codes in self._names.items()}

    def scan(self, text: Text) -> Iterator[Mention]:
        written = text.laid_out.text
        found = [
            Mention(*it.span(), frozenset(self._names[squeezed(it[0])]))
            for it in self._name.finditer(text.lower)
        ]
        found += (each for match in self._symbol.finditer(written) if (each := self._of_symbol(match)))
        found.sort(key=lambda each: (each.start, -each.end))
        reached = 0
        for index, mention in enumerate(found):
            if mention.start >= reached and not _is_overruled(
                mention, found[max(index - 1, 0) : index + 2], written
            ):
                yield mention
            reached = max(reached, mention.end)

    def _of_symbol(self, match: "regex.Match[str]") -> Mention | None:
        symbol = match[0]
        code = symbol[:3].upper()
        codes = self._symbols.get(symbol) or self._symbols.get(symbol.upper())
        if not symbol.isalpha():
            codes = codes or ({code} & currency_codes())
            return Mention(*match.span(), frozenset(codes), currency_codes(), _WHICH)
        # Letters alone may be a word, or initials.
        is_sure = symbol in currency_codes() or symbol in self._at_home or not symbol.isascii()
        if (is_sure and symbol not in supplement.WORDLIKE_CODES) or _BY_A_NUMBER.match(
            match.string, match.start()
        ):
            return Mention(*match.span(), frozenset(codes or ()))
        return None


def _is_overruled(mention: Mention, neighbours: list[Mention], written: str) -> bool:
    """In "$12 CAD" the sign says nothing of its own."""
    return mention.end - mention.start == 1 and any(
        other.end - other.start > 2
        and len(other.readings) == 1
        and (first := min(mention, other, key=lambda each: each.start)).end
        <= (start := max(mention.start, other.start))
        and _SAME_AMOUNT.fullmatch(written, first.end, start)
        for other in neighbours
    )


@cache
def _names(own: Language | None) -> _Names:
    return _Names(own)
