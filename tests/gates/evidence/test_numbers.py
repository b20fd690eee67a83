from decimal import Decimal
from functools import cache
from typing import get_args

import pytest
from babel.numbers import format_decimal
from hypothesis import given, settings
from hypothesis import strategies as st
from unicode_rbnf import RbnfEngine

from fivegate import SetupError
from fivegate.schemas.contracts.contract import DEFAULT_FORMATS, AmountTerms, NumberFormat

from support.projects import STRING, claim_of, closed, judge, load_project, places, source, supported
from support.reading import check_of, passage, read

CENTS = AmountTerms(scale=2)
INTEGER = {"type": "integer"}
PERSIAN = str.maketrans("0123456789,.", "۰۱۲۳۴۵۶۷۸۹٬٫")
units = st.integers(-(10**13), 10**13)


def amounts_in(text, terms):
    check = check_of(INTEGER, amount=terms.model_dump(exclude_none=True))
    amounts = (Decimal(each).scaleb(terms.scale) for each in read(check, 0, text))
    return {each for each in amounts if each == int(each)}


def numbers(locales, text, **terms):
    return [Decimal(each) for each in read(check_of({"type": "number"}, locales, **terms), 0, text)]


def write(amount, format, scale=2):
    """`format` shows how 1250 is written."""
    whole, fraction = divmod(abs(amount), 10**scale)
    digits = str(whole)
    groups, size = [digits[-3:]], 2 if format == "1,25,000.00" else 3
    for end in range(len(digits) - 3, 0, -size):
        groups.insert(0, digits[max(end - size, 0) : end])
    return "-" * (amount < 0) + format[1].join(groups) + (f"{format[-3]}{fraction:0{scale}}" if scale else "")


@given(units, st.sampled_from(get_args(NumberFormat)), st.integers(0, 4))
def test_a_number_in_the_contracts_format_is_read_whole_and_no_part_of_it(amount, format, scale):
    terms = AmountTerms(scale=scale, formats=[format])
    assert amounts_in(f"Total: {write(amount, format, scale)} EUR.", terms) == {amount}


@given(units, st.sampled_from(get_args(NumberFormat)), st.integers(0, 4))
def test_persian_digits_and_separators_need_no_format(amount, format, scale):
    text = write(amount, "1,250.00", scale).translate(PERSIAN)
    assert amounts_in(f"جمع: \u200e{text} ریال", AmountTerms(scale=scale, formats=[format])) == {amount}


@given(
    st.lists(st.tuples(units, st.sampled_from(DEFAULT_FORMATS))), st.sampled_from([" ", "\t", "\r\n", " | "])
)
def test_columns_of_amounts_stay_apart(columns, gap):
    text = gap.join(write(amount, format) for amount, format in columns)
    assert amounts_in(text, CENTS) == {amount for amount, _ in columns}


@given(units, st.sampled_from(DEFAULT_FORMATS), st.integers(0, 4))
def test_with_several_formats_a_number_is_read_rightly_or_not_at_all(amount, format, scale):
    assert amounts_in(write(amount, format, scale), AmountTerms(scale=scale)) <= {amount}


@given(st.text("0159۱𝟙²,.٫٬ \u00a0\u200f-−%()/$E'", max_size=20))
def test_any_text_can_be_read_and_a_new_line_starts_afresh(text):
    assert amounts_in(f"{text}\n7.77\n{text}", CENTS) == amounts_in(text, CENTS) | {777}


@pytest.mark.parametrize(
    ("text", "amounts"),
    [
        ("1,250.00 | 1.250,00 | 1 250,00 | 1\u202f250,00 | ۱٬۲۵۰٫۰۰ | ١٢٥٠ | 1250.0", {125000}),
        ("$250, 250.00€, 250,- or Rs.250. Total.....250", {25000}),
        ("1,250,000 and 1.250.000", {125000000}),
        ("0.250", {25}),
        ("-250 −250 -$250 $-250 -EUR 250 EUR -250 -\u200e۲۵۰", {-25000}),
        ("19% 250.00", {25000}),
        ("2  125,00\t250,00", {200, 12500, 25000}),
        ("2 125,00", {212500}),
        ("1234 567,00", {123400, 56700}),
        ("2027-03-15 250,00", {25000}),
        ("(250.00 net)", {25000}),
    ],
)
def test_what_is_read(text, amounts):
    assert amounts_in(text, CENTS) == amounts


@pytest.mark.parametrize(
    "text",
    [
        *["1.250", "1,250", "1.255", "0.255", "1,25,0", "1'250.00", "2 125.00", ".50", "007", "9" * 5000],
        *["2027-03-15", "15/03/2027", "15.03.2027", "۱۴۰۵/۱۲/۲۴", "12:30", "10-250", "10–250", "1/2"],
        *["19%", "19 %", "٪۱۹", "7,5\u00a0%", "P250", "P-250", "#250", "INV/250", "250k", "1e5", "10²", "2½"],
        *["(250.00)", "($250.00)", "(250,00 €)", "250.00-", "250,00 €-", "250.00 CR", "- 250", "--250"],
        *[
            "1,\u200b250",
            "ABC-250",
            "1 1/2",
            "2 ½",
            "▲250",
            "CR 250",
            "250  DR",
            "$5 M",
            "5 k€",
            "$5 m",
            "12€50",
        ],
        *[
            "5 millones",
            "5\nmillion",
            "5 млн",
            "5 万",
            "milioni 5",
            "5 milhoes",
            "5 prozent",
            "3 per cent",
            "4 pm",
        ],
        *["15 March 2027", "2 hundred", "2 and a half", "5m", "3rd", "75 USD million"],
    ],
    ids=lambda text: text[:12],
)
def test_what_is_in_doubt_is_not_read(text):
    assert amounts_in(text, CENTS) == set()


@pytest.mark.parametrize(
    "text",
    [
        "$1.2 million",
        "2,5 Mio. EUR",
        "3 Lakh",
        "۲۵۰ هزار تومان",
        "۲ میلیارد ریال",
        "minus $250",
        "منفی ۲۵۰",
        "<250.00>",
    ],
)
def test_a_word_or_bracket_that_changes_size_or_sign_is_part_of_the_number(text):
    assert amounts_in(f"{text}\n4 Millimetres <td>5</td>", CENTS) == {400, 500}


@pytest.mark.parametrize(
    ("format", "text", "amounts"),
    [
        ("1,250.00", "1.250", {125}),
        ("1.250,00", "1.250", {125000}),
        ("1,250.00", "2 125.00", {200, 12500}),
        ("1,250.00", "2\u00a0125.00", set()),
        ("1,250.00", "1.250,00", set()),
    ],
)
def test_the_contracts_format_settles_a_doubt(format, text, amounts):
    assert amounts_in(text, AmountTerms(scale=2, formats=[format])) == amounts


def with_amount(root, value, **terms):
    return load_project(
        root, closed(total=claim_of(value)), claims={"total": {"amount": {"scale": 2}, **terms}}
    )


@pytest.mark.parametrize(
    ("value", "stands"), [(125000, True), (125000.0, True), (25000, False), (1250, False)]
)
def test_a_claim_of_an_amount_must_stand_in_its_source(tmp_path, value, stands):
    sources = [source("Total 1,250.00"), source("250.00 and 12.50", "uncited")]
    outcome = judge(with_amount(tmp_path, INTEGER), {"total": supported(value, "note")}, sources=sources)
    assert places(outcome) == ([] if stands else [("value_not_in_source", "/total")])


def test_the_text_beside_an_amount_is_matched_as_words(tmp_path):
    project = with_amount(tmp_path, closed(minor=INTEGER, currency=STRING))

    def complaints(**value):
        outcome = judge(project, {"total": supported(value, "note")}, sources=[source("12,50 EUR")])
        return [reason.message.partition(" is not in")[0] for reason in outcome.reasons]

    assert complaints(minor=1250, currency="EUR") == []
    assert complaints(minor=1250, currency="USD") == ["USD"]
    assert complaints(minor=50, currency="EUR") == ["the amount 0.50"]


@pytest.mark.parametrize(
    ("value", "terms", "complaint"),
    [
        ({"type": "number"}, {}, "must make the value an integer"),
        (INTEGER, {"value_in_source": False}, "always matched"),
        (INTEGER, {"amount": {"scale": 2, "formats": [1, 250.0]}}, "must be '1,250.00', '1.250,00'"),
        (INTEGER, {"amount": {"scale": 2, "formats": "1,250.00"}}, "must be a list"),
        (INTEGER, {"amount": {"scael": 2}}, "did you mean 'scale'"),
        (INTEGER, {"amount": None}, "scale: is missing"),
    ],
)
def test_a_mistake_in_an_amount_stops_the_load(tmp_path, value, terms, complaint):
    with pytest.raises(SetupError, match=complaint):
        with_amount(tmp_path, value, **terms)


@pytest.mark.parametrize("mark", "\u2005\u2006\u2008\u200a\u205f‘′´＇`·‚⁄")
def test_a_typesetters_separator_does_not_cut_a_number_in_two(mark):
    assert amounts_in(f"1{mark}250,00", CENTS) <= {125000}


@pytest.mark.parametrize("currency", ["$", "EUR", "kr", "kr.", "Rs.", "R", "zł", "руб.", "تومان"])
@pytest.mark.parametrize(
    "form", ["-_ 250", "(_ 250)", "(250 _)", "250 _-", "-_     250", "(_\t250)", "_ 250 Cr"]
)
def test_no_currency_hides_the_sign_of_a_credit(currency, form):
    assert amounts_in(form.replace("_", currency), CENTS) <= {-25000}
    assert amounts_in(f"SKU-ABC  {currency}   250 {currency}", CENTS) == {25000}


speller = cache(RbnfEngine.for_language)
SPOKEN = [
    "en-US",
    "de-DE",
    "fr-FR",
    "es-ES",
    "pt-BR",
    "it-IT",
    "nl-NL",
    "tr-TR",
    "ru-RU",
    "fa-IR",
    "hi-IN",
    "ja-JP",
]


@pytest.mark.parametrize("locale", SPOKEN)
@settings(max_examples=15)
@given(st.integers(0, 999) | st.integers(0, 10**10))
def test_a_number_as_its_locale_spells_it(locale, number):
    words = speller(locale[:2]).format_number(number).text
    figures = format_decimal(number + Decimal("0.25"), locale=locale.replace("-", "_"))
    assert numbers(locale, f"{words}\n{figures}") == [number, number + Decimal("0.25")]


@pytest.mark.parametrize(
    ("locales", "text", "found"),
    [
        (
            "en-US",
            "$1.2 million, 5K, $3bn, 75 USD million, 30 MUSD",
            [1_200_000, 5000, 3 * 10**9, 75 * 10**6, 3 * 10**7],
        ),
        ("en-US", "2 million and 500 thousand", [2_500_000]),
        ("en-US", "5 million and 6 million", [5 * 10**6, 6 * 10**6]),
        ("en-US", "$2 million and 3 cars", [2 * 10**6, 3]),
        ("en-US", "between 2 and 3 million", [3 * 10**6]),
        ("en-US", "between two hundred and three hundred", [200, 300]),
        ("en-US", "a hundred and five; half a million; two dozen; twelve hundred", [105, 500_000, 24, 1200]),
        ("en-US", "two and a half million; two point five; minus five", [2_500_000, Decimal("2.5"), -5]),
        ("en-US", "two fifty; tenants often; thousands of; one-off", [1]),
        ("en-US", "7 dollars and 20 cents, or 20 cents", [Decimal("7.2"), Decimal("0.2")]),
        (
            "en-US",
            "$5 a night, 6 min, 7 miles, 8 mm, 9kg, a 3-star hotel, 2x3.50",
            [5, 6, 7, 8, 9, 3, 2, 3.5],
        ),
        ("en-US", "for 2 at half past four on March 5", [2]),
        ("en-US", "MILK 2 125.00 T", [2, 125]),
        ("en-GB", "1 250 EUR", []),
        ("en-GB", "£1.6 billion ($2.5 billion) (5 million)", [16 * 10**8, 25 * 10**8]),
        ("en-IN", "Rs. 1,25,000/- or 3 lakh", [125_000, 300_000]),
        ("en-MY", "RM12.50 RM-1.50 R250 9.00SR", [12.5, -1.5, 9]),
        ("de-DE", "2,5 Mio. €, 500,- €, 300 000 €", [2_500_000, 500, 300_000]),
        ("es-ES", "1,5 mil millones; millones de personas", [15 * 10**8]),
        ("fa-IR", "۲ و نیم میلیون تومان؛ هزار و پانصد؛ ۵تا", [2_500_000, 1500, 5]),
        ("ko-KR", "1억 5천만 원, 9천만원", [15 * 10**7, 9 * 10**7]),
        ("zh-CN", "1万5000元，三百五十", [15_000, 350]),
        ("en-US de-DE", "1.250 and 5 Millionen and 12,50", [5 * 10**6, 12.5]),
        ("en-US tr-TR", "5 bin", []),
    ],
)
def test_a_mention_is_the_longest_stretch_that_spells_one_number(locales, text, found):
    assert numbers(locales, text) == found


@pytest.mark.parametrize(
    ("convention", "text"),
    [("brackets", "($12.50 )"), ("trailing", "12.50-"), ("CR", "12.50  CR"), ("CR", "Cr. $12.50")],
)
def test_a_minus_by_convention_is_read_only_where_the_contract_names_it(convention, text):
    def with_negative(*named):
        return read(check_of(INTEGER, "en-US", amount={"scale": 2, "negative": [*named]}), 0, text)

    assert with_negative(convention) == ["-12.50"]
    assert with_negative(*{"brackets", "trailing", "CR"} - {convention}) == []


def test_a_percentage_is_a_kind_of_its_own():
    assert numbers("tr-TR", "%18 ve 7,5 % ve 20", **{"as": "percent"}) == [18, 7.5]


def test_an_article_is_no_amount_of_money():
    check = check_of(INTEGER, "es-ES", amount={"scale": 2})
    assert [passage(check, 100, each) for each in ("una mesa", "un euro")] == [None, "un"]


@pytest.mark.parametrize(
    ("locale", "text", "found"),
    [
        (
            "zh-CN",
            "两千一百一十；三万零六；八亿零二十万；五千零三万",
            [2110, 30_006, 800_200_000, 50_030_000],
        ),
        ("zh-CN", "七点二五万；負40；6萬；70多万", [72_500, -40, 60_000, 700_000]),
        ("ja-JP", "マイナス八；4点 900円；東京600円", [-8, 4, 900, 600]),
        ("ko-KR", "칠백사십이원, 6억을, 사원 만 19세", [742, 6 * 10**8, 19]),
        ("es-ES", "cuatro millones ciento doce; 6 millones y 400 mil", [4_000_112, 6_400_000]),
        ("it-IT", "sette milioni e duecentomila; 8 mln", [7_200_000, 8 * 10**6]),
        ("fr-FR", "quatre-vingt mille; nonante-deux; 4 Mds €; 45K", [80_000, 92, 4 * 10**9, 45_000]),
        ("de-DE", "dreissig; hundertundvier; 6 MIO; 7 T€", [30, 104, 6 * 10**6, 7000]),
        ("de-DE", "eine halbe Million; anderthalb Milliarden", [500_000, 15 * 10**8]),
        ("hi-IN", "ढाई करोड़; पांच हजार", [25 * 10**6, 5000]),
        ("sv-SE", "9 mkr; minus 4", [9 * 10**6, -4]),
        ("en-US", "£4.5m, but 7m of rope; six billions", [4_500_000, 6 * 10**9]),
    ],
)
def test_the_ways_in_which_a_language_builds_a_number(locale, text, found):
    assert numbers(locale, text) == found


@pytest.mark.parametrize(
    ("locale", "text", "found"),
    [
        ("en-US", "between 800 thousand and 3 million", [800_000, 3 * 10**6]),
        ("fr-FR", "entre cent et deux mille", [100, 2000]),
        ("es-ES", "dos millones y tres coches", [2 * 10**6, 3]),
        ("pt-PT", "mil e duzentos milhões", [12 * 10**8]),
        ("fr-FR", "au moins 40, ou moins 50", [40, 50]),
        ("es-ES", "al menos 40; menos 50", [40]),
        ("en-US", "$4 to $6 million", [6 * 10**6]),
        ("ja-JP", "4〜6万円", [60_000]),
    ],
)
def test_a_small_word_joins_two_numbers_or_parts_them(locale, text, found):
    assert numbers(locale, text) == found


@pytest.mark.parametrize(
    ("locale", "text", "found"),
    [
        ("en-US", "4 Canadian dollars and 15 cents; $4 and 15 cents", ["4.15", "4.15"]),
        ("en-US", "from 4 to 15 cents; 4 dollars or 15 cents", ["4", "0.15", "4", "0.15"]),
        ("en-US", "4 dollars today and 15 cents tomorrow", ["4", "0.15"]),
        ("es-MX", "4 pesos mexicanos con 15 centavos", ["4.15"]),
        ("fr-FR", "4 euros 15. Ou 4 euros 5. Ou 4 euros 15 fois", ["4.15", "4", "15"]),
        ("hi-IN", "4 रुपये 15 पैसे; 15 सेंट", ["4.15", "0.15"]),
        ("ja-JP", "4ドル15セント", ["4.15"]),
        ("ko-KR", "4달러 15센트", ["4.15"]),
        ("tr-TR", "4 dolar 15 sent", ["4.15"]),
        ("zh-CN", "4美元15美分", ["4.15"]),
        ("en-US", "2 dollars 15.00", ["2", "15"]),
        ("zh-CN", "肆拾元陆角贰分；4元6角；4元1个", ["40.62", "4.6", "4", "1"]),
    ],
)
def test_an_amount_and_its_hundredths(locale, text, found):
    assert numbers(locale, text) == [*map(Decimal, found)]


@pytest.mark.parametrize(
    ("locale", "text"),
    [
        *(("en-US", each) for each in ["$.40", "several hundred", "two-thirds", "4 point 6", "$4 mil"]),
        *(
            ("en-US", each)
            for each in ["one point two point three", "four hundred dozen", "4 euros and a half"]
        ),
        *(("zh-CN", each) for each in ["六百四", "2万8", "五分之二", "二十几万", "一九八四"]),
        ("es-ES", "dos coma ciento doce"),
        ("en-US", "साढ़े 6"),
        ("ko-KR", "만 칠천 원"),
        ("tr-TR", "yüzde 40"),
        ("de-DE", "300 K"),
    ],
)
def test_no_part_of_a_number_that_is_not_read_is_a_value(locale, text):
    assert numbers(locale, text) == []
