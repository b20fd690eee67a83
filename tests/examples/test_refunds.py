import importlib.util
import json
import random
import shlex
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from fivegate import Project
from fivegate.reconcile.adapters import Done, Refused
from fivegate.reconcile.adapters.installed import open_adapter

from support import ROOT
from support.deployment import FIVEGATE
from support.systems import call, surroundings

EXAMPLE = ROOT / "examples/refunds"

_spec = importlib.util.spec_from_file_location("refund_cases", EXAMPLE / "cases.py")
cases = importlib.util.module_from_spec(_spec)
_spec.loader.exec_module(cases)


@pytest.fixture
def shop(tmp_path, monkeypatch):
    file = tmp_path / "the shop.db"
    with subprocess.Popen(
        [sys.executable, EXAMPLE / "services.py", file], stdout=subprocess.PIPE
    ) as services:
        line = services.stdout.readline().decode()
        services.terminate()
    monkeypatch.setenv(*shlex.split(line)[1].split("=", 1))
    with closing(sqlite3.connect(file, isolation_level=None)) as shop:
        yield shop


def check(lines, *options):
    command = [FIVEGATE, "check", "--project", EXAMPLE, "--json", *options, "-"]
    done = subprocess.run(command, input=lines, capture_output=True, text=True)
    assert done.returncode in (0, 1), done.stderr
    return [json.loads(line) for line in done.stdout.splitlines()]


def verdict(outcome):
    return outcome["outcome"], next((reason["code"] for reason in outcome["reasons"]), None)


def test_every_case_gets_its_outcome_from_the_gates(shop, tmp_path):
    command = [sys.executable, EXAMPLE / "cases.py", "--count", "40", "--expected", tmp_path / "expected"]
    outcomes = check(subprocess.check_output(command, text=True))
    expected = [json.loads(line) for line in (tmp_path / "expected").read_text().splitlines()]
    assert {each["case"] for each in expected} == set(cases.CASES)
    for outcome, each in zip(outcomes, expected, strict=True):
        needs_an_effect = each["reason"] in ("budget_exhausted", "refused_by_system")
        assert verdict(outcome) == (cases.ACCEPTED if needs_an_effect else (each["outcome"], each["reason"]))


def test_check_splits_a_response_only_when_asked(shop):
    ticket = cases.Ticket("1", shop, random.Random(1))
    refunds = [ticket.refund() for _ in range(3)]
    lines = "\n".join(json.dumps(ticket.response(*each)) for each in (refunds, refunds[::-1]))
    assert [verdict(each) for each in check(lines)] == [("rejected_structure", "multiple_payloads")] * 2
    outcomes = check(lines, "--each-call")
    assert [each["outcome"] for each in outcomes] == ["accepted"] * 3 + ["duplicate"] * 3
    assert [each["command"] for each in outcomes[:3]] == refunds


def test_the_shop_refunds_once_and_never_past_the_total(shop):
    ticket = cases.Ticket("1", shop, random.Random(1))
    refund = ticket.refund(amount_minor=10000)
    with Project.load(EXAMPLE) as project:
        options = project.settings.systems["shop"].options
    database = "sqlite:///" + shop.execute("PRAGMA database_list").fetchone()[2]
    with closing(open_adapter("sql", options | {"database": database}, surroundings())) as adapter:
        first = call(refund)
        answer = adapter.send(first)
        assert isinstance(answer, Done)
        assert (adapter.send(first), adapter.send(call(refund))) == (answer, Refused())
        assert [held.fields for held in adapter.ask(first)] == [refund | {"id": 1}]
    assert shop.execute("SELECT refunded_minor FROM orders").fetchall() == [(10000,)]
