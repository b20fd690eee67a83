"""Claims on an ordinary schema, through the whole gate."""

import random
from itertools import permutations

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fivegate import SetupError

from support.projects import STRING, claim_of, closed, codes, judge, load_project, places, supported

INTEGER, DATE = {"type": "integer"}, STRING | {"format": "date"}
CENTS = {"amount": {"scale": 2}}
TOTAL = CENTS | {"labels": ["total", "amount due"], "not_labels": ["sub total", "cash"]}


def note(text, id="s", **more):
    return {"id": id, "class": "note", "text": text, **more}


def verdict(root, schema, value, text, locales=("en-GB",), **terms):
    project = load_project(root, closed(x=schema), claims={"x": terms}, locales=[*locales])
    return judge(project, {"x": value}, sources=[note(text)])


def test_the_outcome_says_where_each_value_stands_and_holds_no_source_text(tmp_path):
    project = load_project(
        tmp_path,
        closed(shop=STRING, total=INTEGER, tip=INTEGER),
        claims={"shop": {"as": "name"}, "total": CENTS, "tip": CENTS},
    )
    text = "Caf\u200bé  ZEN\nSecret line\nTOTAL ۱۲.۵۰"
    outcome = judge(
        project, {"shop": "Café Zen", "total": 1250}, sources=[note("nothing", "a"), note(text, "b")]
    )
    found = {it["path"]: (it["source"], text[it["start"] : it["end"]]) for it in outcome.trail[2]["found"]}
    assert found == {"/shop": ("b", "Caf\u200bé  ZEN"), "/total": ("b", "۱۲.۵۰")}
    assert b"Secret" not in outcome.to_json()


@pytest.mark.parametrize(
    ("sources", "code"),
    [
        ([note("A1", readers=[]), note("A1", "t", retrieved_at="2027-03-01T11:30:00Z")], None),
        ([], "no_evidence"),
        ([note("A1", readers=[])], "source_forbidden"),
        ([note("A1", tenant="south")], "source_forbidden"),
        ([note("A1") | {"class": "email"}], "source_class"),
        ([note("A1")], "source_stale"),
        (
            [note("A1", readers=[]), note("B2", "t", retrieved_at="2027-03-01T11:30:00Z")],
            "value_not_in_source",
        ),
    ],
)
def test_a_plain_field_cites_only_the_sources_that_it_may(tmp_path, sources, code):
    project = load_project(tmp_path, closed(x=STRING), claims={"x": {"sources": ["note"], "max_age": "1h"}})
    assert codes(judge(project, {"x": "A1"}, sources=sources)) == ([code] if code else [])


def test_null_absent_and_a_judgement_are_not_checked(tmp_path):
    schema = closed(a={"type": ["string", "null"]}, b=STRING, c={"type": "boolean"})
    project = load_project(tmp_path, schema, claims={"a": {}, "b": {}, "c": {"value_in_source": False}})
    assert codes(judge(project, {"a": None, "c": True})) == []


def test_tomorrow_is_by_the_zone_that_it_was_written_in(tmp_path):
    project = load_project(tmp_path, closed(x=DATE), claims={"x": {}}, locales=["en-US"])
    sources = [note("tomorrow", written_at="2027-03-01T23:00:00-08:00")]
    assert [codes(judge(project, {"x": f"2027-03-0{day}"}, sources=sources)) for day in (2, 3)] == [
        [],
        ["value_not_in_source"],
    ]
    assert codes(judge(project, {}, sources=[note("", written_at="March")])) == ["bad_envelope"]


@pytest.mark.parametrize(
    ("text", "stands"),
    [
        ("Amount  Due: RM 10.60", True),
        ("TOTAL (RM)\r\n\r\n  RM 10.60\r\n", True),
        ("CASH 10.60\nTOTAL 10.60", True),
        ("SUB-TOTAL 10.60", False),
        ("Subtotal 10.60", False),
        ("Total cash 10.60", False),
        ("10.60 total", False),
        ("TOTAL 9.00\n10.60", False),
        ("TOTAL\nChange 10.60", False),
        ("Totally 10.60", False),
    ],
)
def test_labels(tmp_path, text, stands):
    assert (verdict(tmp_path, INTEGER, 1060, text, **TOTAL).outcome == "accepted") == stands


@pytest.mark.parametrize(
    ("schema", "value", "text", "terms", "told"),
    [
        (INTEGER, 2000, "Total 10.60\nCash 20.00", TOTAL, "not after one of its labels; there it has 10.60"),
        (INTEGER, 999, "Total 10.60\nCash 20.00", TOTAL, "9.99 is not in the source 's'; there it has 10.60"),
        (INTEGER, 500, "£5 million", CENTS, "character 1 reads 5000000"),
        (INTEGER, 500, "5 millones", CENTS, "beside a magnitude; name its language under 'locales'"),
        (INTEGER, -500, "(5.00)", CENTS, "list 'brackets' under 'amount.negative'"),
        (INTEGER, 1250, "1.250", {"locales": []}, "can be 1.250 or 1250; name one locale"),
        (
            DATE,
            "2027-04-03",
            "3/4/2027",
            {"locales": []},
            "can be 2027-03-04 or 2027-04-03; name only the locale",
        ),
        (DATE, "2027-04-03", "tomorrow", {}, "needs the source's 'written_at'"),
        (STRING, "USD", "$5", {"as": "currency", "locales": []}, "several currencies"),
        (STRING, "Zen", "ZEN", {}, "'as: name' ignores those"),
        (STRING, "soon", "at 10:00", {"as": "time"}, "not written as a value of its kind"),
    ],
)
def test_a_rejection_says_what_was_read(tmp_path, schema, value, text, terms, told):
    (reason,) = verdict(tmp_path, schema, value, text, **terms).reasons
    assert (reason.code, reason.path) == ("value_not_in_source", "/x")
    assert told in reason.message


@pytest.mark.parametrize(
    ("value", "quote", "found"),
    [
        (250, "Fee 250.", []),
        (90, "Fee 250", ["value_not_in_source"]),
        (2, "then 2", ["value_not_in_source"]),
        (250, "ee 250", ["quote_not_found"]),
        (90, "tip 90", []),
    ],
)
def test_a_value_stands_whole_inside_its_quote(tmp_path, value, quote, found):
    claim = supported(value, "s", quote=quote)
    assert codes(verdict(tmp_path, claim_of(INTEGER), claim, "Fee 250. No tip 90 then 2 million")) == found


@pytest.fixture(scope="module")
def lines(tmp_path_factory):
    schema = closed(lines={"type": "array", "items": closed(sku=STRING, count=INTEGER)})
    claims = {f"lines[*].{name}": {"together": "line"} for name in ("sku", "count")}
    project = load_project(tmp_path_factory.mktemp("lines"), schema, claims=claims)

    def check(items, text):
        return judge(project, {"lines": [{"sku": a, "count": b} for a, b in items]}, sources=[note(text)])

    return check


def test_an_items_claims_share_a_line_that_no_other_item_has(lines):
    text = "bolt  2\nnut  3"
    assert places(lines([("nut", 3), ("bolt", 2)], text)) == []
    assert places(lines([("bolt", 2), ("nut", 2)], text)) == [("value_not_in_source", "/lines/1")]
    assert places(lines([("bolt", 2), ("nut", 4)], text)) == [("value_not_in_source", "/lines/1/count")]
    assert "no other item has" in lines([("bolt", 2)] * 2, text).reasons[0].message


@settings(max_examples=60)
@given(st.lists(st.sets(st.integers(1, 4)), max_size=4), st.lists(st.integers(1, 4), max_size=4))
def test_items_pass_just_when_each_can_have_a_line_of_its_own(lines, rows, counts):
    text = "\n".join("  ".join(["a", *map(str, row)]) for row in rows)
    can = any(
        all(n in row for n, row in zip(counts, each, strict=True)) for each in permutations(rows, len(counts))
    )
    assert (lines([("a", count) for count in counts], text).outcome == "accepted") == can


def test_a_long_list_is_matched_in_any_order(lines):
    items = [(f"part-{number % 900}", 1) for number in range(2000)]
    text = "\n".join(f"{sku}  {count}  each" for sku, count in items)
    assert codes(lines(items, text)) == codes(lines(random.Random(1).sample(items, 2000), text)) == []


def test_a_paragraph_is_a_unit_too(tmp_path):
    claims = {name: {"together": "paragraph"} for name in "ab"}
    project = load_project(tmp_path, closed(a=STRING, b=STRING), claims=claims)
    found = [codes(judge(project, {"a": "x", "b": b}, sources=[note("x\r\ny\r\n \r\nz")])) for b in "yz"]
    assert found == [[], ["value_not_in_source"]]


@pytest.mark.parametrize(
    ("schema", "terms", "complaint"),
    [
        (STRING, {"locales": ["en-GB", "english"]}, "locales.1: 'english' is not a known locale"),
        (STRING, {"locales": ["en_GB"]}, "BCP 47"),
        (INTEGER, {"as": "date"}, "as: date does not fit the schema, which makes the value integer"),
        (INTEGER, {"as": "name"}, "as: name does not fit"),
        (DATE, {"as": "number"}, "as: number does not fit"),
        (STRING, {"as": "money"}, "must be 'text', 'name'"),
        ({"type": "boolean"}, {}, "boolean.*value_in_source: false"),
        (claim_of(closed(paid={"type": "boolean"})), {}, "boolean"),
        (STRING, CENTS, "must make the value an integer"),
        (STRING, {"aliases": {"a": ["b"]}}, "needs an enum"),
        ({"enum": ["economy"]}, {"aliases": {"econmy": ["coach"]}}, "did you mean 'economy'"),
        (STRING, {"labels": ["a"], "value_in_source": False}, "always matched"),
        (closed(status=STRING, value=STRING), {}, "evidence_refs"),
    ],
)
def test_a_claim_that_could_not_work_stops_the_load_with_its_line(tmp_path, schema, terms, complaint):
    with pytest.raises(SetupError, match=rf"contract.yaml:\d\d?: .*{complaint}"):
        verdict(tmp_path, schema, None, "", **terms)


PIECES = [
    *[
        "0",
        "1",
        "12",
        "31",
        "2027",
        "1403",
        "9999",
        "۵",
        "000",
        ".",
        ",",
        ":",
        "/",
        "-",
        "(",
        ")",
        "%",
        "$",
        "€",
        "٫",
        "½",
        "T",
        "Z",
        "h",
        "k",
        "M",
        "万",
        "年",
        "月",
        "日",
        "時",
        "\u200b",
        "́",
        "ﬁ",
        "İ",
        "ß",
    ],
    *[
        "one",
        "hundred",
        "and",
        "a",
        "half",
        "million",
        "past",
        "to",
        "pm",
        "March",
        "sept",
        "of",
        "this",
        "month",
        "tomorrow",
        "minus",
        "CR",
        "cents",
        "USD",
        "mil",
        "و",
    ],
    *(" ", " ", " ", "\n", "\t", "\x01"),
]


@pytest.mark.parametrize("locales", [[], ["en-US", "fa-IR"], ["fr-FR", "ja-JP"]], ids=str)
def test_no_text_breaks_a_reader(tmp_path, locales):
    kinds = {
        "name": "ß one",
        "number": "12",
        "percent": "1",
        "date": "2027-03-12",
        "time": "12:31",
        "currency": "USD",
    }
    schema = closed(**dict.fromkeys(kinds, STRING), at=STRING | {"format": "date-time"})
    claims = {kind: {"as": kind, "not_labels": ["past"]} for kind in kinds} | {"at": {}}
    project, rng = load_project(tmp_path, schema, claims=claims, locales=locales), random.Random(1)
    for _ in range(100):
        text = "".join(piece + rng.choice(["", " "]) for piece in rng.choices(PIECES, k=40))
        outcome = judge(
            project, kinds | {"at": "2027-03-12T12:31:00Z"}, sources=[note(text, written_at="2027-03-01")]
        )
        assert set(codes(outcome)) <= {"value_not_in_source"}, text
        assert all(0 <= it["start"] < it["end"] <= len(text) for it in outcome.trail[2]["found"]), text
