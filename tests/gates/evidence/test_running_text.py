"""Numbers as they stand in sentences, where a neighbour can make a piece of one look whole."""

from datetime import date
from decimal import Decimal, localcontext

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from unicode_rbnf import RbnfEngine

from support.reading import check_of, passage, read

INTEGER = {"type": "integer"}


def amounts(locale, text):
    return [*map(Decimal, read(check_of(INTEGER, locale, amount={"scale": 2}), 0, text))]


@pytest.mark.parametrize("precision", [4, 28])
def test_a_long_figure_is_never_rounded(precision):
    check, long = check_of(INTEGER, "en-US", amount={"scale": 2}), 10**32 + 1
    with localcontext(prec=precision):
        assert passage(check, long * 100 + 5, f"{long} dollars and 5 cents")
        assert not passage(check, long * 100, f"{long + 1} dollars")
        assert not passage(check, 10**34, f"{long} dollars")
        assert not passage(check, long * 100, f"{10**32} dollars")


@pytest.mark.parametrize("locale", ["ar-EG", "he-IL", "sw-TZ", "bg-BG", "ja-JP", "ko-KR", "ro-RO"])
@settings(max_examples=10)
@given(
    st.lists(st.builds(lambda n, power: n * 10**power, st.integers(0, 99_999), st.integers(0, 6)), max_size=9)
)
def test_a_number_in_words_is_read_rightly_or_not_at_all(locale, numbers):
    engine = RbnfEngine.for_language(locale[:2])
    for number in numbers:
        assert read(check_of(INTEGER, locale), 0, engine.format_number(number).text) in ([], [str(number)])


@pytest.mark.parametrize(
    ("locale", "text", "found"),
    [
        ("en-US", "lent DM40 million, RMB75 and EUR2.5m for 8 kg/dm3", "40e6 75 2.5e6 8"),
        ("en-US", "a $ 4.5 - billion deal , and $ 1.5b more", "4.5e9 1.5e9"),
        ("en-US", "$15-$25 a head, or $3 million-$4 million", "15 25 3e6 4e6"),
        ("en-US", "a $6-a-day pass, a 2 billion-yen loan, a 40-cent stamp", "6 2e9 0.4"),
        ("en-US", "a quarter million, or a half billion", "25e4 5e8"),
        ("en-US", "6 francs and 10 centimes; $8 and 15c; nine dollars and 60.", "6.1 8.15 9.6"),
        ("en-US", "between 10 dollars and 60.", "10 60"),
        ("en-US", "two first prizes, four third-row seats, six million sixth year", "2 4 6e6"),
        ("en-US", "in 1998 , 400 firms paid 7.50 , 200 times", "1998 400 7.5 200"),
        ("en-US", "$7 million, two hundred jobs", "7e6 200"),
        ("ar-EG", "5 ملايين", "5e6"),
        ("de-DE", "4 Mark und 30 Pfennig", "4.3"),
        (
            "es-ES",
            "cuarenta segundos; tres cientos dos; cien militares; mesa de 4 con 2 sillas",
            "40 302 100 4 2",
        ),
        ("hi-IN", "साढ़े 6 लाख; पौने दो करोड़; सवा चार सौ; सवा लाख", "65e4 175e5 425 125e3"),
        ("hi-IN", "दो रुपये भेज दो", "2"),
        ("ja-JP", "三百十万円；1,200百万円", "31e5 12e8"),
        ("ko-KR", "이 회사는 200억이 넘고, 30만마르크, 4달러 10센트입니다", "2e10 3e5 4.1"),
        ("ne-NP", "4 करोड", "4e7"),
        ("nl-NL", "drieënhalf miljoen", "35e5"),
        ("pt-BR", "de R$ 4 a R$ 6 milhões; dez reais e vinte.", "6e6 10.2"),
        ("ro-RO", "două mii o sută", "2100"),
        ("tr-TR", "60 bine çıktı, 4 milyonu aştı, 30 kuruştur", "6e4 4e6 0.3"),
        ("tr-TR", "Yalnız AltıYüzOnLira; dokuzlirakırkkuruş; birmilyonüçbinelli", "610 9.4 1003050"),
        ("zh-CN", "四块五。", "4.5"),
    ],
)
def test_what_a_sentence_states(locale, text, found):
    assert amounts(locale, text) == [*map(Decimal, found.split())]


PIECES = {
    "en-US": [
        "three eighths", "the twenty-first", "three quarters of a million", "Six Hundred and 25/100",
        "$ 14 . 50", "$ 2 , 400", "6 m dollars", "$3 tn", "lot 4 - million",
    ],
    "bg-BG": ["две цяло и пет"],
    "bn-BD": ["4 কো"],
    "de-DE": ["zwei Fünftel", "sechs und dreißig"],
    "es-ES": ["tres cuartos", "dos quintos", "diez y siete", "14 con 50", "seis por ciento"],
    "fr-FR": ["deux tiers", "trois cinquièmes", "mil huit cent dix"],
    "id-ID": ["4 T", "sejuta dua ratus"],
    "ko-KR": ["2억 3천짜리", "사만이 넘는다"],
    "sr-RS": ["милијарду двеста милиона"],
    "sv-SE": ["tre fjärdedelar"],
    "sw-TZ": ["elfu\u00a04", "milioni -4", "elfu moja"],
    "tr-TR": ["dörtte üç"],
    "zh-CN": ["6角", "零點25", "廿三"],
}  # fmt: skip


@pytest.mark.parametrize(("locale", "text"), [(it, text) for it, texts in PIECES.items() for text in texts])
def test_a_piece_of_a_number_is_no_value(locale, text):
    assert amounts(locale, text) == []


def test_a_former_currency_does_not_pass_for_its_namesake():
    check = check_of({"type": "string"}, "en-US", **{"as": "currency"})
    assert read(check, "EUR", "German marks, Dutch guilders, pesetas, and plain marks") == [
        "DEM",
        "NLG",
        "ESP",
    ]


def test_what_may_be_a_year_or_a_half_of_the_day_is_not_left_off():
    dates, times = (check_of({"type": "string", "format": it}, "en-GB") for it in ("date", "time"))
    assert read(dates, "2027-01-01", "on 18 July 14. On 19 July 14 came.", date(2027, 7, 1)) == ["2027-07-19"]
    assert read(times, "00:00", "3:15p, or five min to two am") == ["01:55"]
