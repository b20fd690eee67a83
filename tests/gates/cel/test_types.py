"""An expression works as its author meant, or does not load."""

import pytest

from fivegate import SetupError

from support.projects import STRING, closed, codes, judge, load_project

TIME, INTEGER = STRING | {"format": "date-time"}, {"type": "integer"}
SCHEMA = closed(
    start=TIME,
    end={"anyOf": [{"$ref": "#/properties/start"}, {"type": "null"}]},
    day=STRING | {"format": "date"},
    at=STRING | {"format": "time"},
    wait=STRING | {"format": "duration"},
    units=INTEGER,
    price={"type": "number"},
    either={"type": ["string", "integer"]},
    note={"type": ["string", "null"]},
    kind={"enum": ["a", "b"]},
    inner={"anyOf": [closed(note=STRING), {"type": "null"}]},
    tags={"type": "array", "items": STRING},
    lines={"type": "array", "items": closed(units=INTEGER, price={"type": "number"}, due=TIME)},
)
EARLY, LATE = "2027-03-02T10:00:00Z", "2027-03-02T09:00:00-05:00"
COLUMNS = {"id": "string", "until": "timestamp", "day": "date", "left": "integer", "note": "string?"}
FILES = {
    "fivegate.yaml": {
        "tables": {"rows": {"csv": "rows.csv", "shared": True, "key": "id", "columns": COLUMNS}}
    },
    "rows.csv": "id,until,day,left,note\nA,2027-03-02T12:00:00Z,2027-03-02,3,\n",
}
LOOKUPS = {"row": {"table": "rows", "key": "'A'"}, "nothing": {"table": "rows", "key": "'B'"}}


def load(root, rule="true", files=(), **terms):
    terms = {"rules": {"broken": {"require": rule}}, "lookups": LOOKUPS} | terms
    return load_project(root, SCHEMA, files=FILES | dict(files), **terms)


@pytest.mark.parametrize(
    ("rule", "right", "wrong"),
    [
        ("value.start < value.end", {"start": EARLY, "end": LATE}, {"start": LATE, "end": EARLY}),
        (
            "value.start != value.end",
            {"start": LATE, "end": None},
            {"start": LATE, "end": "2027-03-02t14:00:00z"},
        ),
        ("value.start < row.until", {"start": EARLY}, {"start": LATE}),
        ("value.start < context.until", {"start": EARLY}, {"start": LATE}),
        ("value.start in context.slots", {"start": LATE}, {"start": EARLY}),
        ("value.start < '2027-03-02T12:00:00Z'", {"start": EARLY}, {"start": LATE}),
        ("row.until > now && value.start < now + duration('24h')", {"start": EARLY}, {"start": LATE}),
        (
            "value.end - value.start <= duration('1h')",
            {"start": EARLY, "end": EARLY},
            {"start": EARLY, "end": LATE},
        ),
        (
            "value.start + duration('3h') < timestamp('2027-03-02T14:00:00Z')",
            {"start": EARLY},
            {"start": LATE},
        ),
        ("value.start.getHours('UTC') < 12", {"start": EARLY}, {"start": LATE}),
        ("localHour(value.start, 'UTC') < 12.0", {"start": EARLY}, {"start": LATE}),
        ("value.lines.all(l, l.due < row.until)", {"lines": [{"due": EARLY}]}, {"lines": [{"due": LATE}]}),
        ("value.start.startsWith('2027-03-02T09')", {"start": LATE}, {"start": EARLY}),
        ("value.day <= row.day", {"day": "2027-03-02"}, {"day": "2027-03-03"}),
        ("value.units * value.price <= 3", {"units": 2, "price": 1.5}, {"units": 3, "price": 1.5}),
        ("value.price / row.left < context.one", {"price": 2}, {"price": 3}),
        ("value.units / 2 == 1", {"units": 3}, {"units": 4}),
        (
            "sum(value.lines.map(l, l.units * l.price)) == 3",
            {"lines": [{"units": 2, "price": 1.5}]},
            {"lines": []},
        ),
        ("value.?note.orValue('') != ''", {"note": "late"}, {"note": None}),
        ("value.?inner.?note.orValue('') != ''", {"inner": {"note": "a"}}, {"inner": None}),
        ("value.?note.hasValue()", {"note": ""}, {"note": None}),
        ("has(value.note)", {"note": ""}, {"note": None}),
        ("has(value.inner.note)", {"inner": {"note": "a"}}, {"inner": None}),
        ("has(value.note) && value.note == null", {"note": None}, {}),
        ("row.?note.orValue('a') == nothing.?note.orValue(value.kind)", {"kind": "a"}, {"kind": "b"}),
        ("value.either == 1", {"either": 1}, {"either": "1"}),
    ],
)
def test_it_works_as_meant(tmp_path, rule, right, wrong):
    project = load(tmp_path, rule)
    context = {"until": "2027-03-02T12:00:00Z", "slots": ["2027-03-02T14:00:00Z", None], "one": 1}
    assert [codes(judge(project, each, context=context)) for each in (right, wrong)] == [[], ["broken"]]


@pytest.mark.parametrize(
    ("rule", "complaint"),
    [
        ("row.day > now", "localDate"),
        ("value.day < value.start", "localDate"),
        ("value.day == value.start", "never equals"),
        ("value.start >= '2027-03-01'", "localDate"),
        ("timestamp(value.day) > now", "T00:00:00Z"),
        ("value.day - row.day > duration('0s')", "T00:00:00Z"),
        ("value.at < '12:00:00Z'", "as text"),
        ("value.wait < 'PT5H'", "as text"),
        ("duration(value.wait) < duration('5h')", "ISO duration"),
        ("now + duration('7d') > now", "'7d'"),
        ("localHour(now, 'Mars/Base') > 0.0", "Mars/Base"),
        ("value.note.matches('(')", "regular expression"),
        ("value.units != '5'", r"value.units \(an integer\) never equals '5' \(text\); convert"),
        ("value.note > 5", "convert one"),
        ("value.units in ['1', '2']", "never equals"),
        ("value.units in value.tags", "never equals"),
        ("value.kind in ['a', 'c']", "is never 'c'"),
        ("value.?note != value.kind", "orValue"),
        ("value.price % 2 == 0", "does not work on"),
        ("value.units.startsWith('1')", "does not work on"),
        ("size(value.units) > 0", "does not work on"),
        ("value.note && true", "true or false"),
        ("value.note", "true or false"),
        ("value.note.all(c, true)", "no items"),
        ("sum(value.tags) > 0", "added up"),
        ("value.lines.filter(l, true).all(l, l.unit > 0)", "did you mean 'units'"),
        ("size(value.tags) * 1.5 > 1.0", r"double\(\)"),
    ],
)
def test_or_it_stops_the_load_with_its_line_and_remedy(tmp_path, rule, complaint):
    with pytest.raises(SetupError, match=rf"contract.yaml:9: rules.broken.require: .*{complaint}"):
        load(tmp_path, rule)


def test_a_key_of_another_type_does_not_load(tmp_path):
    with pytest.raises(SetupError, match=r"value.units is never of the type of 'id'.*string\(\)"):
        load(tmp_path, lookups={"row": {"table": "rows", "key": "value.units"}})


def test_a_command_keeps_its_bytes(tmp_path):
    command = {"start": "value.start", "units": "value.units", "note": "has(value.note) ? value.note : ''"}
    outcome = judge(load(tmp_path, effect={"command": command}), {"start": LATE, "units": 2, "note": None})
    assert repr(outcome.command) == repr({"start": LATE, "units": 2, "note": None})
    with pytest.raises(SetupError, match=r"value.note can be null"):
        load(tmp_path, effect={"command": {"note": "value.?note.orValue('')"}})


def test_a_policy_has_the_types_of_the_command(tmp_path):
    def with_policy(when):
        policy = {"policies/p.yaml": {"revision": 1, "allow": {"it": {"when": when}}}}
        return load(
            tmp_path,
            files=policy,
            policy="p",
            effect={"command": {"a": "value.start", "b": "timestamp(value.end)"}},
        )

    assert codes(judge(with_policy("command.a < command.b"), {"start": LATE, "end": EARLY})) == [
        "not_permitted"
    ]
    with pytest.raises(SetupError, match=r"p.yaml.*command.b \(a date-time\)"):
        with_policy("command.b > 5")
