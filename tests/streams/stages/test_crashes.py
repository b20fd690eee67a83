"""One outcome for each record, and one acceptance for each intent, whatever happens to the processes."""

import os
import random
import shutil
import signal
from collections import Counter
from contextlib import closing
from functools import partial

import psutil
import pytest

from fivegate.schemas.records.record import GATES
from fivegate.streams.local import LocalBroker

from support import sabotage
from support.deployment import Deployment, plain_submissions
from support.waits import PATIENCE_SECONDS, eventually


def with_retries(intents, seed):
    """Two attempts at each intent, far enough apart to meet different workers."""
    firsts = plain_submissions(intents, seed)
    retries = [first | {"id": first["id"] + "-retry"} for first in firsts]
    lead = intents // 5
    return (
        firsts[:lead]
        + [s for pair in zip(firsts[lead:], retries, strict=False) for s in pair]
        + retries[-lead:]
    )


def assert_exactly_once(deployment, submissions):
    deployment.wait_for(len(submissions))
    outcomes = deployment.settle()
    assert Counter(o["id"] for o in outcomes) == Counter(s["id"] for s in submissions)
    intents = Counter({s["intent"] for s in submissions})
    assert Counter(o["intent"] for o in outcomes if o["outcome"] == "accepted") == intents
    assert {o["outcome"] for o in outcomes} == {"accepted", "duplicate"}


def workers(run):
    return psutil.Process(run.pid).children()


def test_workers_killed_and_joining_during_ten_thousand_records(deployment):
    deployment.configure(kafka={"partitions": 4})
    submissions, rng = with_retries(5000, seed=21), random.Random(21)
    alive = {gate: [worker] for gate, worker in zip(GATES, deployment.start(), strict=True)}

    def kill(role):
        victim = alive[role].pop(rng.randrange(len(alive[role])))
        victim.kill()
        assert victim.wait() == -signal.SIGKILL, deployment.log

    roles = ["effect", "structure", "policy", "effect", "semantics", "evidence", "effect", "effect"]
    share = len(submissions) // len(roles)
    for step, role in enumerate(roles):
        deployment.send(submissions[step * share : (step + 1) * share])
        for joining in ("effect", roles[step + 1]) if step in (1, 3) else ():
            alive[joining].append(deployment.worker(joining))
        # The kill lands while this share is on its way.
        deployment.wait_for(step * share + 1)
        kill(role)
        alive[role].append(deployment.worker(role))
        # These two are not replaced.
        for leaving in ("effect", "semantics") if step == 5 else ():
            kill(leaving)
    assert_exactly_once(deployment, submissions)


def test_a_frozen_worker_that_wakes_after_its_successor_is_fenced(deployment):
    submissions = with_retries(100, seed=22)
    deployment.start("structure", "semantics", "evidence", "policy")
    deployment.send(submissions)
    frozen = deployment.worker("effect", sabotage.freeze_before_committing)
    eventually(lambda: psutil.Process(frozen.pid).status() == psutil.STATUS_STOPPED)
    successor = deployment.worker("effect")
    deployment.wait_for(len(submissions))
    os.kill(frozen.pid, signal.SIGCONT)
    eventually(lambda: "effect    Waiting: Kafka" in deployment.log, "the refusal of the stale batch")
    deployment.stop(successor)

    # It must now know the keys that its successor took.
    late = [s | {"id": s["id"] + "-late"} for s in submissions]
    deployment.send(late)
    assert_exactly_once(deployment, submissions + late)


def test_a_worker_stuck_in_its_client_ends_itself_and_its_successor_loses_nothing(deployment):
    submissions = with_retries(50, seed=26)
    deployment.start("structure", "semantics", "evidence", "policy")
    deployment.send(submissions)
    # On a busy machine, so short a limit can also end a worker that is only slow.
    eventually(
        lambda: (
            deployment.worker("effect", partial(sabotage.stick_in_commit, 4)).wait(PATIENCE_SECONDS) == 1
            and "The transaction is open" in deployment.log
        )
    )
    assert "has been stuck for 4 s while committing" in deployment.log
    assert deployment.poll() == []
    deployment.worker("effect")
    assert_exactly_once(deployment, submissions)


def test_keys_come_back_from_the_topic_when_the_local_copy_is_lost_or_ruined(deployment):
    submissions = plain_submissions(200, seed=23)
    *_, effect = deployment.start()
    assert {o["outcome"] for o in deployment.judged(submissions)} == {"accepted"}
    slot = deployment.root / ".fivegate/workers/effect-0"
    for damage in (lambda: shutil.rmtree(slot), lambda: (slot / "keys.db").write_bytes(b"junk" * 2000)):
        deployment.stop(effect)
        damage()
        effect = deployment.worker("effect")
        assert {o["outcome"] for o in deployment.judged(submissions)} == {"duplicate"}


def test_sigterm_under_load_stops_cleanly_and_leaves_no_process(deployment):
    submissions = with_retries(1500, seed=24)
    run = deployment.supervise(*GATES)
    deployment.send(submissions)
    deployment.wait_for(1)
    children = workers(run)
    deployment.stop(run)
    assert len(children) == 5
    assert not any(child.is_running() for child in children)
    assert "WARNING" not in deployment.log
    assert all(gate["workers"] == 0 for gate in deployment.status()["gates"].values())
    deployment.start()
    assert_exactly_once(deployment, submissions)


def test_workers_do_not_outlive_a_killed_supervisor(deployment):
    run = deployment.supervise("structure")
    (worker,) = eventually(lambda: workers(run))
    run.kill()
    eventually(lambda: not worker.is_running() or worker.status() == psutil.STATUS_ZOMBIE)


@pytest.fixture
def own_broker(services, tmp_path):
    return partial(LocalBroker, tmp_path / "kafka")


def test_the_broker_killed_under_load_and_started_again(own_broker, tmp_path):
    submissions = with_retries(2000, seed=25)
    with own_broker() as first:
        with closing(Deployment(tmp_path / "project", first.address, own_broker=True)) as deployment:
            run = deployment.supervise(*GATES)
            deployment.send(submissions[:-100])
            deployment.wait_for(1)
            os.kill(first.pid, signal.SIGKILL)
            eventually(lambda: not first.running)
            with own_broker() as second:
                assert second.address == deployment.servers
                # So that every gate has work to do afterwards, however far it had got.
                deployment.send(submissions[-100:])
                assert_exactly_once(deployment, submissions)
                deployment.stop(run)
    # The client can hang when its broker dies. That is the only reason for a worker to end.
    assert deployment.log.count("ended with status") <= deployment.log.count("has been stuck")
    assert "Internal error" not in deployment.log
