"""The chain on the real broker: approve, generate, check, approve, attach."""

import copy
import json
from contextlib import closing
from datetime import UTC, datetime

import httpx

from fivegate.schemas.values import digest

from support.deployment import Deployment
from support.images import stored_file
from support.sales_cards import EXAMPLE, cases
from support.waits import eventually

CARD, ATTACHMENT = "follow-up-card@1.0.0", "card-attachment@1.0.0"


def outcome_of(deployment, contract, intent, name):
    def found():
        wanted = (contract, intent, name)
        return [o for o in deployment.poll() if (o["contract"], o["intent"], o["outcome"]) == wanted]

    (outcome,) = eventually(found, f"{name} for {intent} under {contract}")
    return outcome


def approve(deployment, contract, intent, reviewer="manager-1", status=0):
    request = outcome_of(deployment, contract, intent, "review")["trail"][-1]["request"]["id"]
    # The queue follows the topic.
    eventually(lambda: request in deployment.command("review", "list", "--json").stdout)
    return deployment.command(
        "review", "approve", request, "--as", reviewer, "--reason", "seen", status=status
    )


def shown(deployment, submission):
    environment = deployment.environment
    url = f"{environment['CRM_URL']}/tenants/north/actions/{submission['context']['action']}"
    headers = {"authorization": f"Bearer {environment['CRM_TOKEN']}"}
    return httpx.get(url, headers=headers, trust_env=False).json()["card"]


def test_an_edited_card_is_attached_and_the_first_is_superseded(kafka, tmp_path):
    with closing(Deployment(tmp_path / "project", kafka.address, EXAMPLE)) as deployment:
        deployment.start_services()
        deployment.start()
        deployment.command("budget", "set", "images", 1_000_000, "--tenant", "north")
        ((original, _),) = cases.generate(1, 1, datetime.now(UTC), deployment.root)
        assert original["tenant"] == "north"
        original["context"]["quality"] = "medium"
        edit = copy.deepcopy(original)
        cases.edit(edit)
        first, second = original["intent"], edit["intent"]

        deployment.send([original])
        assert "not a sales manager" in approve(deployment, CARD, first, "rep-2", status=2).stderr
        approve(deployment, CARD, first)
        unwanted = outcome_of(deployment, ATTACHMENT, first, "review")
        deployment.send([edit])
        approve(deployment, CARD, second)
        wanted = outcome_of(deployment, ATTACHMENT, second, "review")
        assert shown(deployment, original) is None

        approve(deployment, ATTACHMENT, second)
        attached = outcome_of(deployment, ATTACHMENT, second, "accepted")
        assert "an edit has superseded" in approve(deployment, ATTACHMENT, first, status=2).stderr
        card = shown(deployment, original)
        assert (card["id"], card["asset"]) == (attached["receipt"]["id"], wanted["command"]["asset"])
        kept = unwanted["command"]["digest"]
        assert digest(stored_file(deployment.root, kept).read_bytes()) == kept

        (balance,) = json.loads(deployment.command("budget", "show", "--json").stdout)["balances"]
        assert (balance["spent"], balance["reserved"]) == (2 * 50_000, 0)

        # A producer cannot skip the first contract, even with a true asset.
        forged = json.loads(wanted["submission"]["text"]) | {"id": "forged", "intent": "forged"}
        deployment.send([forged])
        refusal = outcome_of(deployment, ATTACHMENT, "forged", "rejected_semantics")
        assert [reason["code"] for reason in refusal["reasons"]] == ["not_chained"]
