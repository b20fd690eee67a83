"""Faults to plant in a worker. Each is called in the worker's own process, before it starts."""

import os
import signal
import sys
import threading

from confluent_kafka import Producer

from fivegate.reconcile import intake, relay, systems
from fivegate.streams.admin import trimming
from fivegate.streams.kafka import cluster, loop
from fivegate.streams.stages.gates import EffectStage

# What a reconciler calls, and whether the step is over before that call or after it.
STEPS = {
    "reserved": (intake.CommandStage, "process", "after"),
    "granted": (systems.Connected, "send", "before"),
    "called": (systems.Connected, "send", "after"),
    "settled": (relay, "Write", "before"),
    "relayed": (relay, "delete", "before"),
}


def die_once(step):
    """The reconciler is killed the first time that it has passed the step."""
    owner, name, when = STEPS[step]
    original = getattr(owner, name)

    def fatal(*arguments):
        if when == "after":
            original(*arguments)
        os.kill(os.getpid(), signal.SIGKILL)

    setattr(owner, name, fatal)


def freeze_before_committing():
    """The effect gate freezes once, with a batch judged and its writes in hand."""
    process = EffectStage.process

    def process_and_freeze(stage, batch):
        EffectStage.process = process
        writes = process(stage, batch)
        os.kill(os.getpid(), signal.SIGSTOP)
        return writes

    EffectStage.process = process_and_freeze


def trim_at_once():
    trimming._PERIOD_SECONDS = 0.3


def stick_in_commit(limit):
    """The client never returns, with its writes and offsets sent. The watchdog allows `limit` seconds."""

    class StuckProducer(Producer):
        def commit_transaction(self, timeout):
            self.flush()
            print("The transaction is open", file=sys.stderr, flush=True)
            threading.Event().wait()

    cluster.Producer, loop._STUCK_SECONDS = StuckProducer, limit
