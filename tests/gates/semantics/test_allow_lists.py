import posixpath
import re
from urllib.parse import unquote, urlsplit

import httpx
import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from fivegate import SetupError

from support import ROOT
from support.projects import STRING, claim_of, closed, codes, judge, load_project, places, source, supported

SECTION = (ROOT / "docs/reference/contracts.md").read_text().split("## Allow-lists")[1]
TERMS = yaml.safe_load(re.search(r"```yaml\n(.*?)```", SECTION, re.DOTALL)[1])
SCHEMA = closed(manual={"type": ["string", "null"]}, attachments={"type": "array", "items": STRING})
ROWS = [line.split(" | ")[:2] for line in SECTION.splitlines() if line.startswith("| `")]
PIECES = [
    *"/./\\@#?:;%a \t\n*。／．",
    "..",
    "../",
    "%2e",
    "%2F",
    "%5c",
    "%25",
    "manuals",
    "other.example",
    ":80",
]
TAILS = st.lists(st.sampled_from(PIECES), max_size=5).map("".join)


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    return load_project(tmp_path_factory.mktemp("project"), SCHEMA, **TERMS)


@pytest.mark.parametrize(("texts", "passes"), ROWS)
def test_the_table_in_the_docs_is_true(project, texts, passes):
    for text in re.findall("`([^`]+)`", texts):
        if "://" in text:
            payload, refusal = {"manual": text}, ("url_not_allowed", "/manual")
        else:
            payload, refusal = {"attachments": ["reports/2027", text]}, ("path_not_allowed", "/attachments/1")
        assert places(judge(project, payload)) == ([] if passes == "yes" else [refusal]), text


@settings(max_examples=600)
@given(st.sampled_from(["https://docs.example.com", "https://docs.example.com/manuals/"]), TAILS)
def test_no_parser_takes_an_accepted_url_elsewhere(project, start, tail):
    if not codes(judge(project, {"manual": start + tail})):
        ours, theirs = urlsplit(start + tail), httpx.URL(start + tail)
        assert ours.hostname == theirs.host == "docs.example.com"
        for path in (unquote(unquote(ours.path)), theirs.path):
            assert (posixpath.normpath(path.replace("\\", "/")) + "/").startswith("/manuals/")


@settings(max_examples=300)
@given(TAILS)
def test_an_accepted_path_stays_inside(project, tail):
    if not codes(judge(project, {"attachments": [f"reports/2027/{tail}"]})):
        path = posixpath.normpath(unquote(f"reports/2027/{tail}").replace("\\", "/"))
        assert f"{path}/".startswith("reports/2027/")


@pytest.mark.parametrize(
    "url", ["https://*.cdn.example.com/", "https://xcdn.example.com/", "", "javascript:a"]
)
def test_a_wildcard_covers_only_subdomains(project, url):
    assert codes(judge(project, {"manual": url})) == ["url_not_allowed"]


def test_a_claim_stands_for_its_value_and_null_passes(tmp_path):
    terms = {
        "claims": {"link": {"optional": True, "value_in_source": False}},
        "urls": {"link": ["https://a.example"]},
    }
    project = load_project(tmp_path, closed(link=claim_of(STRING)), **terms)
    outcomes = [
        judge(project, payload, sources=[source("see")])
        for payload in ({}, *({"link": supported(f"https://{host}.example/x", "note")} for host in "ab"))
    ]
    assert list(map(places, outcomes)) == [[], [], [("url_not_allowed", "/link")]]


@pytest.mark.parametrize(
    ("terms", "cause"),
    [
        ({"urls": {"manuel": ["https://a.example"]}}, "did you mean 'manual'"),
        ({"urls": {"manual": ["a.example"]}}, "such as https://"),
        ({"urls": {"manual": ["https://a.example/*"]}}, "plain beginning"),
        ({"paths": {"attachments": ["a/"]}}, r"as attachments\[\*\]"),
        ({"paths": {"manual": ["../a"]}}, "plain beginning"),
    ],
)
def test_a_bad_list_names_its_cause(tmp_path, terms, cause):
    with pytest.raises(SetupError, match=rf"contract.yaml:\d+: .*{cause}"):
        load_project(tmp_path, SCHEMA, **terms)
