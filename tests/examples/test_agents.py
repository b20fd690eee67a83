"""The airline and retail examples. For real agents' calls, their script holds the verdicts."""

import json
import subprocess
import sys

import pytest

from fivegate.store import files

from support import ROOT

SCORE = ROOT.parent / "shared/agents/score.py"


@pytest.mark.skipif(not SCORE.exists(), reason="the public calls are not here")
def test_each_call_is_stopped_if_and_only_if_it_breaks_a_rule():
    done = subprocess.run([sys.executable, SCORE], cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize(("name", "count"), [("airline", 24), ("retail", 17)])
def test_each_rule_has_a_case(name, count):
    root, codes = ROOT / "examples" / name, set()
    for contract in files.read_definitions(root, files.read_settings(root)).contracts:
        for terms in (contract.terms, *contract.terms.each.values()):
            codes |= {*terms.rules, *(lookup.missing for lookup in terms.lookups.values() if lookup.missing)}
    lines = [line for path in root.rglob("cases.jsonl") for line in path.read_text().splitlines()]
    assert {json.loads(line).get("reason") for line in lines} - {None, "customer_agrees"} == codes
    assert len(codes) == count
