import json
import runpy
from contextlib import closing
from datetime import UTC, datetime

import httpx
import pytest

from fivegate import Project
from fivegate.schemas.records.record import Arrival, Origin

from support import ROOT
from support.deployment import Deployment
from support.projects import NOW, places

EXAMPLE = ROOT / "examples/invoices"
cases = runpy.run_path(str(EXAMPLE / "cases.py"))


@pytest.fixture(scope="module")
def project():
    return Project.load(EXAMPLE)


def test_every_case_gets_its_outcome_and_no_other_reason(project):
    generated = list(cases["generate"](60, 0, NOW, 0.7, cases["CASES"]))
    arrivals = [
        Arrival(Origin("t", 0, n), NOW, json.dumps(each).encode()) for n, (each, _) in enumerate(generated)
    ]
    for outcome, (_, expected) in zip(project.check_batch(arrivals, {}, NOW), generated, strict=True):
        # Only the ledger knows that an invoice is not unique.
        if expected["reason"] in (None, "not_unique"):
            assert outcome.outcome == "accepted", expected["case"]
        else:
            assert outcome.outcome == expected["outcome"], expected["case"]
            assert places(outcome) == [(expected["reason"], expected["path"])], expected["case"]


def test_the_command_has_each_lines_values_and_product(project):
    lines = [cases["Line"]("BLT-101", 2, 62_500), cases["Line"]("OIL-102", 1, 500)]
    invoice = cases["Invoice"]("scan-1", "north", "IR000000104", "IRR", "Inv-1", lines, NOW).submission()
    assert "۱٬۲۵۰٫۰۰" in invoice["sources"][-1]["text"]
    assert project.check(invoice, now=NOW).command == {
        "company": "north",
        "vendor": "v-north-4",
        "number": "Inv-1",
        "currency": "IRR",
        "lines": [
            {"sku": "BLT-101", "ledger_account": "fasteners", "quantity": 2, "amount": 125_000},
            {"sku": "OIL-102", "ledger_account": "consumables", "quantity": 1, "amount": 500},
        ],
        "tax": 25_100,
        "total": 150_600,
    }


def posted(environment):
    with httpx.Client(base_url=environment["ERP_URL"], trust_env=False) as erp:
        assert erp.get("/invoices").status_code == 401
        client = ("fivegate", environment["ERP_SECRET"])
        token = erp.post("/token", data={"grant_type": "client_credentials"}, auth=client).json()[
            "access_token"
        ]
        return erp.get("/invoices", headers={"Authorization": f"Bearer {token}"}).json()["items"]


def test_on_kafka_the_erp_gets_each_accepted_invoice_once_and_no_other(kafka, tmp_path):
    generated = list(cases["generate"](len(cases["CASES"]) + 5, 1, datetime.now(UTC), 0.2, cases["CASES"]))
    submissions, expectations = zip(*generated, strict=True)
    # Of two intents for one invoice either could win, so the second waits for the first.
    rivals = [expected["reason"] for expected in expectations].index("not_unique")
    with closing(Deployment(tmp_path / "project", kafka.address, EXAMPLE)) as deployment:
        deployment.start_services()
        deployment.start()
        outcomes = deployment.judged(submissions[:rivals]) + deployment.judged(submissions[rivals:])
        held = posted(deployment.environment)

    for outcome, expected in zip(outcomes, expectations, strict=True):
        reasons = [(reason["code"], reason["path"]) for reason in outcome["reasons"]]
        wanted = [(expected["reason"], expected["path"])] if expected["reason"] else []
        assert (outcome["outcome"], reasons) == (expected["outcome"], wanted), expected["case"]
    accepted = {each["receipt"]["id"]: each["command"] for each in outcomes if each["outcome"] == "accepted"}
    assert sorted(invoice["id"] for invoice in held) == sorted(accepted)
    for invoice in held:
        command = accepted[invoice["id"]]
        assert invoice["number"] == command["number"].upper() != command["number"]
        assert [line["amount"] for line in invoice["lines"]] == [line["amount"] for line in command["lines"]]
