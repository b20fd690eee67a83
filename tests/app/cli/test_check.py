import json
import os
import signal
import subprocess
import sys

import pytest

from fivegate import Project
from fivegate.cli.main import main

from support.projects import submission, write_project

CHECK = [sys.executable, "-c", "from fivegate.cli.main import main; main()", "check"]


def line(title="a", **envelope):
    return json.dumps(submission({"title": title}, **envelope), ensure_ascii=False).encode()


@pytest.fixture
def check(tmp_path, monkeypatch, capfd):
    """Run `fivegate check` on some bytes, and return its exit code, output and errors."""
    monkeypatch.chdir(write_project(tmp_path))
    monkeypatch.setattr(signal, "signal", lambda *_: None)

    def run(data, *options, file="in.jsonl"):
        (tmp_path / "in.jsonl").write_bytes(data)
        monkeypatch.setattr(sys, "argv", ["fivegate", "check", *options, file])
        with pytest.raises(SystemExit) as stopped:
            main()
        return stopped.value.code, *capfd.readouterr()

    return run


def outcomes(out):
    return [(each["origin"]["offset"], each["outcome"]) for each in map(json.loads, out.split("\n")[:-1])]


@pytest.mark.parametrize("end", [b"\n", b"\r\n", b"\r"])
def test_a_file_is_read_as_people_save_it(check, end):
    data = end.join([b"\xef\xbb\xbf" + line("a\u2028b"), b"", b" \t", line(intent="t-2")])
    code, out, _ = check(data, "--json")
    assert (code, outcomes(out)) == (0, [(1, "accepted"), (4, "accepted")])


@pytest.mark.parametrize("data", [b"", b"\xef\xbb\xbf\r\n \n"])
def test_a_file_with_no_submissions_is_no_success(check, data):
    code, _, err = check(data)
    assert (code, "has no submissions" in err) == (2, True)


def test_submissions_are_held_to_the_tenants_of_raw_but_a_contracts_cases_are_not(check, tmp_path):
    (tmp_path / "fivegate.yaml").write_text("raw: {tenants: [north]}")
    _, out, _ = check(b"\n".join([line(), line(tenant="south")]), "--json")
    assert (outcomes(out), "tenant_not_allowed" in out) == (
        [(1, "accepted"), (2, "rejected_structure")],
        True,
    )
    assert Project.load(tmp_path).for_any_tenant().check(line(tenant="south")).outcome == "accepted"


def test_a_bad_line_gets_its_own_outcome(check):
    code, out, _ = check(b"\n".join([b"\xff{", b"\0", line()]), "--json")
    assert (code, outcomes(out)) == (
        1,
        [(1, "rejected_structure"), (2, "rejected_structure"), (3, "accepted")],
    )


def test_keys_are_remembered_across_batches_but_not_runs(check):
    others = [line(intent=f"other-{n}") for n in range(1000)]
    _, out, _ = check(b"\n".join([line(), *others, line(), line("b")]), "--json")
    assert outcomes(out)[-2:] == [(1002, "duplicate"), (1003, "rejected_effect")]
    assert check(line())[0] == 0


def test_a_schema_alone_needs_only_output_and_makes_no_repairs(check):
    data = b'{"output": "{}"}\n{"output": "```\\n{}\\n```"}'
    code, out, _ = check(data, "--schema", "contracts/ticket/1.0.0/schema.json")
    assert code == 1
    assert "invalid_json" in out
    assert out.endswith("1 accepted, 1 rejected_structure\n")


@pytest.mark.parametrize(
    ("data", "options", "file", "complaint"),
    [
        (b"", [], "missing.jsonl", "missing.jsonl: No such file"),
        (b"", ["--project", "contracts"], "in.jsonl", "has no contracts"),
        (b'{\n"type": 5}', ["--schema", "in.jsonl"], "in.jsonl", "in.jsonl:2: "),
        ("{}".encode("utf-16"), [], "in.jsonl", "save it as UTF-8"),
    ],
)
def test_what_cannot_run_exits_with_2(check, data, options, file, complaint):
    code, out, err = check(data, *options, file=file)
    assert (code, out) == (2, "")
    assert complaint in err


def test_indented_json_gets_a_hint(check):
    assert "one line" in check(json.dumps(submission({}), indent=2).encode())[2]


def test_model_text_cannot_drive_the_terminal(check):
    hostile = "\x1b[2J\x9b\u202e\r[red]"
    _, out, _ = check(json.dumps(submission({hostile: 1}, id=hostile)).encode())
    assert not set(out) & set("\x1b\x9b\u202e\r")
    assert r"\x1b[2J\x9b\u202e\r[red]" in out


def test_a_terminal_without_unicode_gets_escapes(tmp_path):
    command = [*CHECK, "--project", write_project(tmp_path), "-"]
    environment = {**os.environ, "PYTHONIOENCODING": "ascii"}
    done = subprocess.run(command, input=line(id="ی"), env=environment, capture_output=True, check=False)
    assert (done.returncode, done.stdout.split()[:2]) == (0, [b"accepted", rb"\u06cc"])


def test_json_stays_json_on_a_terminal_without_unicode(tmp_path):
    command = [sys.executable, "-m", "fivegate.cli", "topics", "acls", "--json", "--consumer", "User:é"]
    environment = {**os.environ, "PYTHONIOENCODING": "ascii"}
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, check=True)
    assert json.loads(done.stdout.splitlines()[-1])["principal"] == "User:é"


def test_a_pipe_gets_each_answer_before_the_next_line(tmp_path):
    command = [*CHECK, "--json", "--project", write_project(tmp_path), "-"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as process:
        for expected in ("accepted", "duplicate"):
            process.stdin.write(line() + b"\n")
            assert json.loads(process.stdout.readline())["outcome"] == expected
    assert process.returncode == 1


def test_at_gives_the_time_of_judging(check, tmp_path):
    write_project(tmp_path, rules={"closed": {"require": 'localDate(now, "UTC") == "2020-02-29"'}})
    code, out, _ = check(line(deadline="2020-03-01T00:00:00Z"), "--json", "--at", "2020-03-01T00:30:00+01:00")
    assert (code, {entry["at"] for entry in json.loads(out)["trail"]}) == (0, {"2020-02-29T23:30:00Z"})
    assert check(line())[0] == 1
    code, _, error = check(line(), "--at", "2020-02-29T12:00")
    assert (code, "--at must be" in error) == (2, True)
