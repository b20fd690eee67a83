from datetime import timedelta

import pytest

from fivegate import SetupError

from support.projects import (
    NOW,
    STRING,
    claim_of,
    closed,
    codes,
    judge,
    load_project,
    places,
    source,
    supported,
)

SCHEMA = closed(tags={"type": "array", "items": claim_of({"type": ["string", "number"]})})
CLAIMS = {"tags[*]": {"sources": ["note"], "max_age": "1h", "value_in_source": True}}
HOUR = timedelta(hours=1)


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    return load_project(tmp_path_factory.mktemp("project"), SCHEMA, claims=CLAIMS)


@pytest.mark.parametrize(
    ("claim", "shown", "code"),
    [
        (supported("A1", "note"), source("tag A1", age=HOUR), None),
        (supported(5.0, "note"), source("5 bar"), None),
        (supported("A1", "note", quote="tag  A۱"), source("tag\nA1"), None),
        (supported("A1"), source("A1"), "no_evidence"),
        (supported("A1", "note", "other"), source("A1"), "unknown_source"),
        (supported("A1", "note"), source("B2", readers=[]), "source_forbidden"),
        (supported("A1", "note"), source("A1", tenant="south"), "source_forbidden"),
        (supported("A1", "note"), source("A1", **{"class": "email"}), "source_class"),
        (supported("A1", "note"), source("A1", age=HOUR + timedelta(seconds=1)), "source_stale"),
        (supported("A1", "note"), source("A1", age=-HOUR), "source_stale"),
        (supported("A1", "note", quote="Tag A1"), source("tag A1"), "quote_not_found"),
        (supported("A1", "note", quote=" "), source("tag A1"), "quote_not_found"),
        (supported("A1", "note"), source("A12"), "value_not_in_source"),
    ],
)
def test_a_claim_needs_a_fit_source(project, claim, shown, code):
    assert places(judge(project, {"tags": [claim]}, sources=[shown])) == ([(code, "/tags/0")] if code else [])


def test_a_source_that_is_not_cited_neither_helps_nor_harms(project):
    sources = [source("A1"), source("B2", "secret", readers=[])]
    outcome = judge(project, {"tags": [supported("A1", "note"), supported("B2", "note")]}, sources=sources)
    assert places(outcome) == [("value_not_in_source", "/tags/1")]
    assert [fragment["id"] for fragment in outcome.trail[-1]["fragments"]] == ["note"]


@pytest.mark.parametrize(
    ("tags", "text"),
    [
        ([supported(tag, "note") for tag in "cba"] * 300, f"a b c {'d' * 10**6}"),
        ([supported("a" * 100_000, "note")], "a" * 200_000),
    ],
    ids=["many claims out of order", "many near misses"],
)
def test_the_effort_of_matching_is_capped(project, tags, text):
    outcome = judge(project, {"tags": tags}, sources=[source(text)])
    assert (outcome.outcome, codes(outcome)) == ("rejected_evidence", ["limit_exceeded"])


def test_claims_in_the_texts_own_order_take_one_pass(project):
    tags = [f"A{number}" for number in range(1500)]
    text = f" {'-' * 1000} ".join(tags)
    assert codes(judge(project, {"tags": [supported(t, "note") for t in tags]}, sources=[source(text)])) == []


def test_the_trail_names_fifty_fragments_and_has_one_digest_for_the_rest(project):
    def trail(last):
        sources = [source("A1" if number < 59 else last, f"s{number}") for number in range(60)]
        tags = [supported("A1", each["id"]) for each in sources]
        return judge(project, {"tags": tags}, sources=sources).trail[2]

    one, other = trail("A1"), trail("A1, edited")
    assert (len(one["fragments"]), one["more_fragments"]["count"]) == (50, 10)
    assert one["more_fragments"]["digest"] != other["more_fragments"]["digest"]


def with_fragments(root, **columns):
    columns = dict.fromkeys(("id", "class", "document", "version", "text"), "string") | columns
    rows = [
        "tenant,id,class,document,version,retrieved_at,text,readers",
        f"north,f1,note,d,1,{NOW.isoformat()},tag A1,",
        f"north,f2,note,d,1,{NOW.isoformat()},tag A1,super-1",
        f"south,f3,note,d,1,{NOW.isoformat()},tag A1,",
    ]
    files = {
        "fivegate.yaml": {"tables": {"fragments": {"csv": "f.csv", "key": "id", "columns": columns}}},
        "f.csv": "\n".join(rows),
    }
    return load_project(
        root,
        closed(tag=claim_of(STRING)),
        claims={"tag": CLAIMS["tags[*]"]},
        fragments="fragments",
        files=files,
    )


@pytest.mark.parametrize(
    ("reference", "found"), [("f1", []), ("f2", ["source_forbidden"]), ("f3", ["unknown_source"])]
)
def test_a_reference_resolves_in_the_tenants_fragments(tmp_path, reference, found):
    project = with_fragments(tmp_path, retrieved_at="timestamp", readers="list?")
    assert codes(judge(project, {"tag": supported("A1", reference)})) == found


def test_a_table_of_fragments_needs_its_columns(tmp_path):
    with pytest.raises(SetupError, match="needs the column 'retrieved_at', as a timestamp"):
        with_fragments(tmp_path, retrieved_at="string")
