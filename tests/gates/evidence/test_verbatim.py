"""The shortcut for copied words gives the verdicts that matching gives without it."""

import random

import pytest

from fivegate.gates.evidence import gate, verbatim
from fivegate.gates.evidence.search import Passage
from fivegate.schemas.records.submission import Source

from support.projects import STRING, claim_of, closed, judge, load_project, places, source, supported
from support.reading import check_of, passage

PIECES = [
    *"aAé5۵ی",
    *"  \n\t\u00a0",
    *".,:;-/'(",
    # What folding drops, joins or spreads.
    *"\u200c\u200bـ\u0301\u0654ﻻﹰﬁ",
    *"か\u3099ｶﾞ\u1100\u1161가",
]
TEXT = check_of(STRING)


def cases(count):
    rng = random.Random(1)
    for _ in range(count):
        before, words, after = ("".join(rng.choices(PIECES, k=rng.randint(n, 3))) for n in (0, 1, 0))
        yield words, before + rng.choice(["", " "]) + words + rng.choice(["", " ", ". "]) + after


def wrongly_found(copied):
    found = [
        (words, text)
        for words, text in cases(20_000)
        if copied(words, [Source("s", "note", text=text)], verbatim.Effort())
    ]
    assert len(found) > 1000
    return [each for each in found if passage(TEXT, *each) is None]


def test_whatever_it_finds_is_found_without_it():
    assert wrongly_found(verbatim.copied) == []


@pytest.mark.parametrize(
    "planted", [lambda words, text: f" {words}" in text, lambda words, text: f" {words} " in text]
)
def test_a_planted_difference_is_found(planted):
    assert wrongly_found(lambda words, shown, _: planted(words, shown[0].text))


def test_values_and_quotes_get_the_same_verdicts(tmp_path, monkeypatch):
    schema = closed(tag=claim_of(STRING), grade=claim_of(STRING), plain=STRING)
    project = load_project(
        tmp_path, schema, claims={"tag": {}, "grade": {"value_in_source": False}, "plain": {}}
    )
    rng, words = random.Random(2), ["A1", "A12", "tag A1", "tag", "B 2.", "A1 tag", "۱"]

    def claim():
        return supported(
            rng.choice(words), *rng.sample("xy", rng.randint(1, 2)), quote=rng.choice([None, *words])
        )

    records = [
        (
            {"tag": claim(), "grade": claim(), "plain": rng.choice(words)},
            [source(" ".join(rng.choices(words, k=6)), id) for id in "xy"],
        )
        for _ in range(400)
    ]
    quick = [judge(project, payload, sources=sources) for payload, sources in records]
    monkeypatch.setattr(gate, "copied", lambda *_: None)
    assert [*map(places, quick)] == [places(judge(project, it, sources=sources)) for it, sources in records]
    assert 20 < sum(not each.reasons for each in quick) < 380


def test_a_value_must_be_copied_from_inside_its_quote():
    shown, effort = [Source("s", "note", text="A1 then tag A1")], verbatim.Effort()
    assert verbatim.copied("A1", shown, effort, Passage("s", 8, 14)) == Passage("s", 12, 14)
    assert verbatim.copied("then", shown, effort, Passage("s", 8, 14)) is None
    assert verbatim.copied("A1", shown, effort, Passage("other", 8, 14)) is None
