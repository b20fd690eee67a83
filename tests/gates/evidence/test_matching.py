import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fivegate.gates.evidence.matching import Search, fold

PERSIAN = str.maketrans("0123456789يك", "۰۱۲۳۴۵۶۷۸۹یک")
texts = st.text("aé e\u0301\n\u00a0-.,0159يكئآب", max_size=30)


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
    assert Search().finds(fold(words), fold(f"{before} {words} {after}"), whole=True)


@given(st.text("ab -", max_size=12), st.lists(st.text("ab ", max_size=3), max_size=8))
def test_earlier_searches_never_change_an_answer(text, searches):
    search = Search()
    for words in searches:
        assert search.finds(words, text, whole=False) == (bool(words) and words in text)
        assert search.finds(words, text, whole=True) == Search().finds(words, text, whole=True)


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
    ],
)
def test_a_value_matches_whole_words_only(words, text, stands):
    assert Search().finds(fold(words), fold(text), whole=True) == stands


def test_an_endless_run_of_marks_is_kept_but_not_sorted_as_a_whole():
    marks = "\u0301\u0323" * 500
    assert sorted(fold(marks)) == sorted(marks)
    assert fold(marks) != unicodedata.normalize("NFC", marks)
