"""Reviews, retries, edits and budgets, as users meet them: on the broker, and from the command line.

Each runs on one database. The tests of the ledger and of reviews run on both.
"""

import json

from fivegate import Project

from support.maintenance import drafted
from support.waits import eventually

CONTRACT = "contracts/maintenance-triage/1.0.0/contract.yaml"


def shutdown(draft):
    draft.shutdown("technician")


def major(draft):
    draft.output["severity"]["value"] = "major"


def told(outcome):
    return "/".join([outcome["outcome"], *(reason["code"] for reason in outcome["reasons"][:1])])


def listed(deployment, *command):
    return [json.loads(line) for line in deployment.command(*command, "--json").stdout.splitlines()]


def next_outcome(deployment, action):
    before = len(deployment.poll())
    action()
    return deployment.wait_for(before + 1)[before]


def test_reviews(deploy, cmms, postgres_url):
    deployment = deploy(postgres_url)
    deployment.start()
    proposals = [drafted(name, shutdown) for name in ("approved", "denied")]
    assert {told(each) for each in deployment.judged(proposals)} == {"review/needs_supervisor"}
    queue = eventually(lambda: len(found := listed(deployment, "review", "list")) == 2 and found)
    requests = {each["intent"]: each for each in queue}
    approve = ["review", "approve", requests["approved"]["id"], "--reason", "agreed", "--as"]
    assert "not a supervisor of tehran-1" in deployment.command(*approve, "super-2", status=2).stderr

    rivals = [deployment.begin_command(*approve, "super-1") for _ in range(2)]
    # The same decision twice is one decision.
    assert [end().returncode for end in rivals] == [0, 0]
    accepted = deployment.wait_for(3)[2]
    assert (told(accepted), accepted["replay_of"]) == ("accepted", requests["approved"]["origin"])
    assert accepted["trail"][3]["decision"]["reviewer"] == "super-1"
    assert [order["action"] for order in cmms.orders] == ["shutdown"]

    deny = ["review", "deny", requests["denied"]["id"], "--reason", "not this week", "--as", "super-1"]
    denied = next_outcome(deployment, lambda: deployment.command(*deny))
    assert told(denied) == "rejected_policy/review_denied"
    assert listed(deployment, "review") == []
    assert len(cmms.orders) == 1


def test_retries_budgets_edits_revocation_and_operators(deploy, cmms, postgres_url, monkeypatch):
    deployment = deploy(postgres_url, patience="1s")
    deployment.edit(
        CONTRACT, "  system: cmms\n", "  system: cmms\n  budgets: {orders: {amount: 1, period: year}}\n"
    )
    deployment.start()

    assert told(*deployment.judged([drafted("a")])) == "rejected_policy/budget_exhausted"
    deployment.command("budget", "set", "orders", "100", "--tenant", "north")
    cmms.fault = lambda _: 422
    assert told(*deployment.judged([drafted("a")])) == "rejected_effect/refused_by_system"
    cmms.fault = lambda _: None
    (accepted,) = deployment.judged([drafted("a", major)])
    assert (told(accepted), accepted["receipt"]["id"]) == ("accepted", cmms.orders[0]["id"])
    monkeypatch.setenv("FIVEGATE_DATABASE", postgres_url)
    with Project.load(deployment.root) as project:
        assert project.standing(accepted["action_key"]).receipt["id"] == cmms.orders[0]["id"]

    # The edit overtakes its original.
    assert told(*deployment.judged([drafted("b2", major, supersedes="b1")])) == "accepted"
    assert told(*deployment.judged([drafted("b1")])) == "rejected_effect/superseded"

    cmms.fault = lambda _: "alters"
    (conflict,) = deployment.judged([drafted("c")])
    assert told(conflict) == "indeterminate_effect/held_differently"
    settle = [
        "effects",
        "settle",
        conflict["ledger"]["id"],
        "--operator",
        "sre-1",
        "--reason",
        "corrected by hand",
    ]
    settled = next_outcome(deployment, lambda: deployment.command(*settle, "--done", "WO-1003"))
    assert (told(settled), settled["origin"]) == ("accepted", conflict["origin"])

    turned_away = []
    cmms.fault = lambda body: turned_away.append(body) or 401
    deployment.send([drafted("d")])
    eventually(lambda: turned_away)
    revoke = lambda: deployment.edit("tables/actors.csv", "tech-1,technician", "tech-1,viewer")  # noqa: E731
    assert told(next_outcome(deployment, revoke)) == "rejected_policy/not_permitted"

    assert len(cmms.orders) == 3
    (balance,) = listed(deployment, "budget")[0]["balances"]
    assert (balance["spent"], balance["reserved"], balance["left"]) == (3, 0, 97)


def test_a_repeat_after_the_keys_are_gone_makes_no_second_effect(deploy, cmms):
    deployment = deploy("sqlite:///ledger.db")
    *_, effect, _ = deployment.start()
    assert told(*deployment.judged([drafted("a")])) == "accepted"
    deployment.stop(effect)
    # As retention would, after the window.
    deployment.admin.trim(deployment.prefix + "keys")
    for path in (deployment.root / ".fivegate/workers/effect-0").glob("keys.db*"):
        path.unlink()
    deployment.worker("effect")
    for change, expected in ((None, "duplicate/already_seen"), (major, "rejected_effect/key_conflict")):
        (outcome,) = deployment.judged([drafted("a", change, id="again")])
        assert (told(outcome), bool(outcome["ledger"])) == (expected, True)
    assert len(cmms.orders) == 1
