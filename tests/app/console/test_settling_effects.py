"""An operator settles effects, one and many, in a browser and on the command line."""

import json
import subprocess
from contextlib import closing

import pytest
import yaml

from support.console import first_link
from support.deployment import FIVEGATE, Deployment, plain_submissions
from support.waits import eventually

SIGNED = ["--operator", "sre-1", "--reason", "looked"]


@pytest.fixture(scope="module")
def running(kafka, tmp_path_factory, cmms):
    """With a system that cannot be asked, so that a doubt goes to an operator at once."""
    root = tmp_path_factory.mktemp("settling") / "project"
    with closing(Deployment(root, kafka.address, effects=True)) as deployment:
        deployment.environment["CMMS_URL"] = cmms.url
        blind = yaml.safe_load((root / "fivegate.yaml").read_text())["systems"]["cmms"] | {"ask": None}
        deployment.configure(systems={"cmms": blind}, console={"port": 0})
        deployment.start()
        deployment.first_link = first_link(
            deployment.spawn(FIVEGATE, "run", "console", stdout=subprocess.PIPE)
        )
        deployment.url = deployment.first_link.partition("/sign-in")[0]
        yield deployment
        assert "Internal error" not in deployment.log, deployment.log


def in_doubt(running, cmms, count, seed):
    """Also returns the receipt of an effect that is done."""
    cmms.fault = lambda _: 500
    doubts = running.judged(plain_submissions(count, seed))
    cmms.fault = lambda _: None
    (done,) = running.judged(plain_submissions(1, seed + 100))
    return doubts, done["receipt"]["id"]


def are_replayed_once(running, cmms, doubts):
    def told(doubt):
        return sorted(each["outcome"] for each in running.poll() if each["id"] == doubt["id"])

    whole = ["accepted", "indeterminate_effect", "rejected_effect"]
    eventually(lambda: all(told(doubt) == whole for doubt in doubts), "the replays")
    return [cmms.counts[doubt["action_key"]] for doubt in doubts] == [1] * len(doubts)


def test_in_the_console(page, running, cmms):
    doubts, anothers_id = in_doubt(running, cmms, 3, seed=1)
    page.goto(f"{running.url}/effects/{doubts[0]['ledger']['id']}")
    page.get_by_label("The system's id").fill(anothers_id)
    page.get_by_label("Reason").fill("looked")
    for finding, cause in {"done": "for another effect", "not-done": "did not happen has no id"}.items():
        page.check(f"[name=finding][value={finding}]")
        page.get_by_role("button", name="Settle").click()
        assert cause in page.inner_text("main")

    page.goto(f"{running.url}/effects")
    page.get_by_role("link", name="Settle many").click()
    page.get_by_label("Cause").select_option("server_error")
    page.get_by_label("Sent since").fill("1h")
    page.get_by_role("button", name="Preview").click()
    page.get_by_label("Submit them again").check()
    page.get_by_label("Reason").fill("an outage")
    page.get_by_role("button", name="Settle 3 as not done").click()
    assert "Settled 3 as not done, and submitted again" in page.inner_text("main")
    assert are_replayed_once(running, cmms, doubts)


def test_on_the_command_line(running, cmms):
    doubts, anothers_id = in_doubt(running, cmms, 3, seed=2)
    one = ["effects", "settle", doubts[0]["ledger"]["id"], *SIGNED, "--done", anothers_id]
    assert "for another effect" in running.command(*one, status=2).stderr
    assert "has no id" in running.command(*one, "--not-done", status=2).stderr

    many = ["effects", "settle", "--system", "cmms", "--cause", "server_error", "--since", "1h", *SIGNED]
    assert "--yes would settle 3 as not done" in running.command(*many, "--not-done").stdout
    listed = running.command(*many, "--all-done", "--yes", "--json").stdout.splitlines()
    assert [json.loads(line)["bar"] for line in listed] == ["the system gave no id for it"] * 3
    assert "Settled 3" in running.command(*many, "--not-done", "--replay", "--yes").stdout
    assert are_replayed_once(running, cmms, doubts)
