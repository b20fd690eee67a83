"""`contract compile` and `contract diff`, from the command line."""

import json

from support.maintenance import EXAMPLE
from support.projects import STRING, closed, write_project


def test_compile_prints_the_schema_and_what_is_left(fivegate):
    ran = fivegate(
        f"contract compile maintenance-triage@1.0.0 --provider anthropic --json --project {EXAMPLE}"
    )
    printed = json.loads(ran.out)
    assert "maxLength" not in printed["schema"]["properties"]["summary"]
    left = [(each["path"], each["keyword"]) for each in printed["enforced_by_gate"]]
    assert ("/properties/summary", "maxLength") in left


def test_compile_names_the_cause(fivegate, tmp_path):
    write_project(tmp_path, {"type": "array", "items": STRING})
    code, out, err = fivegate("contract compile ticket --provider openai --json")
    assert (code, out, "ticket@1.0.0 does not compile for openai" in err) == (2, "", True)
    assert "did you mean 'openai'" in fivegate("contract compile ticket --provider opnai").err
    assert "did you mean 'ticket@1.0.0'" in fivegate("contract compile ticket@1.0.1 --provider openai").err


def test_diff_fails_only_on_a_breaking_change(fivegate, tmp_path):
    write_project(tmp_path)
    write_project(tmp_path, closed(title=STRING, note=STRING), version="1.9.0")
    write_project(tmp_path, closed(title=STRING | {"maxLength": 5}), version="1.10.0")
    assert fivegate("contract diff ticket@1.0.0 ticket@1.9.0").code == 0
    ran = fivegate("contract diff ticket@1.0.0 ticket --json")
    printed = json.loads(ran.out)
    assert (ran.code, printed["new"], printed["producers"]) == (1, "ticket@1.10.0", "breaking")
    assert [change["path"] for change in printed["changes"]] == ["payload.title"]
