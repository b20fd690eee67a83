"""Verdicts that are reached in the background, while a table is in trouble."""

import threading

from fivegate.reconcile.judging import Judge
from fivegate.streams.stages.lookups import Lookups

from support.waits import eventually


def judge_with(foreground, background):
    """Each gives the result for every record. A tuple is the tables that it lacks."""
    home = threading.current_thread()

    def again(records, _):
        return [(foreground if threading.current_thread() is home else background)()] * len(records)

    return Judge(again, Lookups(None, None), print)


def test_a_verdict_on_older_rows_never_follows_a_newer_one():
    results, may_end = iter([("t",), "newer", ("t",)]), threading.Event()
    judge = judge_with(lambda: next(results), lambda: may_end.wait(30) and "older")
    assert judge.verdicts({"x": None, "y": None}) == {}
    assert judge.verdicts({"x": None}) == {"x": "newer"}
    may_end.set()
    eventually(lambda: judge.awaiting == ["y"])
    assert judge.verdicts({"x": None, "y": None}) == {"y": "older"}


def test_with_its_table_down_a_command_is_not_under_way_for_ever():
    judge = judge_with(lambda: ("t",), lambda: ("t",))
    assert judge.verdicts({"x": None}) == {}
    assert judge.is_under_way("x")
    eventually(lambda: judge.verdicts({"x": None}) == {} and not judge.is_under_way("x"))
