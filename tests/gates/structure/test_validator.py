import json
import socket

import pytest

from fivegate import Project, SetupError
from fivegate.gates.structure.validator import STANDARD_FORMATS

from support.projects import STRING, closed, codes, places

DIALECTS = [
    *(f"http://json-schema.org/draft-0{number}/schema#" for number in (4, 6, 7)),
    *(f"https://json-schema.org/draft/{date}/schema" for date in ("2019-09", "2020-12")),
]
WELL_FORMED = {
    "date": "2028-02-29",
    "date-time": "2027-01-31T09:00:00+03:30",
    "duration": "P1DT2H",
    "email": "a@example.com",
    "hostname": "example.com",
    "idn-email": "ü@example.com",
    "idn-hostname": "ü.example",
    "ipv4": "192.0.2.1",
    "ipv6": "::1",
    "iri": "urn:x:ü",
    "iri-reference": "/ü",
    "json-pointer": "/a",
    "regex": "^(?=a)a+$",
    "relative-json-pointer": "0/a",
    "time": "09:00:00Z",
    "uri": "urn:x:y",
    "uri-reference": "/a",
    "uri-template": "/{a}",
    "uuid": "123e4567-e89b-12d3-a456-426614174000",
}


def check(schema, payload):
    return Project.for_schema(schema).check({"output": json.dumps(payload)})


@pytest.mark.parametrize("dialect", DIALECTS)
def test_every_standard_format_is_asserted(dialect):
    schema = {"$schema": dialect, **closed(**{name: {"format": name} for name in STANDARD_FORMATS})}
    assert codes(check(schema, WELL_FORMED)) == []
    outcome = check(schema, dict.fromkeys(WELL_FORMED, "\\ ({%~"))
    assert {reason.path[1:] for reason in outcome.reasons} == STANDARD_FORMATS


def test_formats_are_asserted_in_an_embedded_older_schema():
    older = {"$schema": DIALECTS[2], "$id": "urn:older", "format": "uuid"}
    assert codes(check(closed(a=older), {"a": "x"})) == ["schema_violation"]


@pytest.mark.parametrize("beside", [{}, {"pattern": "(?=x)"}], ids=["alone", "beside lookaround"])
@pytest.mark.parametrize(
    ("pattern", "text", "matches"),
    [
        (r"\bfoo\b", "éfooé", True),
        (r"\bfoo\b", "afoo", False),
        (r"^a\Bé", "aé", False),
        (r"^a\Bb", "ab", True),
        (r"^[\b]\\b$", "\b\\b", True),
        (r"^\d$", "۱", False),
        (r"^[^\d]$", "۱", True),
        (r"^\w$", "é", False),
        (r"^\s$", "\ufeff", True),
        (r"^\s$", "\x85", False),
        ("^a$", "a\n", False),
        ("^.$", "\r", False),
        ("^.$", "😀", True),
        (r"^\p{L}$", "é", True),
        (r"^.{1,5000}$", "é", True),
        (r"(?<!x)\bfoo", "éfoo", True),
        (r"^(a)\1\d$", "aa۱", False),
    ],
)
def test_patterns_follow_ecma_262(pattern, text, matches, beside):
    by_value = closed(a={"pattern": pattern}, b=beside)
    by_key = {**closed(b=beside), "patternProperties": {pattern: {}}}
    assert (check(by_value, {"a": text}).outcome == "accepted") == matches
    assert (check(by_key, {text: 1}).outcome == "accepted") == matches


def test_a_reference_is_never_fetched(tmp_path):
    (tmp_path / "other.json").write_text("{}")
    with socket.create_server(("127.0.0.1", 0)) as server:
        for address in (f"http://127.0.0.1:{server.getsockname()[1]}/s", (tmp_path / "other.json").as_uri()):
            with pytest.raises(SetupError, match="nothing is fetched"):
                Project.for_schema({"$ref": address})
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


@pytest.mark.parametrize(
    ("schema", "complaint"),
    [
        ({"type": "STRING"}, "is not one of .*'string'"),
        ({"pattern": "("}, "not an ECMA-262 pattern"),
        (
            {"$schema": "https://json-schema.org/draft-07/schema"},
            "must be one of .*http://json-schema.org/draft-07",
        ),
        ({"maximum": 10**30}, "plain JSON"),
        ({"const": "\ud800"}, "plain JSON"),
    ],
)
def test_a_bad_schema_is_explained(schema, complaint):
    with pytest.raises(SetupError, match=complaint):
        Project.for_schema(schema)


def test_every_violation_is_placed_even_inside_a_nullable_field():
    schema = closed(a={"anyOf": [closed(b=STRING), {"type": "null"}]})
    outcome = check(schema, {"a": {"b": 1}, "x/y": 1})
    assert sorted(path for _, path in places(outcome)) == ["/a/b", "/x~1y"]


def test_a_payload_full_of_violations_gets_few_reasons():
    strings = {"type": "array", "items": STRING}
    assert len(check(strings, [1] * 100).reasons) == 20
    assert places(check(strings, [1] * 20_000)) == [("schema_violation", "/0")]
    assert places(check({"anyOf": [strings, STRING]}, [1] * 20_000)) == [("schema_violation", "")]
