import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fivegate.gates.evidence import folding

from support.projects import STRING
from support.reading import check_of, passage, read

PERSIAN = str.maketrans("0123456789يك", "۰۱۲۳۴۵۶۷۸۹یک")
texts = st.text("aé e\u0301\n\u00a0-.,0159يكئآب", max_size=30)
TEXT, NAME = check_of(STRING), check_of(STRING, **{"as": "name"})


def fold(text):
    return folding.as_words(text).text.strip(" ")


@given(texts)
def test_folding_is_blind_to_form_spacing_digits_and_letter_variants(text):
    folded = fold(text)
    assert fold(folded) == folded
    assert fold(unicodedata.normalize("NFD", text)) == folded
    assert fold(text.replace(" ", " \t\r\n")) == folded
    assert fold(text.translate(PERSIAN)) == folded


@given(
    st.text(
        st.characters(max_codepoint=0x36F) | st.characters(min_codepoint=0x600, max_codepoint=0x6FF),
        max_size=4,
    )
)
def test_a_text_folds_alike_whatever_else_stands_beside_it(text):
    assert fold(f"{text} ۱") == f"{fold(text)} 1".strip()


def test_each_character_folds_alike_whatever_else_stands_beside_it():
    for character in map(chr, range(0x2100)):
        assert fold(f"a{character} ۱") == fold(f"a{character}") + " 1"


@given(texts, texts.filter(str.strip), texts)
def test_words_stand_between_spaces(before, words, after):
    assert passage(TEXT, f"x{words}x", f"{before} x{words}x {after}")


@pytest.mark.parametrize("form", [folding.as_words, folding.as_name, folding.as_laid_out])
@given(*[st.text("ab  \n\u200cﬁe\u0301ß.,1۲", max_size=12)] * 2)
def test_offsets_lead_back_to_the_text_as_it_was_written(form, before, after):
    text = f"{before}  q\u00adz  {after}"
    folded = form(text)
    start = folded.text.index("qz")
    assert folded.original(start, start + 2) == (len(before) + 2, len(before) + 5)
    assert (folded.position(len(before) + 2), folded.position(len(before) + 5)) == (start, start + 2)


@pytest.mark.parametrize(
    ("one", "other"), [("a", "A"), ("10²", "102"), ("é", "e"), ("آب", "اب"), ("a b", "ab")]
)
def test_folding_keeps_what_has_meaning(one, other):
    assert fold(one) != fold(other)


@pytest.mark.parametrize(
    ("words", "text", "stands"),
    [
        ("P-101", "(P-101).", True),
        ("P-101", "P-1011, then P-101", True),
        ("P-101", "پمپ P-۱۰۱،", True),
        ("کی", "ﻛﻲ", True),
        ("P-101", "P-1011", False),
        ("P-101", "XP-101", False),
        ("P-101", "P-101-B", False),
        ("250", "1,250", False),
        ("250", "250.5", False),
        ("5", "at -5", False),
        ("بند", "آب\u200cبند", False),
        ("", "a", False),
        ("P-101", "P-101—it leaks", True),
        ("P-101", "Tag:P‑101.Next", True),
        ("P-101", "ポンプP-101から", True),
        ("P-101", "P-101에서", True),
        ("53", "No.53", True),
        ("Ann", "Ann's", True),
        ("Griffin", "Grifﬁn", True),
        ("cooperate", "co\u00adoperate", True),
        ("Dell", "O’Dell", False),
        ("can", "can't", False),
        ("AB12", "AB12/345", False),
        ("345", "AB12/345", False),
        ("ann@example.com", "mary.ann@example.com", False),
        ("example", "example.com", False),
        ("refundable", "non-refundable", False),
        ("operate", "co\u00adoperate", False),
        ("कम", "कमी", False),
        # A tatweel neither ends a word nor goes on with it.
        ("1445 هـ", "(سنة 1445 هـ)", True),
        ("1445 ه", "سنة 1445 هـ.", True),
        ("كت", "كتــاب", False),
        ("345", "رقم 12هـ/345 تم", False),
        ("12هـ", "رقم 12هـ/345 تم", False),
        ("AB12", "AB12\u200f/\u200e345", False),
    ],
)
def test_a_value_matches_whole_words_only(words, text, stands):
    assert bool(passage(TEXT, words, text)) == stands


def test_an_endless_run_of_marks_is_kept_but_not_sorted_as_a_whole():
    marks = "\u0301\u0323" * 500
    assert sorted(fold(marks)) == sorted(marks)
    assert fold(marks) != unicodedata.normalize("NFC", marks)


@pytest.mark.parametrize(
    ("name", "text", "found"),
    [
        ("Mr. D.I.Y. (M) Sdn Bhd", "at MR DIY (M)\nSDN. BHD. today", "MR DIY (M)\nSDN. BHD"),
        ("DE0012345678", "IBAN DE00 1234 5678.", "DE00 1234 5678"),
        ("Hauptstraße", "HAUPTSTRASSE 1", "HAUPTSTRASSE"),
        ("İstanbul", "ISTANBUL'da", "ISTANBUL"),
        ("214 Elm Road", "2/14 ELM ROAD", None),
        ("14 Elm Road", "2/14 ELM ROAD", None),
        ("Ann", "JOANNA", None),
        ("Smith", "Smith-Jones", None),
        ("C", "C++", "C"),
        ("Jose", "José", None),
        ("...", "...", None),
    ],
)
def test_a_name_also_ignores_case_spacing_and_punctuation(name, text, found):
    assert passage(NAME, name, text) == found


def test_an_enums_value_is_found_by_its_longest_alias():
    aliases = {"economy": ["coach"], "premium": ["economy plus"]}
    check = check_of({"enum": ["economy", "basic_economy", "premium", "IN"]}, aliases=aliases)
    text = "Coach, BASIC-ECONOMY or economy plus; no coaches in economy-ish; IN"
    assert read(check, "IN", text) == ["economy", "basic_economy", "premium", "IN"]


@pytest.mark.parametrize(
    ("locales", "text", "found"),
    [
        ("", "€5, US$5, RM5, 5 zł, CHF 5, $5, 5 kr", ["EUR", "USD", "MYR", "PLN", "CHF"]),
        (
            "en-US",
            "$5, CA$5, C$5, five dollars, 5 Canadian dollars, euros",
            ["USD", "CAD", "USD", "CAD", "EUR"],
        ),
        ("en-US", "$5 CAD; AUD $5", ["CAD", "AUD"]),
        ("en-US", "ALL GOODS. TRY OUR APP. R. SMITH, TRY 50", ["TRY"]),
        ("en-AU", "$5 or 5 pesos", ["AUD"]),
        ("en-US en-AU", "$5", []),
        ("sv-SE", "5 kr", ["SEK"]),
        ("ja-JP", "980円、¥980", ["JPY", "JPY"]),
        ("fa-IR", "۵ ریال، ۵ تومان، ۵ ریال سعودی", ["IRR", "SAR"]),
    ],
)
def test_currencies(locales, text, found):
    assert read(check_of(STRING, locales, **{"as": "currency"}), "EUR", text) == found


@given(st.text(" \u200caé.-سلام", max_size=12))
def test_usual_text_is_folded_as_any_other_is(text):
    usual, other = folding.as_words(text), folding.as_words(text + "…")
    assert usual.text + "…" == other.text
    for start in range(len(usual.text)):
        assert usual.original(start, start + 1) == other.original(start, start + 1)
