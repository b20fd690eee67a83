"""One deployment of the maintenance example, with its CMMS, serves every test here."""

import asyncio
import json
import re
import shutil
import subprocess
import threading
from contextlib import closing, suppress
from datetime import UTC, datetime

import pytest
from confluent_kafka import Producer as KafkaProducer
from pydantic import BaseModel

from fivegate import FivegateError, SetupError
from fivegate.clients import NotDelivered, Producer, Subscriber, Unreadable

from support import ROOT, missing
from support.cmms import FaultyCmms
from support.deployment import PATIENCE_SECONDS as PATIENCE
from support.deployment import Deployment
from support.maintenance import drafted
from support.waits import eventually

ID = "maintenance-triage"
FOLDER = f"contracts/{ID}"


class Old(BaseModel):
    summary: str
    estimated_cost: dict


class New(BaseModel):
    headline: str
    quoted_cost: dict


@pytest.fixture(scope="module")
def cmms():
    server = FaultyCmms()
    yield server
    server.go_down()


@pytest.fixture(scope="module")
def running(kafka, cmms, tmp_path_factory):
    root = tmp_path_factory.mktemp("clients") / "project"
    with closing(Deployment(root, kafka.address, effects=True)) as deployment:
        deployment.environment["CMMS_URL"] = cmms.url
        deployment.configure(kafka={"servers": kafka.address})
        deployment.start("structure", "semantics", "evidence", "policy", "effect", "reconcile")
        yield deployment


@pytest.fixture(scope="module")
def producer(running):
    with Producer(running.root) as producer:
        yield producer


def proposal(name, version="1.0.0", **envelope):
    """A payload, and the fields to submit it with."""
    fields = drafted(name, lambda draft: draft.envelope.update(format="text"), **envelope)
    output = fields.pop("output")
    payload = (json.loads(output) if isinstance(output, str) else output) | {"summary": name}
    if version.startswith("2"):
        payload["headline"], payload["quoted_cost"] = payload.pop("summary"), payload.pop("estimated_cost")
        fields["release"] = "triage-8"
    return payload, fields | {"contract": f"{ID}@{version}"}


def submit(producer, *arguments, **envelope):
    payload, fields = proposal(*arguments, **envelope)
    return producer.submit(payload, **fields)


def subscribe(running, versions, model, group, **options):
    return Subscriber(ID, versions, model, group=group, deployment=running.root, **options)


def read_until(subscriber, *intents):
    """What it yields for those intents."""
    found = {}
    while len(found) < len(intents):
        accepted = subscriber.poll(PATIENCE)
        if accepted.outcome.intent in intents:
            found[accepted.outcome.intent] = accepted
    return [found[intent] for intent in intents]


def examples(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)


def test_old_and_new_producers_and_consumers_in_all_four_pairs(running, producer):
    with subscribe(running, ">=1,<2", Old, "old") as old, subscribe(running, "==2.*", New, "new") as new:
        attempts = [submit(producer, "from-old"), submit(producer, "from-new", "2.0.0")]
        assert [each.outcome(PATIENCE).outcome for each in attempts] == ["accepted", "accepted"]
        cost = proposal("any")[0]["estimated_cost"]
        for subscriber, version, model in ((old, "1.0.0", Old), (new, "2.0.0", New)):
            for accepted in read_until(subscriber, "from-old", "from-new"):
                assert (type(accepted.payload), accepted.version) == (model, version)
                assert list(dict(accepted.payload).values()) == [accepted.outcome.intent, cost]
    assert submit(producer, "from-old", "2.0.0").outcome(PATIENCE).outcome == "duplicate"


def test_the_docs_producer_corrects_itself_and_their_consumer_reads_it(running):
    payload, fields = proposal("docs")
    texts = {source["id"]: source["text"] for source in fields["sources"]}
    right = json.dumps(payload).replace('["note"]', '["s1"]').replace('["manual"]', '["s2"]')
    prompts = []

    def ask_model(prompt):
        prompts.append(prompt)
        return right if "unknown_source" in prompt else right.replace("s2", "s3")

    names = {
        "project": running.root,
        "ask_model": ask_model,
        "note": texts["note"],
        "manual": texts["manual"],
    }
    exec(examples("guides/producers.md", "python")[0], names)
    assert (names["outcome"].outcome, names["attempt"].number, len(prompts)) == ("accepted", 2, 2)

    def plan(action_key, headline):
        if action_key == names["outcome"].action_key:
            raise InterruptedError(headline)

    with pytest.raises(InterruptedError, match="docs"):
        exec(examples("guides/consumers.md", "python")[0], {"project": running.root, "plan": plan})


def test_many_wait_at_once_and_each_gets_its_own_outcome(producer):
    payload, fields = proposal("crowded")

    async def ask(number):
        attempt = producer.submit(payload | ({f"k{number}": 1} if number else {}), **fields)
        return await attempt.outcome_async(PATIENCE), await attempt.delivered_async()

    async def crowd():
        return await asyncio.gather(*map(ask, range(300))), threading.active_count()

    before = threading.active_count()
    answers, threads = asyncio.run(crowd())
    assert all(outcome.origin == origin for outcome, origin in answers)
    assert [[it.path for it in outcome.reasons] for outcome, _ in answers] == [
        [],
        *([f"/k{n}"] for n in range(1, 300)),
    ]
    assert threads < before + 10


def test_an_indeterminate_effect_is_followed_by_a_second_outcome(running, producer, cmms):
    cmms.fault = lambda _: "alters"
    attempt = submit(producer, "unsure")
    first = attempt.outcome(PATIENCE)
    cmms.fault = lambda _: None
    assert (first.outcome, attempt.feedback()) == ("indeterminate_effect", None)
    with pytest.raises(TimeoutError):
        asyncio.run(attempt.outcome_async(0.01, settled=True))
    running.command(
        "effects", "settle", first.ledger["id"], "--done", "WO-9", "--operator", "sre-1", "--reason", "seen"
    )
    assert attempt.outcome(PATIENCE, settled=True).receipt["id"] == "WO-9"
    assert attempt.outcome(0).outcome == "accepted"


def test_every_failed_delivery_is_reported_once(running):
    settings = {"kafka": {"servers": running.servers, "prefix": running.prefix}, "max_submission_bytes": 1024}
    with Producer(settings, outcomes=False) as producer:
        seen, unseen, fine = (producer.submit("x" * size, contract="a@1.0.0") for size in (2**21, 2**21, 1))
        with pytest.raises(NotDelivered, match="too large"):
            seen.outcome(PATIENCE)
        with pytest.raises(NotDelivered) as raised:
            producer.flush()
        assert (raised.value.attempts, fine.delivered(0).topic) == ([unseen], f"{running.prefix}raw")
        with pytest.raises(FivegateError, match="outcomes=False"):
            fine.outcome()
    # This one gets as far as the broker, whose topic takes less than these settings say.
    settings |= {
        "max_submission_bytes": 2**24,
        "kafka": settings["kafka"] | {"client": {"compression.type": "none"}},
    }
    with pytest.raises(NotDelivered, match="Broker"), Producer(settings, outcomes=False) as producer:
        producer.submit("x" * 18 * 2**20, contract="a@1.0.0")


def test_a_subscriber_skips_nothing_and_sees_nothing_rolled_back(running, producer):
    accepted = submit(producer, "kept", "2.0.0").outcome(PATIENCE)
    ghost = KafkaProducer({"bootstrap.servers": running.servers, "transactional.id": running.prefix})
    ghost.init_transactions()
    ghost.begin_transaction()
    for partition in range(2):
        ghost.produce(f"{running.prefix}accepted", b"rolled back", partition=partition)
    ghost.flush()
    ghost.abort_transaction()
    ghost.close()

    class Wrong(BaseModel):
        headline: int

    def stop(unreadable):
        raise unreadable

    with subscribe(running, ">=2", Wrong, "careful", on_unreadable=stop) as subscriber:
        for _ in range(2):
            with pytest.raises(Unreadable, match=r"does not take /headline \(int_parsing\)$"):
                subscriber.poll(PATIENCE)
    with suppress(InterruptedError), subscribe(running, ">=2", New, "careful") as subscriber:
        read_until(subscriber, "kept")
        raise InterruptedError
    set_aside = []
    with subscribe(running, ">=2", Wrong, "careful", on_unreadable=set_aside.append) as subscriber:
        while accepted.origin not in [each.outcome.origin for each in set_aside]:
            assert subscriber.poll(0.1) is None
    submit(producer, "kept", "2.0.0", intent="last")
    with subscribe(running, ">=2", New, "careful") as subscriber:
        while (intent := subscriber.poll(PATIENCE).outcome.intent) != "last":
            assert intent != "kept"
    with pytest.raises(SetupError, match=r"there are 1\.0\.0, 2\.0\.0"):
        subscribe(running, ">=9", New, "careful")


def test_a_producer_with_only_kcat(running):
    if not shutil.which("kcat"):
        missing("kcat")

    def run(command):
        command = command.replace("fivegate.", running.prefix).replace("ticket-4812", "by-kcat")
        options = {"cwd": running.root, "env": running.environment, "timeout": PATIENCE}
        return subprocess.run(["sh", "-c", command], stdout=subprocess.PIPE, check=True, **options).stdout

    (running.root / "submission.json").write_text(json.dumps(drafted("by-kcat"), indent=2))
    send, read = examples("guides/producers.md", "sh")
    run(send)
    eventually(lambda: "by-kcat" in [json.loads(line)["id"] for line in run(read).splitlines()])


def test_backtesting_publishing_and_retiring(running, producer):
    start = datetime.now(UTC).isoformat()
    assert submit(producer, "in-range").outcome(PATIENCE).outcome == "accepted"
    end = datetime.now(UTC).isoformat()
    submit(producer, "later").delivered(PATIENCE)
    shutil.copytree(running.root / FOLDER / "1.0.0", running.root / FOLDER / "1.1.0")
    running.edit(f"{FOLDER}/1.1.0/contract.yaml", "version: 1.0.0", "version: 1.1.0\nreleases: [triage-8]")
    backtest = ["contract", "backtest", f"{ID}@1.1.0", "--since", start, "--until", end, "--json"]
    (change,) = map(json.loads, running.command(*backtest, status=1).stdout.splitlines())
    assert (change["id"], change["after"]["reasons"][0]["code"]) == ("in-range", "release_not_accepted")

    assert "so it needs a new major version" in running.command("publish", status=2).stderr
    assert submit(producer, "a", "1.1.0").outcome(PATIENCE).reasons[0].code == "unknown_contract"
    shutil.rmtree(running.root / FOLDER / "1.1.0")

    for notice, reasons in ((f"at: {start}", ["contract_retired"]), ("at: null\nrevision: 2", [])):
        (running.root / FOLDER / "1.0.0/retired.yaml").write_text(notice)
        assert running.command("publish").stdout.startswith(f"Published retirement {ID}@1.0.0 revision")
        assert [each.code for each in submit(producer, "late").outcome(PATIENCE).reasons] == reasons
