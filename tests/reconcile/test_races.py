"""Calls that race for one reservation, on Kafka and PostgreSQL, with the reconciler killed midway."""

import threading

from support.airline import airline, bags, cancel, submission
from support.waits import PATIENCE_SECONDS, eventually


def ends(deployment, *ids):
    """Each one's last outcome and reasons, once all have one that is final."""

    def known():
        final = [it for it in deployment.poll() if it["outcome"] != "indeterminate_effect"]
        found = {it["id"]: [it["outcome"], *(each["code"] for each in it["reasons"])] for it in final}
        return found.keys() >= {*ids} and [found[id] for id in ids]

    return eventually(known)


def test_one_command_is_out_for_an_entity_through_a_kill(kafka, postgres_url, tmp_path):
    with airline(tmp_path / "project", kafka.address, database=postgres_url, confirming=False) as (
        it,
        system,
    ):
        it.edit("fivegate.yaml", "patience: 2s", "patience: 10m")
        it.edit("fivegate.yaml", "timeout: 3s", "timeout: 8s")
        seats = [system.reserve(f"S{number}") for number in range(3)]
        *_, reconciler = it.start()
        arrived, go_on = threading.Semaphore(0), threading.Event()

        def slowly(request, act):
            arrived.release()
            go_on.wait(PATIENCE_SECONDS)
            return act(request)

        system.habit = slowly
        it.send(submission(f"cancel-{seat}", cancel(seat)) for seat in seats)
        assert all(arrived.acquire(timeout=PATIENCE_SECONDS) for _ in seats), (it.poll(), it.log)
        # The rules still let these pass, and the retries too.
        it.send(submission(f"bags-{seat}", bags(seat, 1)) for seat in seats)
        it.send(submission(f"early-{seat}", cancel(seat), intent=f"cancel-{seat}") for seat in seats)
        eventually(
            lambda: it.command("effects", "list", "--open", "--json").stdout.count("bags-") >= len(seats)
        )
        reconciler.kill()
        go_on.set()
        eventually(lambda: len(system.changes) == len(seats))
        # Now they would not, and nobody has heard that the first calls took effect.
        it.send(submission(f"late-{seat}", cancel(seat), intent=f"cancel-{seat}") for seat in seats)
        it.worker("reconcile")

        for seat in seats:
            assert ends(it, *(f"{name}-{seat}" for name in ("cancel", "bags", "early", "late"))) == [
                ["accepted"],
                ["rejected_semantics", "already_cancelled"],
                *[["duplicate", "already_seen"]] * 2,
            ]
            assert len(system.done_to(seat)) == 1
        it.settle()
        assert not it.audit().violations
