"""The short run of the fault suite. `tests/prove.py` is the long one, with every kind of fault."""

import pytest

from faults.kinds import KINDS
from faults.trial import Trial, draw_kinds

# The slow ones first, so that the others fall within them.
SHORT = ["restore_after_compaction", "kill_group_coordinator", "restart_database", "system_down"]
SHORT += ["cut_kafka_commit", "kill_worker", "cut_database_commit", "system_hangs"]
SHORT += ["kill_worker", "cut_kafka_commit"]


@pytest.fixture
def trial(services, tmp_path):
    return Trial(tmp_path, 1, SHORT, records=2000, effects_share=0.1, conclusive_after=6)


def test_nothing_is_lost_repeated_or_wrongly_accepted(trial):
    summary = trial.run()
    assert summary.problems == []
    assert summary.faults.total() == len(SHORT)
    assert (summary.orders > 100, summary.left_for_an_operator.total()) == (True, 0)
    assert summary.audit["keys_asked"] > summary.orders


def test_the_long_run_has_each_kind_by_its_weight():
    kinds = draw_kinds(500, seed=1)
    assert {name: kinds.count(name) for name in KINDS} == {name: kind.weight for name, kind in KINDS.items()}
