"""Receipts, dialogues and sentences that others wrote. Their script holds the limits."""

import subprocess
import sys

import pytest

from support import ROOT

SCORE = ROOT.parent / "shared/evidence/score.py"


@pytest.mark.skipif(not SCORE.exists(), reason="the public texts are not here")
def test_few_right_values_are_rejected_and_fewer_wrong_ones_accepted():
    done = subprocess.run([sys.executable, SCORE], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
