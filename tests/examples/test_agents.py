"""Real agents' calls, judged by the airline and retail examples. Their script holds the verdicts."""

import subprocess
import sys

import pytest

from support import ROOT

SCORE = ROOT.parent / "shared/agents/score.py"


@pytest.mark.skipif(not SCORE.exists(), reason="the public calls are not here")
def test_each_call_is_stopped_if_and_only_if_it_breaks_a_rule():
    done = subprocess.run([sys.executable, SCORE], cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
