"""Five running gates, and what goes in and comes out of them."""

import base64
import hashlib
import json
import os
import shutil
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest

from support.deployment import Deployment, plain_submissions
from support.maintenance import cases
from support.waits import eventually

MIB = 2**20
CONTRACT = "contracts/maintenance-triage/1.0.0"


@pytest.fixture(scope="module")
def running(kafka, tmp_path_factory):
    with closing(Deployment(tmp_path_factory.mktemp("flow") / "project", kafka.address)) as deployment:
        deployment.start()
        yield deployment


def first_reason(outcome):
    return outcome["reasons"][0]["code"] if outcome["reasons"] else None


def test_every_case_gets_its_outcome_and_the_same_as_from_check(running):
    submissions, expected = zip(*cases.generate(400, 11, datetime.now(UTC), 0.8, cases.CASES), strict=True)
    outcomes = running.judged(submissions)
    assert [(o["outcome"], first_reason(o)) for o in outcomes] == [
        (e["outcome"], e["reason"]) for e in expected
    ]

    lines = "".join(json.dumps(submission) + "\n" for submission in submissions)
    offline = running.command("check", "--json", "-", input=lines, status=1).stdout.splitlines()

    def comparable(outcome):
        trail = [{k: v for k, v in entry.items() if k != "at"} for entry in outcome["trail"]]
        same = ("outcome", "gate", "reasons", "payload", "repairs", "command", "action_key", "submission")
        return {key: outcome[key] for key in same}, trail

    assert list(map(comparable, outcomes)) == [comparable(json.loads(line)) for line in offline]


def test_an_outcome_keeps_the_key_and_traceparent_and_accepted_holds_no_source(running):
    (submission,) = plain_submissions(1, seed=12)
    submission["sources"][0]["text"] += " for-its-readers-only"
    traceparent = b"00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01"
    before = len(running.poll())
    running.produce(json.dumps(submission), key=b"\xff\x00", headers={"traceparent": traceparent})
    running.producer.flush()
    outcome = running.wait_for(before + 1)[-1]
    assert outcome["outcome"] == "accepted"
    assert outcome["message"].key() == base64.b64decode(outcome["key_base64"]) == b"\xff\x00"
    assert outcome["message"].headers() == [("traceparent", traceparent)]
    assert b"for-its-readers-only" not in outcome["message"].value()


def test_awkward_records_each_get_an_outcome_and_stop_nothing(running):
    good = [json.dumps(submission).encode() for submission in plain_submissions(6, seed=13)]
    last_year = int((datetime.now(UTC) - timedelta(days=365)).timestamp() * 1000)
    oversize = b'{"output": "' + os.urandom(3 * MIB).hex().encode() + b'"}'
    records = [
        (None, {}, "bad_envelope"),
        (b"", {}, "bad_envelope"),
        (b'{"output": "\xff\xfe"}', {}, "bad_envelope"),
        (b"\x01" * (4 * MIB), {}, "bad_envelope"),
        (good[0], {"headers": [("traceparent", b"\xff\x00"), ("empty", None)]}, None),
        (good[1], {"headers": [(b"\xff\xfe", b"a name that is not UTF-8")]}, None),
        (good[2], {"timestamp": last_year}, None),
        (oversize, {}, "limit_exceeded"),
        (good[3], {"key": os.urandom(7 * MIB)}, "limit_exceeded"),
        (good[4], {}, None),
    ]
    before = len(running.poll())
    for value, options, _ in records:
        running.produce(value, partition=0, **options)
    running.producer.flush()
    outcomes = sorted(running.wait_for(before + len(records))[before:], key=lambda o: o["origin"]["offset"])

    assert [first_reason(outcome) for outcome in outcomes] == [reason for _, _, reason in records]
    assert base64.b64decode(outcomes[2]["submission"]["base64"]) == records[2][0]
    assert outcomes[7]["submission"] == {
        "digest": hashlib.sha256(oversize).hexdigest(),
        "length": len(oversize),
        "text": oversize[:1024].decode(),
        "base64": None,
        "whole": False,
        "envelope": None,
        "bare": False,
    }


def test_a_submission_at_the_limit_passes_whole_and_is_rejected_whole(running):
    passing, failing = plain_submissions(2, seed=14)
    failing["actor"] = "nobody"
    for submission in (passing, failing):
        room = 4 * MIB - len(json.dumps(submission))
        submission["sources"][1]["text"] += " " + '"' * ((room - 1) // 2)
    accepted, rejected = running.judged([passing, failing])
    assert (accepted["outcome"], rejected["outcome"]) == ("accepted", "rejected_policy")
    # As text, each quote would be escaped again, and the outcome would not fit its topic.
    assert json.loads(base64.b64decode(rejected["submission"]["base64"])) == failing


def test_a_stranger_on_an_internal_topic_gets_an_outcome(running):
    before = len(running.poll())
    for topic in ("passed.semantics", "passed.policy"):
        running.produce(b"\xc3\x01 not ours", topic=topic)
    running.producer.flush()
    outcomes = running.wait_for(before + 2)[before:]
    assert {(o["outcome"], first_reason(o)) for o in outcomes} == {
        ("rejected_evidence", "internal_error"),
        ("rejected_effect", "internal_error"),
    }


def test_a_changed_row_is_seen_by_the_next_batch(running):
    before, after = (submission | {"actor": "newcomer"} for submission in plain_submissions(2, seed=15))
    assert running.judged([before])[0]["outcome"] == "rejected_policy"
    with (running.root / "tables/actors.csv").open("a") as table:
        table.write(f"{after['tenant']},newcomer,technician,{after['context']['site']},0\n")
    assert running.judged([after])[0]["outcome"] == "accepted"


def test_running_workers_pick_up_a_new_version_and_a_retry_under_it_is_a_duplicate(running):
    (first,) = plain_submissions(1, seed=16)
    retry = first | {"id": "retry", "contract": "maintenance-triage@1.1.0"}
    assert [o["outcome"] for o in running.judged([first, retry])] == ["accepted", "rejected_structure"]

    shutil.copytree(running.root / CONTRACT, running.root / "contracts/maintenance-triage/1.1.0")
    running.edit("contracts/maintenance-triage/1.1.0/contract.yaml", "version: 1.0.0", "version: 1.1.0")
    assert running.command("publish").stdout == "Published contract maintenance-triage@1.1.0\n"
    (outcome,) = running.judged([retry])
    assert (outcome["outcome"], outcome["duplicate_of"]["id"]) == ("duplicate", first["id"])


def test_what_is_published_never_changes_but_its_comments_may(running):
    running.edit(f"{CONTRACT}/contract.yaml", "risk: high", "risk: high  # and so it stays")
    assert running.command("publish").stdout == "Nothing new to publish\n"
    running.edit(f"{CONTRACT}/contract.yaml", "risk: high", "risk: low")
    refusal = running.command("publish", status=2).stderr
    running.edit(f"{CONTRACT}/contract.yaml", "risk: low", "risk: high")
    assert "maintenance-triage@1.0.0 is already published with other content" in refusal


def test_a_published_contract_that_does_not_load_fails_only_its_own_records(running):
    running.produce(b'{"id": "broken"}', topic="contracts", key="contract/broken@1.0.0")
    running.produce(b"an overwrite", topic="contracts", key="contract/maintenance-triage@1.0.0")
    running.producer.flush()
    broken, good = plain_submissions(2, seed=17)
    outcomes = running.judged([broken | {"contract": "broken@1.0.0"}, good])
    assert [first_reason(outcome) for outcome in outcomes] == ["internal_error", None]


def test_a_higher_policy_revision_holds_from_the_next_record(running):
    allowed, revoked = plain_submissions(2, seed=18)
    assert running.judged([allowed])[0]["outcome"] == "accepted"
    running.edit("policies/maintenance.yaml", "revision: 1", "revision: 2")
    running.edit(
        "policies/maintenance.yaml",
        "deny:\n",
        f"deny:\n  on_leave:\n    when: intent == '{revoked['intent']}'\n",
    )
    running.command("publish")
    (outcome,) = running.judged([revoked])
    assert (first_reason(outcome), outcome["trail"][-1]["revision"]) == ("on_leave", 2)


def test_send_tail_and_status(running):
    (submission,) = plain_submissions(1, seed=19)
    path = running.root / "saved.jsonl"
    path.write_bytes(b"\xef\xbb\xbf" + json.dumps(submission).encode() + b"\r\n\r\nnot json")
    before = len(running.poll())
    assert running.command("send", path).stdout == f"Sent 2 to {running.prefix}raw\n"
    outcomes = {o["outcome"]: o for o in running.wait_for(before + 2)[before:]}
    assert outcomes["accepted"]["key"] == submission["intent"]
    assert outcomes["rejected_structure"]["submission"]["text"] == "not json"

    tailed = running.command("tail", "accepted", "--no-follow", "--json").stdout.splitlines()
    accepted = [o["id"] for o in running.outcomes if o["outcome"] == "accepted"]
    assert sorted(json.loads(line)["id"] for line in tailed) == sorted(accepted)
    idle = {"workers": 1, "lag": 0, "waiting": 0}
    eventually(lambda: all(gate == idle for gate in running.status()["gates"].values()))
    assert sum(running.status()["outcomes"].values()) == len(running.outcomes)
    assert "bad_envelope" in running.command("status").stdout


def test_no_payload_or_source_reaches_the_log(running):
    (submission,) = plain_submissions(1, seed=20)
    running.judged([submission | {"output": "private-marker", "format": "text"}])
    assert "Reading " in running.log
    assert "private-marker" not in running.log
    assert submission["sources"][0]["text"] not in running.log
