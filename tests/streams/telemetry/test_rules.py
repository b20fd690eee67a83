"""The alerts and the dashboard, as files."""

import re
import subprocess
from pathlib import Path

import pytest
import yaml

from fivegate.streams.telemetry import metrics

from support import ROOT, program
from support.monitoring import ALERTS, DASHBOARD

CASES = Path(__file__).with_name("alerts_test.yaml")
MANUAL = (ROOT / "docs/reference/monitoring.md").read_text() + (ROOT / "docs/guides/runbook.md").read_text()
RULES = [rule for group in yaml.safe_load(ALERTS.read_text())["groups"] for rule in group["rules"]]
ALERT_NAMES = {rule["alert"] for rule in RULES if "alert" in rule}


@pytest.fixture
def promtool(services):
    return program("promtool")


def test_each_alert_fires_and_stays_quiet(promtool):
    done = subprocess.run([promtool, "test", "rules", CASES], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    checks = [each for test in yaml.safe_load(CASES.read_text())["tests"] for each in test["alert_rule_test"]]
    tried = {(each["alertname"], bool(each["exp_alerts"])) for each in checks}
    assert tried == {(name, fires) for name in ALERT_NAMES for fires in (True, False)}


def test_each_alert_has_a_runbook_entry():
    assert set(re.findall(r"^### (Fivegate\w+)$", MANUAL, re.M)) == ALERT_NAMES


def test_each_metric_is_in_the_manual_and_on_the_dashboard():
    names = re.findall(r'"(fivegate_\w+)"', Path(metrics.__file__).read_text())
    assert len(names) > 20
    assert [name for name in names if name not in MANUAL or name not in DASHBOARD.read_text()] == []
