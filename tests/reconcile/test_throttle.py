"""The throttle on a clock of its own, with commands always waiting."""

from datetime import timedelta

import pytest

from fivegate.reconcile.adapters import Done, NotSent, Receipt, Unknown
from fivegate.reconcile.throttle import Throttle

from support.ledger import system

DONE, DOWN, FORBIDDEN = Done(Receipt("R-1")), Unknown("server_error"), NotSent("unauthorised")


class Rig:
    def __init__(self, **kind):
        self.now = 1000.0
        self.throttle = Throttle(system(**kind), lambda: self.now)

    def room(self):
        return self.throttle.allowance(32, new=True)

    def call(self, answer, earlier_cause=None):
        self.throttle.calling()
        self.throttle.heard(answer, self.now, earlier_cause)

    def live(self, seconds, answer, lookup):
        """Returns how many commands were sent while the system was taken to be failing."""
        spent = 0
        for _ in range(seconds * 10):
            self.now += 0.1
            if self.throttle.wants_lookup():
                self.throttle.probing()
                self.throttle.learnt(lookup, self.now, is_probe=True)
            if self.throttle.is_failing and self.room():
                spent += 1
                self.call(answer)
        return spent


def test_an_hour_of_503s_costs_no_command_where_the_system_can_be_asked():
    (rig := Rig()).call(DOWN)
    assert rig.live(3600, DOWN, DOWN) == 0
    assert (rig.live(3, DONE, None), rig.room()) == (1, 32)


@pytest.mark.parametrize(
    ("asked", "most"), [(False, 20), (True, 32)], ids=["no lookup", "lookups still work"]
)
def test_and_otherwise_few(asked, most):
    (rig := Rig(asked=asked)).call(DOWN)
    assert rig.live(3600, DOWN, None) <= most
    assert (rig.live(301, DONE, None), rig.room()) == (1, 32)


def test_one_probe_is_out_at_a_time_and_an_earlier_calls_success_reopens_nothing():
    (rig := Rig(asked=False)).call(DOWN)
    rig.throttle.heard(DONE, rig.now - 1, None)
    rig.now += 1
    assert rig.room() == 1
    rig.throttle.calling()
    rig.now += 600
    assert rig.room() == rig.throttle.allowance(32, new=False) == 0


def test_a_lookup_that_gets_no_answer_holds_commands_back_and_one_that_is_forbidden_does_not():
    rig = Rig()
    rig.throttle.learnt(Unknown("unauthorised"), rig.now, is_probe=False)
    assert rig.room() == 32
    rig.throttle.learnt(DOWN, rig.now, is_probe=False)
    assert (rig.live(10, DONE, DOWN), rig.room()) == (0, 0)
    assert (rig.live(3, DONE, None), rig.room()) == (0, 32)


def test_one_command_that_fails_again_and_again_slows_no_other():
    (rig := Rig()).call(FORBIDDEN)
    for _ in range(20):
        rig.call(NotSent("unauthorised", timedelta(minutes=1)), "unauthorised")
        rig.call(DOWN, "server_error")
        assert rig.room() == 32
    rig.call(FORBIDDEN)
    rig.call(FORBIDDEN)
    assert rig.room() == 0


def test_one_failure_among_many_successes_is_no_outage_and_two_are():
    rig = Rig()
    for answer in ([DONE] * 8 + [DOWN]) * 3:
        rig.call(answer)
        assert rig.room() == 32
    rig.call(DOWN)
    assert rig.room() == 0


def test_retry_after_holds_back_calls_and_lookups_whichever_brought_it():
    for bring in (Rig.call, lambda rig, it: rig.throttle.learnt(it, rig.now, is_probe=False)):
        bring(rig := Rig(), Unknown("server_error", timedelta(seconds=20)))
        assert (rig.live(19, DONE, None), rig.throttle.is_closed, rig.room()) == (0, True, 0)
        rig.live(2, DONE, None)
        assert rig.room() == 32
