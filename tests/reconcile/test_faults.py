"""The promise on real parts: a broker, a database, a faulty system of record, and killed processes."""

import json
import random
import shutil
import signal
import sqlite3
import time
from collections import defaultdict
from contextlib import closing
from datetime import UTC, datetime
from functools import partial

from fivegate.schemas.records.record import GATES

from support import sabotage
from support.deployment import plain_submissions
from support.ledger import Books
from support.waits import eventually


def by_attempt(outcomes):
    told = defaultdict(list)
    # Two topics can be read in either order.
    for outcome in sorted(outcomes, key=lambda each: each["ledger"]["settles_indeterminate"]):
        told[outcome["id"]].append(outcome)
    return told


def wait_until_told(deployment, cmms, submissions):
    """Until each has an outcome, and each order that exists is accepted. Then checks the promise."""

    def settled():
        outcomes = deployment.poll()
        accepted = {each["action_key"] for each in outcomes if each["outcome"] == "accepted"}
        return len(by_attempt(outcomes)) == len(submissions) and cmms.counts.keys() <= accepted

    eventually(settled, "every outcome")
    told = by_attempt(deployment.settle())
    assert max(cmms.counts.values()) == 1
    orders = {order["external_ref"]: order for order in cmms.orders}
    for *earlier, last in told.values():
        assert [each["outcome"] for each in earlier] in ([], ["indeterminate_effect"])
        assert (last["outcome"] == "accepted") == (last["action_key"] in orders)
        if last["outcome"] == "accepted":
            assert orders[last["action_key"]] == last["command"] | {
                "external_ref": last["action_key"],
                "id": last["receipt"]["id"],
            }
    return told


def test_a_faulty_system_never_gets_an_order_twice_and_each_is_found(deploy, cmms, tmp_path):
    """On SQLite. The fault suite does as much on PostgreSQL."""
    database_url = f"sqlite:///{tmp_path}/ledger.db"
    deployment, rng = deploy(database_url, timeout="1s", patience="2s"), random.Random(41)
    faults = [
        "drops the reply",
        "acts, then fails",
        "acts, then hangs",
        "hangs, then acts",
        401,
        422,
        429,
        500,
    ]
    cmms.fault, cmms.shows_after = lambda _: rng.choice(faults + [None] * 24), 1.0
    submissions = plain_submissions(240, seed=41)
    deployment.start()
    deployment.send(submissions[:160])
    eventually(lambda: len(cmms.orders) > 50)
    cmms.go_down()
    deployment.send(submissions[160:])
    time.sleep(3)
    cmms.come_back()

    told = wait_until_told(deployment, cmms, submissions)
    assert {tuple(each["outcome"] for each in outcomes) for outcomes in told.values()} == {
        ("accepted",),
        ("rejected_effect",),
        ("indeterminate_effect",),
        ("indeterminate_effect", "accepted"),
    }
    waiting = {
        json.loads(line)["attempt"] for line in deployment.command("effects", "--json").stdout.splitlines()
    }
    assert waiting == {
        id for id, outcomes in told.items() if outcomes[-1]["outcome"] == "indeterminate_effect"
    }
    assert "SYSTEM-SECRET" not in deployment.log + repr(deployment.outcomes)
    with closing(Books(database_url)) as books:
        books.assert_balanced()


def test_a_kill_at_each_step(deploy, cmms, postgres_url):
    deployment = deploy(postgres_url, timeout="1s", patience="1s")
    deployment.command("migrate")
    deployment.start(*GATES)
    submissions = []
    for seed, step in enumerate(sabotage.STEPS):
        submissions += (share := plain_submissions(12, seed))
        deployment.send(share)
        doomed = deployment.worker("reconcile", partial(sabotage.die_once, step))
        assert doomed.wait(120) == -signal.SIGKILL, deployment.log
    deployment.worker("reconcile")
    deployment.worker("reconcile")
    told = wait_until_told(deployment, cmms, submissions)
    assert {outcomes[-1]["outcome"] for outcomes in told.values()} == {"accepted", "indeterminate_effect"}
    with closing(Books(postgres_url)) as books:
        books.assert_balanced()


def test_a_restored_database_stops_the_reconciler_until_it_is_recovered(deploy, cmms, tmp_path):
    ledger, backup = tmp_path / "ledger.db", tmp_path / "backup.db"
    deployment = deploy(f"sqlite:///{ledger}", patience="1s")
    settled, waiting, later, refused = (plain_submissions(10, seed) for seed in range(4))
    *_, reconciler = deployment.start()
    deployment.judged(settled)
    cmms.fault = lambda _: 429
    deployment.send(waiting)
    eventually(lambda: len(deployment.command("effects", "--open", "--json").stdout.splitlines()) == 10)
    with closing(sqlite3.connect(ledger)) as source, closing(sqlite3.connect(backup)) as copy:
        source.backup(copy)
    cmms.fault = lambda _: None
    deployment.wait_for(20)
    deployment.judged(later)
    cmms.fault = lambda _: 422
    deployment.judged(refused)
    cmms.fault = lambda _: None
    deployment.stop(reconciler)
    for path in tmp_path.glob("ledger.db*"):
        path.unlink()
    shutil.copy(backup, ledger)

    assert deployment.worker("reconcile").wait(120) == 2
    assert "fivegate effects recover" in deployment.log
    restored_at = datetime.now(UTC)
    assert "20 confirmed, 10 void" in deployment.command("effects", "recover", "--operator", "sre-1").stdout
    # The second does not reach back to the outcomes that were recovered.
    for since in (None, restored_at):
        assert deployment.audit(since).violations == []
    deployment.worker("reconcile")
    fresh = plain_submissions(5, seed=9)
    deployment.send(fresh)
    wait_until_told(deployment, cmms, settled + waiting + later + refused + fresh)
    retries = [each | {"id": each["id"] + "-again"} for each in later + refused]
    assert [each["outcome"] for each in deployment.judged(retries)] == ["duplicate"] * 10 + ["accepted"] * 10
