import importlib.util
import json
import random
import shlex
import sqlite3
import subprocess
import sys
from collections import Counter
from contextlib import closing

import pytest
from typer.testing import CliRunner

from fivegate import Project, each_call
from fivegate.cli.main import app
from fivegate.reconcile.adapters import Done, Refused
from fivegate.reconcile.adapters.installed import open_adapter

from support import ROOT
from support.deployment import Deployment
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


@pytest.fixture
def check(tmp_path):
    def run(lines, *options):
        (file := tmp_path / "lines.jsonl").write_text(lines)
        command = ["check", "--project", str(EXAMPLE), "--json", *options, str(file)]
        done = CliRunner().invoke(app, command, catch_exceptions=False)
        assert done.exit_code in (0, 1), done.stderr
        return [json.loads(line) for line in done.stdout.splitlines()]

    return run


def verdict(outcome):
    return outcome["outcome"], next((reason["code"] for reason in outcome["reasons"]), None)


def test_every_case_gets_its_outcome_from_the_gates(shop, check, tmp_path):
    command = [sys.executable, EXAMPLE / "cases.py", "--count", "40", "--expected", tmp_path / "expected"]
    outcomes = check(subprocess.check_output(command, text=True))
    expected = [json.loads(line) for line in (tmp_path / "expected").read_text().splitlines()]
    assert {each["case"] for each in expected} == set(cases.CASES)
    for outcome, each in zip(outcomes, expected, strict=True):
        needs_an_effect = each["reason"] in ("budget_exhausted", "refused_by_system")
        assert verdict(outcome) == (cases.ACCEPTED if needs_an_effect else (each["outcome"], each["reason"]))


def test_check_splits_a_response_only_when_asked(shop, check):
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


@pytest.fixture(scope="module")
def running(kafka, tmp_path_factory):
    """The example at work on Kafka, and its shop."""
    root = tmp_path_factory.mktemp("refunds") / "project"
    with closing(Deployment(root, kafka.address, EXAMPLE)) as deployment:
        deployment.start_services()
        deployment.start()
        with closing(sqlite3.connect(root / ".fivegate/shop.db", isolation_level=None)) as shop:
            yield deployment, shop


def refunded(shop, ticket):
    query = "SELECT amount_minor FROM refunds WHERE order_id LIKE ? ORDER BY 1"
    return [amount for (amount,) in shop.execute(query, [f"O-{ticket.name}-%"])]


def test_every_case_gets_its_outcome_on_kafka_and_each_accepted_one_a_refund(running):
    deployment, shop = running
    submissions, expected = zip(*cases.generate(30, 7, shop), strict=True)
    outcomes = deployment.judged(submissions)
    assert [verdict(each) for each in outcomes] == [(each["outcome"], each["reason"]) for each in expected]
    made = shop.execute("SELECT action_key, CAST(id AS TEXT) FROM refunds WHERE order_id LIKE 'O-7-%'")
    accepted = [each for each in outcomes if each["outcome"] == "accepted"]
    assert dict(made) == {each["action_key"]: each["receipt"]["id"] for each in accepted}


def test_a_refund_to_a_card_is_accepted_only_once_the_provider_says_that_it_succeeded(running):
    deployment, shop = running
    submissions, expected = zip(*cases.generate(6, 8, shop, cases.CARD_CASES), strict=True)
    outcomes = deployment.judged(submissions)
    assert [verdict(each) for each in outcomes] == [(each["outcome"], each["reason"]) for each in expected]
    assert outcomes[2]["reasons"][0]["message"] == "payments refused it: expired_or_canceled_card"
    assert "expired_or_canceled_card" not in deployment.log
    assert deployment.audit().violations == []


def test_racing_refunds_keep_to_the_daily_limit_and_the_orders_total(running):
    deployment, shop = running
    day, total = (cases.Ticket(name, shop, random.Random(1)) for name in ("DAY", "TOTAL"))
    submissions = each_call(day.response(*(day.refund(amount_minor=12000) for _ in range(8))))
    order = total.order(total=15000)
    for n in range(8):
        own = {"intent": f"total-{n}", "context": {"ticket": f"total-{n}", "customer": total.customer}}
        submissions.append(total.response(total.refund(order, amount_minor=5000)) | own)
    verdicts = Counter(map(verdict, deployment.judged(submissions)))
    assert verdicts == {cases.ACCEPTED: 7, ("rejected_policy", "budget_exhausted"): 9}
    assert (refunded(shop, day), refunded(shop, total)) == ([12000] * 4, [5000] * 3)


def test_a_retry_makes_no_second_refund_and_its_key_leads_to_the_receipt(running):
    deployment, shop = running
    ticket = cases.Ticket("RETRY", shop, random.Random(1))
    a, b, c = (ticket.refund(amount_minor=amount) for amount in (100, 200, 300))
    before = len(deployment.poll())
    deployment.command("send", "--each-call", "-", input=json.dumps(ticket.response(a, b, c)))
    first = {each["id"]: each for each in deployment.wait_for(before + 3)[before:]}
    assert [verdict(each) for each in first.values()] == [cases.ACCEPTED] * 3

    retry = deployment.judged(each_call(ticket.response(c, b | {"amount_minor": 250}, a)))
    repeat = ("duplicate", "already_seen")
    assert [verdict(each) for each in retry] == [repeat, ("rejected_effect", "not_unique"), repeat]
    assert refunded(shop, ticket) == [100, 200, 300]
    shown = json.loads(deployment.command("effects", "show", retry[0]["action_key"], "--json").stdout)
    assert shown["receipt"]["id"] == first["RETRY-1#2"]["receipt"]["id"]
