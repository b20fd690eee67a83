"""One deployment of five gates, with no system of record, serves every test here."""

import json
import re
from contextlib import closing
from datetime import date

import pytest
from pydantic import BaseModel

from fivegate.clients import Subscriber, Unreadable, subscriber

from support.calls import CARD, HISTORIES, TOOLS, response, split, told
from support.deployment import Deployment
from support.projects import write_project
from support.waits import PATIENCE_SECONDS, eventually


@pytest.fixture(scope="module")
def running(kafka, tmp_path_factory):
    folder = tmp_path_factory.mktemp("calls")
    source = write_project(folder / "source", CARD, structure=TOOLS, files={"fivegate.yaml": {}})
    with closing(Deployment(folder / "project", kafka.address, source)) as deployment:
        deployment.configure(kafka={"servers": kafka.address})
        deployment.start()
        yield deployment


def test_calls_in_different_partitions_are_told_what_check_tells_them(running):
    for turn in range(max(map(len, HISTORIES.values()))):
        steps = {name: history[turn] for name, history in HISTORIES.items() if turn < len(history)}
        sent = {name: split(*calls, intent=name, id=f"{name} {turn}") for name, (calls, _) in steps.items()}
        outcomes = iter(running.judged(one for each in sent.values() for one in each))
        for name, (calls, expected) in steps.items():
            its = [next(outcomes) for _ in calls]
            results = [told(each["outcome"], [reason["code"] for reason in each["reasons"]]) for each in its]
            assert " ".join(results) == expected, name
            assert [each["tool"] for each in its] == [tool for tool, _ in calls]
            assert all(each["action_key"] for each in its)
    assert len({each.partition() for each in running.records("keys")}) == 2


def test_the_mark_of_a_replay_is_believed_only_on_resubmissions(running):
    before, header = len(running.poll()), {"fivegate-replay-of": "raw:0:0"}
    for topic in ("raw", "resubmissions"):
        running.produce(json.dumps(response(("freeze", {}), id=topic)).encode(), topic, headers=header)
    running.producer.flush(PATIENCE_SECONDS)
    marks = {each["id"]: each["replay_of"] for each in running.wait_for(before + 2)[before:]}
    assert marks == {"raw": None, "resubmissions": "raw:0:0"}


class Dated(BaseModel):
    card: str
    note: date


def test_a_subscriber_passes_over_a_record_but_a_wrong_model_loses_none(running, caplog, monkeypatch):
    def subscribe(model):
        return Subscriber("ticket", ">=1", model, group="dates", deployment=running.root)

    class Wrong(BaseModel):
        card: int

    # One at a time and with one key, so that they keep their order.
    notes = {"year 0": "0000-01-01", "sound": "2027-01-01"}
    for card, note in notes.items():
        running.produce(
            json.dumps(response(("freeze", {"card": card, "note": note}), intent=card)).encode(), key="k"
        )
        running.wait_for(len(running.outcomes) + 1)
    with monkeypatch.context() as patch, subscribe(Wrong) as reader:
        patch.setattr(subscriber, "_MAX_PASSED_OVER", 1)
        with pytest.raises(Unreadable, match="/card"):
            reader.poll(PATIENCE_SECONDS)
    (passed_over,) = re.findall(r"record: (\S+),", caplog.text)
    caplog.clear()
    with subscribe(Dated) as reader:
        assert reader.poll(PATIENCE_SECONDS).payload.card == "sound"
        eventually(lambda: reader.poll(0.1) or f"record: {passed_over}," in caplog.text)
    (origin,) = (each["origin"] for each in running.outcomes if each["intent"] == "year 0")
    assert "{topic}:{partition}:{offset},".format(**origin) in caplog.text
    assert "0000-01-01" not in caplog.text
