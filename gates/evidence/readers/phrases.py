"""The longest phrase that spells one number: "2 million and 500 thousand", "einundzwanzig", "9천만"."""

from collections.abc import Iterator
from decimal import Decimal, localcontext
from typing import NamedTuple

import regex

from fivegate.gates.evidence.folding import EDGE, LETTER, WORD_START, any_of, keyword, pattern
from fivegate.gates.evidence.locales import supplement
from fivegate.gates.evidence.locales.language import Language, currency_codes
from fivegate.gates.evidence.locales.number_words import number_words, squeezed
from fivegate.gates.evidence.readers.figures import EXACT, Figures

_MAX_PIECES = 40
_CODES = any_of(code.lower() for code in currency_codes() - supplement.WORDLIKE_CODES)
# Korean joins a word to a large magnitude. There, 이 is no 2 unless the number goes on.
_PARTICLE = r"(?<=[만억])이(?![십백천만원])"
_JOINED_WORD = rf"(?<=[\d십백천][만억])(?:{_PARTICLE}|(?![일이삼사오육칠팔구십백천만억큼]))"
# As in 30 MUSD and 500 TEUR.
_PREFIXES = {"k": 10**3, "K": 10**3, "T": 10**3, "M": 10**6}
_PREFIXED = pattern(r"[ \u00a0]?(?P<prefix>[kKTM])(?P<code>[A-Z]{3})(?!\w)")
# With no currency, 5m may be metres.
_PRICE = rf"(?<=(?:\p{{Sc}}|{EDGE}{_CODES}) ?[\d.,]{{1,12}})"
_PRICED_LETTER = pattern(rf"{_PRICE}[mb](?!-?\w)")
# As in "several hundred" and "three quarters of a million".
_FRACTION = any_of(map(keyword, supplement.FRACTIONS))
_SOME = pattern(rf"(?<={EDGE}(?:{any_of(supplement.SEVERAL)} ?|{_FRACTION} (?:of|de|di) ))")
_SHIFTS = {keyword(word): Decimal(it) for word, it in supplement.LEADING_FRACTIONS.items()}
_SHIFT = pattern(rf"(?<={EDGE}({any_of(_SHIFTS)}) )")
_YUAN = tuple("元圆圓块塊")
_HALF = Decimal("0.5")


class Phrase(NamedTuple):
    start: int
    end: int
    readings: frozenset[Decimal]
    # What its first figure alone can be read as.
    bare: frozenset[Decimal]
    has_magnitude: bool = False
    in_words: bool = False


class _Sum(NamedTuple):
    """A phrase so far. Each term is an amount, and the magnitude that it was last multiplied by."""

    terms: tuple[tuple[Decimal, int], ...]
    end: int
    # What is added next must be less than this.
    room: int

    def plus(self, amount: Decimal, end: int, *, in_words: bool) -> "_Sum":
        size = 100 if in_words and amount >= 100 else 1
        return _Sum((*self.terms, (amount, size)), end, size if size > 1 else 0)

    def times(self, size: int, end: int) -> "_Sum | None":
        kept = tuple(term for term in self.terms if term[1] >= size)
        amount = (
            sum(term[0] for term in self.terms[len(kept) :]) if len(kept) < len(self.terms) else 1
        ) * Decimal(size)
        return (
            None
            if kept and (amount >= kept[-1][1] or size < 100)
            else _Sum((*kept, (amount, size)), end, size if size >= 100 else 0)
        )

    @property
    def value(self) -> Decimal:
        return sum((amount for amount, _ in self.terms), Decimal(0))


class Phrases:
    """With no language, it reads figures alone."""

    def __init__(self, figures: Figures, own: Language | None) -> None:
        self._figures = figures
        self._words = words = number_words(own) if own else None
        figure = f"(?P<figure>{figures.run})"
        if not (own and words):
            self._first = pattern(figure)
            return
        self._sizes = {squeezed(word): size for word, size in words.magnitudes.items()}
        self._abbreviations = {"k": 1000} | words.abbreviations
        self._has_shifts = own.code == "hi"
        multiples = supplement.MULTIPLES.get(own.code, {})
        self._multiples = {keyword(word): Decimal(it) for word, it in multiples.items()}
        # The supplement's are whole words: "binelli" is not "bine".
        whole = rf"(?!(?<={any_of(map(keyword, supplement.MAGNITUDES.get(own.code, ())))}){LETTER})"
        count, size = f"(?P<count>{words.count_pattern})", any_of(words.magnitudes) + whole
        alone = any_of(
            word
            for word, it in words.magnitudes.items()
            if it in (100, 1000) and not word.endswith("s") and word != "grand"
        )
        multiple = rf"(?P<multiple>{any_of(self._multiples, ' ')})(?=[ -]{size}{EDGE})"
        # What follows a magnitude whose count is unknown is no number of its own.
        stray = rf"(?P<stray>{any_of(words.magnitudes.keys() - supplement.ALSO_WORDS)}){EDGE}"
        glued = any_of(map(keyword, supplement.RUN_TOGETHER.get(own.code, ())))
        begins = rf"(?:{WORD_START}|(?<={glued}))" if own.code in supplement.RUN_TOGETHER else WORD_START
        self._first = pattern(rf"{figure}|{begins}(?:{multiple}|{count}|(?P<size>{alone}{whole})|{stray})")
        # As in "75 USD million". And in French, "20 cents" is not two thousand.
        currency, not_cents = rf"(?:[ \u00a0]?(?:\p{{Sc}}|{_CODES})(?= ))?", rf"(?!(?<=\d) ?cents?{EDGE})"
        gap = rf"(?:[ \u00a0多余餘여-]?|  (?=\p{{Han}})|(?= - ){_PRICE} - )"
        self._size = pattern(rf"{currency}{not_cents}{gap}(?P<size>{size})")
        # Korean joins a unit to its number. After one digit, as in 사원, it is as likely another word.
        units = any_of([*own.currency_nouns, *supplement.KOREAN_UNITS] if own.code == "ko" else ())
        self._edge = pattern(
            rf"{EDGE}|{glued}|(?<=[십백천만억조][일이삼사오육칠팔구]?){units}|{_JOINED_WORD}"
        )
        self._abbreviation = pattern(
            rf"[ \u00a0]?(?P<short>{any_of(map(keyword, self._abbreviations))})(?!{LETTER}|-\w|\d)"
        )
        listed = any_of({own.conjunction} - words.conjunctions if words.is_spaced else ())
        joiner = rf"(?P<joiner>,? ?{any_of(words.conjunctions)} ?|(?P<listed> ?{listed} ?))"
        self._more = pattern(
            rf"(?!{_PARTICLE})(?P<gap>{joiner}|{any_of(words.skips)}|,? |-|)(?:{figure}|{count})"
        )
        self._half = pattern(rf" ?{any_of(words.halves, ' ?')}")
        # As in 5元3角2分, with the yuan's tenths and hundredths.
        digit = rf"(?:\d|{any_of(word for word, n in words.counts.items() if 0 < n < 10 and len(word) == 1)})"
        self._change = pattern(
            rf"零?(?={digit}[角毛分](?![钟鐘]))(?:(?P<tenths>{digit})[角毛])?(?:(?P<cents>{digit})分)?"
            rf"|(?P<tenths>{digit})(?![\w%]|[-.,:/]\d| \w)"
        )
        self._point = pattern(rf" ?{any_of(words.points)}(?: ?{count}){{1,{_MAX_PIECES}}}")
        # Where it cannot read back what CLDR spells, it would take parts for wholes, so it reads no words.
        self._reads_words = True
        with localcontext(EXACT):
            self._reads_words = all(
                each.readings <= {number} for number, it in words.samples() for each in self.scan(it, it)
            )

    def scan(self, lower: str, written: str) -> Iterator[Phrase]:
        position = 0
        while match := self._first.search(lower, position):
            phrase = self._phrase(match, written)
            position = phrase.end if phrase else match.end()
            if phrase:
                yield phrase

    def _phrase(self, first: "regex.Match[str]", written: str) -> Phrase | None:
        start, end = first.span()
        bare = frozenset(self._figures.readings(first[0]) if first["figure"] else ())
        if not self._words:
            return Phrase(start, end, bare, bare)
        shift: Decimal | int = 0
        if self._has_shifts and not first["size"] and (shifted := _SHIFT.match(first.string, start)):
            start, shift = shifted.start(1), _SHIFTS[shifted[1]]
        if first["figure"]:
            # A figure that cannot be read still has its magnitude.
            sums = [
                self._go_on(_Sum(((each + shift, 1),), end, 0), first.string, written)
                for each in bare or [Decimal(1)]
            ]
        else:
            if first["size"] or first["stray"]:
                size = self._sizes[squeezed(first[0])]
                begun = _Sum(((Decimal(size), size),), end, size)
            else:
                amount = self._multiples.get(first["multiple"]) or self._count(first[0])
                amount += shift * (100 if amount >= 100 else 1)
                begun = _Sum((), end, 0).plus(amount, end, in_words=True)
            bare = frozenset({begun.value})
            is_vague = first["stray"] or (not first["count"] and _SOME.match(first.string, start))
            if is_vague or not self._reads_words:
                return Phrase(start, end, frozenset(), bare, in_words=True)
            sums = [self._go_on(begun, first.string, "")]
        if not (whole := [each for each in sums if each]):
            return None
        readings = frozenset(each.value for each in whole if bare)
        end, has_magnitude = max(each.end for each in whole), whole[0].terms[0][1] > 1
        if first.string.startswith(_YUAN, end) and (change := self._change.match(first.string, end + 1)):
            extra = self._count(change["tenths"] or "0") / 10 + self._count(change["cents"] or "0") / 100
            end, readings = change.end(), frozenset(each + extra for each in readings)
        return Phrase(start, end, readings, bare, has_magnitude, not first["figure"])

    def _go_on(self, so_far: _Sum, lower: str, written: str) -> _Sum | None:
        """The longest sum that ends where a word does. `written` is given only after a figure."""
        if written and (shortened := self._shortened(so_far, lower, written)):
            return shortened
        best = before_last = so_far if self._edge.match(lower, so_far.end) else None
        ceiling = None
        for _ in range(_MAX_PIECES):
            is_settled = True
            more = self._more.match(lower, so_far.end) if so_far.room else None
            match = self._size.match(lower, so_far.end)
            # The magnitude "cien" also begins the count "ciento".
            if match and not (more and more.end() > match.end()):
                size = self._sizes[squeezed(match["size"])]
                if (ceiling and size > ceiling) or not (longer := so_far.times(size, match.end())):
                    # As in "5 million and 6 million", where the 6 begins a number of its own.
                    return before_last
            elif match := self._half.match(lower, so_far.end):
                size = so_far.terms[-1][1]
                longer = _Sum((*so_far.terms, (_HALF * size, size)), match.end(), 0)
            elif not written and (decimals := self._decimals(so_far, lower)):
                longer = _Sum((*so_far.terms, (decimals[0], 1)), decimals[1], 0)
            elif more and (amount := self._addend(more, so_far.room)) is not None:
                before_last, longer = best, so_far.plus(amount, more.end(), in_words=not more["figure"])
                is_settled = self._is_settled(more, amount, so_far.room, after_figure=bool(written))
                # "500 thousand and 2 million" are two numbers, and "mil e quinhentos milhões" is one.
                is_list = more["joiner"] and so_far.room >= 1000 and (amount < 10 or so_far.value >= 10**4)
                ceiling = so_far.room if is_list or (more["listed"] and so_far.room < 1000) else None
            else:
                break
            so_far = longer
            if is_settled and self._edge.match(lower, so_far.end):
                best = so_far
        # In "2억 3천짜리", the number plainly goes on, into a word that is not known.
        is_cut = best and any(size > 1 for _, size in so_far.terms[len(best.terms) :])
        return None if is_cut and not self._edge.match(lower, so_far.end) else best

    def _shortened(self, figure: _Sum, lower: str, written: str) -> _Sum | None:
        """A figure with an abbreviated magnitude."""
        if (short := self._abbreviation.match(lower, figure.end)) and not self._size.match(lower, figure.end):
            word = written[short.start("short") : short.end()]
            # One or two letters mean another thing in another case.
            is_plain = len(word) > 2 and short["short"] not in supplement.ALSO_WORDS
            size = self._abbreviations.get(word) or (is_plain and self._abbreviations.get(word.capitalize()))
            # "5K" is 5,000 in any language, and "5 K" may be a temperature.
            size = size or (short[0] == "k" and 1000)
            if not size and _PRICED_LETTER.match(lower, figure.end):
                size = self._abbreviations.get(word.upper())
            # On a receipt, "12.50 T" is taxed.
            if size and word != "T":
                return figure.times(size, short.end())
        if (prefixed := _PREFIXED.match(written, figure.end)) and prefixed["code"] in currency_codes():
            return figure.times(_PREFIXES[prefixed["prefix"]], prefixed.end())
        return None

    def _decimals(self, whole: _Sum, lower: str) -> tuple[Decimal, int] | None:
        """After the word for a point: digit by digit, or as one number. Also where they end."""
        if not (match := self._point.match(lower, whole.end)) or whole.value != int(whole.value):
            return None
        counts = [*map(self._count, match.captures("count"))]
        if len(counts) > 1 and max(counts) > 9:
            return None
        return Decimal("0." + "".join(map(str, counts))), match.end()

    def _addend(self, more: "regex.Match[str]", room: int) -> Decimal | None:
        if more["figure"] and "," in more["gap"]:
            return None
        amounts = self._figures.readings(more["figure"]) if more["figure"] else {self._count(more["count"])}
        return min(amounts) if len(amounts) == 1 and min(amounts) < room else None

    def _is_settled(
        self, more: "regex.Match[str]", amount: Decimal, room: int, *, after_figure: bool
    ) -> bool:
        """Whether a number can end with this addend. In "2 million and 3 cars", 3 counts something else."""
        if more["gap"]:
            return amount * 100 >= room or not (more["figure"] or more["listed"] or after_figure)
        return amount >= 10 or not (self._words and self._words.skips)

    def _count(self, word: str) -> Decimal:
        return Decimal(self._words.values[squeezed(word)] if self._words and not word.isdecimal() else word)
