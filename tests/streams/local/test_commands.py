"""The commands in a project that names no Kafka."""

import json
import os
import re
import signal
import subprocess
from contextlib import ExitStack

import psutil
import pytest
from confluent_kafka.admin import AdminClient

from fivegate.schemas.records.record import GATES

from support.deployment import FIVEGATE
from support.projects import submission, write_project
from support.waits import PATIENCE_SECONDS


@pytest.fixture
def fivegate(services, tmp_path):
    """Starts a command in a small project."""
    write_project(tmp_path)
    environment = {k: v for k, v in os.environ.items() if k not in ("FIVEGATE_KAFKA", "FIVEGATE_DATABASE")}
    # Meant for some other Java: the broker would refuse to start with two collectors.
    environment["JAVA_TOOL_OPTIONS"] = "-XX:+UseParallelGC"
    with ExitStack() as cleanup:

        def start(*arguments):
            pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
            process = subprocess.Popen(
                [FIVEGATE, *arguments], cwd=tmp_path, env=environment, text=True, **pipes
            )
            cleanup.enter_context(process)
            cleanup.callback(process.kill)
            return process

        yield start


def finish(process, input=None):
    output, complaints = process.communicate(input, timeout=PATIENCE_SECONDS)
    assert process.returncode == 0, complaints
    return output


def processes_in(folder):
    """Workers and the JVM work in the folder, and the keeper names it."""
    return [
        process
        for process in psutil.process_iter(["cmdline", "cwd"])
        if any(
            f"{place}/".startswith(f"{folder}/")
            for place in (process.info["cwd"], *(process.info["cmdline"] or ()))
        )
    ]


def test_the_commands_share_one_broker_and_the_last_leaves_nothing_running(fivegate, tmp_path):
    run, broker = fivegate("run"), fivegate("broker")
    address = broker.stdout.readline().removesuffix("\n")
    assert re.fullmatch(r"127\.0\.0\.1:\d+", address)
    admin = AdminClient({"bootstrap.servers": address, "log_level": 0})
    topics = admin.list_topics(timeout=PATIENCE_SECONDS).topics
    assert {"__consumer_offsets", "__transaction_state"} <= topics.keys()

    running = f"Running {', '.join(GATES)}, on Kafka at {address}\n"
    assert next(line for line in run.stderr if "Running " in line).endswith(running)
    sent = [
        submission({"title": "Leak"}, id="first"),
        submission({"title": "Leak"}, id="retry"),
        submission({"title": 7}, id="wrong", intent="t-2"),
    ]
    assert finish(fivegate("send", "-"), "\n".join(map(json.dumps, sent))) == "Sent 3 to fivegate.raw\n"
    tail = fivegate("tail", "--json")
    outcomes = [json.loads(tail.stdout.readline()) for _ in sent]
    assert {outcome["id"]: outcome["outcome"] for outcome in outcomes} == {
        "first": "accepted",
        "retry": "duplicate",
        "wrong": "rejected_structure",
    }

    tail.terminate()
    tail.wait(PATIENCE_SECONDS)
    run.send_signal(signal.SIGINT)
    finish(run)
    assert not (tmp_path / ".fivegate/fivegate.db").exists()
    # The command, the keeper and the JVM.
    assert len(processes_in(tmp_path)) == 3
    broker.terminate()
    assert finish(broker) == ""
    assert processes_in(tmp_path) == []
