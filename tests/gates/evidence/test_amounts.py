from typing import get_args

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fivegate import SetupError
from fivegate.gates.evidence.amounts import amounts_in
from fivegate.schemas.contracts.contract import AmountTerms, NumberFormat

from support.projects import STRING, claim_of, closed, judge, load_project, places, source, supported

CENTS = AmountTerms(scale=2)
INTEGER = {"type": "integer"}
PERSIAN = str.maketrans("0123456789,.", "۰۱۲۳۴۵۶۷۸۹٬٫")
units = st.integers(-(10**13), 10**13)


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
    st.lists(st.tuples(units, st.sampled_from(CENTS.formats))), st.sampled_from([" ", "\t", "\r\n", " | "])
)
def test_columns_of_amounts_stay_apart(columns, gap):
    text = gap.join(write(amount, format) for amount, format in columns)
    assert amounts_in(text, CENTS) == {amount for amount, _ in columns}


@given(units, st.sampled_from(CENTS.formats), st.integers(0, 4))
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
        *["EUR1 250,00", "1,\u200b250", "ABC-250"],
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
