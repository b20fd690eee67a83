"""What `fivegate topics acls` prints. `tests/helm/test_secured.py` shows that it is enough."""

import json
import os
import subprocess
from itertools import pairwise

import pytest
from typer.testing import CliRunner

from fivegate.cli.main import app
from fivegate.schemas.errors import SetupError
from fivegate.schemas.records.record import GATES

SETTINGS = """
kafka: {prefix: eu.}
systems:
  erp:
    adapter: topic
    topic: ${ERP_TOPIC:-erp.commands}
    ask: {adapter: http, url: "${NOT_SET}"}
"""
AWKWARD = "User:CN=orders, O=It's $HOME"


@pytest.fixture
def acls(tmp_path):
    def acls(*options):
        arguments = ["topics", "acls", "--project", str(tmp_path), *options]
        return CliRunner().invoke(app, arguments, catch_exceptions=False)

    (tmp_path / "fivegate.yaml").write_text(SETTINGS)
    return acls


def listed(result):
    fields = "principal", "operation", "kind", "name", "prefixed"
    return {tuple(each[name] for name in fields) for each in map(json.loads, result.stdout.splitlines())}


def test_outsiders_get_one_topic_each_and_only_the_reconciler_writes_to_a_system(acls):
    grants = listed(acls("--json", "--producer", "User:in", "--consumer", "User:out"))
    assert {each for each in grants if each[0] in ("User:in", "User:out") or each[3] == "erp.commands"} == {
        ("User:in", "Write", "topic", "eu.raw", False),
        ("User:out", "Read", "topic", "eu.accepted", False),
        ("User:fivegate-reconcile", "Write", "topic", "erp.commands", False),
    }
    changers = {each[0] for each in grants if each[1] in ("Create", "AlterConfigs")}
    publishers = {each[0] for each in grants if each[1:4] == ("Write", "topic", "eu.contracts")}
    assert changers == publishers == {"User:fivegate-setup"}
    assert {(each[0], each[3]) for each in grants if each[1] == "Delete"} == {
        (f"User:fivegate-{gate}", f"eu.passed.{before}") for before, gate in pairwise(GATES)
    } | {(f"User:fivegate-{gate}", f"eu.waiting.{gate}") for gate in ("semantics", "evidence", "policy")}


def test_a_subscriber_gets_its_own_group_and_no_other(acls):
    grants = listed(acls("--json", "--subscriber", f"triage/planner={AWKWARD}"))
    assert {each[2:] for each in grants if each[:2] == (AWKWARD, "Read")} == {
        ("topic", "eu.accepted", False),
        ("topic", "eu.contracts", False),
        ("group", "eu.subscriber.triage.planner", False),
    }
    with pytest.raises(SetupError, match="CONTRACT/GROUP=PRINCIPAL"):
        acls("--subscriber", AWKWARD)


def test_the_script_grants_just_what_the_list_has(acls, tmp_path):
    tool = tmp_path / "kafka-acls.sh"
    tool.write_text("#!/bin/sh\nprintf '%s\\t' \"$@\"; echo\n")
    tool.chmod(0o755)
    calls = subprocess.check_output(
        ["sh", "-s", "--", "--bootstrap-server", "kafka:9093"],
        input=acls("--producer", AWKWARD).stdout,
        env={"PATH": f"{tmp_path}:{os.environ['PATH']}"},
        text=True,
    )
    granted = set()
    for call in calls.splitlines():
        assert call.startswith("--bootstrap-server\tkafka:9093\t--add\t--allow-principal\t")
        principal, *words = call.replace("--cluster", "--cluster\tkafka-cluster").split("\t")[4:-1]
        options = list(zip(words[::2], words[1::2], strict=True))
        granted |= {
            (principal, operation, kind[2:], name, ("--resource-pattern-type", "prefixed") in options)
            for option, operation in options
            for kind, name in options
            if option == "--operation" and kind not in ("--operation", "--resource-pattern-type")
        }
    assert granted == listed(acls("--json", "--producer", AWKWARD))


@pytest.mark.parametrize("principal", ["orders", "User:", "User:a\nb"])
def test_a_principal_needs_its_type(acls, principal):
    with pytest.raises(SetupError, match="must have its type"):
        acls("--producer", principal)
