"""What a recovery doubts, and what it may then send."""

import json
from datetime import timedelta
from types import SimpleNamespace

import pytest
from confluent_kafka import ConsumerGroupTopicPartitions

from fivegate.reconcile.ledger.entries import identity
from fivegate.reconcile.ledger.sending import learn
from fivegate.reconcile.operations.recovery import Recovery
from fivegate.streams.encodings import wire

from support.deployment import plain_submissions
from support.ledger import START, charge, command, system
from support.waits import eventually

on_sqlite = pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)


class Evidence:
    """Everything from the offset `first` on is taken for unsent, and all has been read."""

    def __init__(self, first):
        self.first, self.is_trusted, self.committed = first, True, {0: 99}

    def has_command(self, _, message):
        return self.is_trusted and message.offset() >= self.first


def message(offset, record):
    parts = {"topic": "commands", "partition": 0, "offset": offset, "value": wire.encode(record)}
    parts["timestamp"] = 1, wire.to_milliseconds(START)
    return SimpleNamespace(**{name: lambda part=part: part for name, part in parts.items()})


def recover(books, records, first_unsent=99, published=None):
    recovery = Recovery(books.ledger, Evidence(first_unsent), published or {}, "sre-1")
    messages = [message(*each) for each in enumerate(records)]
    recovery.test_the_evidence([], messages)
    recovery.reenter(messages)
    recovery.reserve_the_rest(messages, "topic")
    return [*map(books.state, records)]


def is_sent_again(books, record, to):
    books.step(learn, record, [], books.now, to=to)
    return books.step(lambda turn, to, effect: to.wants_call(effect, turn.now), record, to=to)


@on_sqlite
def test_a_key_counts_from_the_commands_time_in_kafka_and_a_lookup_from_the_recovery(books):
    books.wait(hours=2)
    assert recover(books, records := [command("a"), command("b")], first_unsent=1) == ["unknown", "ready"]
    short, long = (system(honours=timedelta(hours=hours)) for hours in (2, 3))
    conclusive = system(conclusive=timedelta(minutes=1))
    assert [is_sent_again(books, records[0], to) for to in (short, long, conclusive)] == [False, True, False]
    assert books.published() == []
    books.wait(seconds=75)
    assert is_sent_again(books, records[0], conclusive)


@on_sqlite
def test_what_the_lost_ledger_may_have_turned_away_is_never_sent(books):
    rivals = [command("a", entity="e"), command("b", entity="e"), command("c"), command("d", supersedes="c")]
    spending = [command(name, charges=[charge(3, limit=5)]) for name in "ef"]
    records = [*rivals, *spending, command("unsent", entity="e")]
    assert recover(books, records, first_unsent=6) == ["unknown"] * 6 + ["void"]
    books.wait(hours=1)
    eager = system(honours=timedelta(days=1), conclusive=timedelta(seconds=1))
    assert [each.envelope.intent for each in records if is_sent_again(books, each, eager)] == ["e"]


@on_sqlite
def test_an_outcome_beyond_the_horizon_shows_that_it_cannot_be_trusted(books):
    records = [command(name) for name in "abc"]
    told = {identity(records[1]): {"outcome": "indeterminate_effect", "receipt": None}}
    assert recover(books, records, first_unsent=0, published=told) == ["unknown"] * 3


def test_a_lost_database_doubts_neither_a_backlog_nor_what_came_later(deploy, cmms, tmp_path):
    question = {"url": cmms.url + "/work-orders?external_ref={action_key}", "conclusive_after": "1s"}
    deployment = deploy(f"sqlite:///{tmp_path}/ledger.db", timeout="1s", ask=question)
    tried = set()
    cmms.fault = lambda body: tried.add(body["external_ref"]) or (429 if cmms.orders else "drops the reply")
    cmms.shows_after = 3
    *_, reconciler = deployment.start()
    deployment.send(plain_submissions(200, seed=1))
    listed = ["effects", "--open", "--json", "--limit", 999]
    eventually(
        lambda: (
            cmms.orders
            and len(deployment.command(*listed).stdout.splitlines()) + len(deployment.poll()) >= 200
        )
    )
    deployment.stop(reconciler)
    deployment.send(plain_submissions(100, seed=2))
    eventually(lambda: len(deployment.records("commands")) == 300)
    for path in tmp_path.glob("ledger.db*"):
        path.unlink()
    deployment.command("migrate")

    for _ in range(2):
        deployment.command("effects", "recover", "--operator", "sre-1")
        states = [json.loads(line)["state"] for line in deployment.command(*listed).stdout.splitlines()]
        assert 0 < states.count("unknown") < 100 < states.count("ready") < 200
        # It was stopped, and not killed, so its horizons are not ahead. They cover any that it passed over.
        assert states.count("unknown") < len(tried) + 24
    cmms.fault, cmms.shows_after = lambda _: None, 0
    deployment.worker("reconcile")
    assert {each["outcome"] for each in deployment.wait_for(300)} == {"accepted"}
    assert (len(cmms.orders), len(cmms.counts), deployment.audit().violations) == (300, 300, [])


def test_commands_that_retention_removed_unread_stop_the_reconciler(deploy, tmp_path):
    deployment = deploy(f"sqlite:///{tmp_path}/ledger.db")
    deployment.command("migrate")
    deployment.command("publish")
    deployment.produce(b"never read", "commands")
    deployment.producer.flush()
    firsts = deployment.admin.trim(deployment.prefix + "commands")
    assert deployment.worker("reconcile").wait(120) == 2
    assert "retention removed offsets 0 to" in deployment.log
    # As its message says.
    reset = [ConsumerGroupTopicPartitions(deployment.prefix + "reconcile", firsts)]
    eventually(
        lambda: (
            not any(it.exception() for it in deployment.admin.alter_consumer_group_offsets(reset).values())
        )
    )
    deployment.worker("reconcile")
    deployment.produce(b"read", "commands")
    assert deployment.wait_for(1)[0]["submission"]["text"] == "read"
