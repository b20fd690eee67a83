"""One deployment serves every test here. The replicas share nothing but Kafka."""

import http.client
import json
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from urllib.parse import urlsplit

import httpx
import pytest
from msgspec.structs import replace

from fivegate.api.ticket import Ticket
from fivegate.schemas.records.outcome import OUTCOMES
from fivegate.schemas.records.record import GATES

from support.deployment import Deployment
from support.doors import client_of, notice_partitions_soon, open_door, problem
from support.projects import submission, write_project
from support.waits import eventually

LIMIT, MOST = 20_000, 20
CLIENTS = {
    "north": {"token": "${NORTH_TOKEN}", "tenants": ["north"]},
    "south": {"token": "south-token", "tenants": ["south"]},
    "one": {"token": "one-token", "tenants": ["north"], "actor": "tech-2"},
}


@pytest.fixture(scope="module")
def running(kafka, tmp_path_factory):
    folder = tmp_path_factory.mktemp("api")
    example = write_project(folder / "example", files={"fivegate.yaml": {"max_submission_bytes": LIMIT}})
    with closing(Deployment(folder / "project", kafka.address, example)) as deployment:
        deployment.configure(api={"port": 0, "max_requests": MOST, "clients": CLIENTS})
        # The gates start without the token.
        deployment.gates = dict(zip(GATES, deployment.start(), strict=True))
        deployment.environment["NORTH_TOKEN"] = "north-token\n"
        deployment.doors = [open_door(deployment), open_door(deployment, notice_partitions_soon)]
        yield deployment
        assert "ERROR" not in deployment.log, deployment.log
        assert "-token" not in deployment.log


@pytest.fixture
def north(running):
    with client_of(running.doors[0], "north-token") as client:
        yield client


@pytest.fixture
def stalled(running):
    """Nothing gets an outcome until the function that this gives is called."""
    running.stop(running.gates["structure"])

    def resume():
        if running.gates["structure"].poll() is not None:
            running.gates["structure"] = running.worker("structure")

    yield resume
    resume()


def ticket(intent, **envelope):
    return submission({"title": "P-101 leaks"}, intent=intent, **envelope)


def at_once(client, body):
    return client.post("/v1/submissions", json=body, headers={"Prefer": "wait=0"})


def test_the_bytes_reach_the_gates_unchanged_and_any_replica_gives_the_outcome(running, north):
    repeated = b'{"tenant":"north",  "actor":"a","intent":"twice","contract":"ticket@1.0.0",\r\n'
    repeated += b'"output": {"title": "a", "title": "b"}}'
    traceparent = f"00-{'a' * 32}-{'b' * 16}-01"
    replies = [north.post("/v1/submissions", json=ticket("t-1")) for _ in range(2)]
    replies.append(north.post("/v1/submissions", content=repeated, headers={"traceparent": traceparent}))
    assert [each.json()["outcome"] for each in replies] == ["accepted", "duplicate", "rejected_structure"]
    assert replies[2].json()["reasons"][0]["code"] == "duplicate_key"
    (record,) = (each for each in running.records("raw") if each.key() == b"twice")
    assert (record.value(), record.headers()) == (repeated, [("traceparent", traceparent.encode())])
    for door in running.doors:
        with client_of(door, "north-token", wait=0) as client:
            assert [client.get(each.headers["Location"]).json() for each in replies] == [
                each.json() for each in replies
            ]


def test_no_client_sees_or_speaks_for_another(running, north):
    before = len(running.records("raw"))
    location = north.post("/v1/submissions", json=ticket("private")).headers["Location"]
    real = Ticket.read(location.rpartition("/")[2])
    with client_of(running.doors[1], "south-token") as south, client_of(running.doors[1], "one-token") as one:
        for path in ("/v1/submissions", "/v1/check"):
            assert problem(south.post(path, json=ticket("theirs")))[0] == 403
            assert problem(one.post(path, json=ticket("theirs")))[0] == 403
            assert problem(north.post(path, json=ticket("theirs"), headers={"Authorization": ""}))[0] == 401
        assert problem(south.get(location))[0] == problem(one.get(location))[0] == 404
        assert problem(south.get(f"/v1/submissions/{replace(real, tenant='south')}"))[0] == 404
    assert problem(north.get(f"/v1/submissions/{replace(real, digest=bytes(8))}"))[0] == 404
    assert problem(north.get(location[:-1]))[0] == 404
    assert len(running.records("raw")) == before + 1


def test_a_check_writes_nothing(running, north):
    before = len(running.records("raw"))
    for _ in range(2):
        assert north.post("/v1/check", json=ticket("checked")).json()["outcome"] == "accepted"
    saved = b"\xef\xbb\xbf" + json.dumps(submission({"title": 1})).encode() + b"\r\n"
    assert north.post("/v1/check", content=saved).json()["reasons"][0]["code"] == "schema_violation"
    assert len(running.records("raw")) == before


def test_an_oversized_body_is_refused_before_it_is_sent(running, north):
    with closing(http.client.HTTPConnection(urlsplit(running.doors[0].url).netloc, timeout=30)) as connection:
        headers = {"Authorization": "Bearer north-token", "Content-Length": str(LIMIT + 1)}
        connection.request("POST", "/v1/submissions", headers=headers)
        assert connection.getresponse().status == 413
    assert problem(north.post("/v1/submissions", content=(b" " * LIMIT for _ in range(2))))[0] == 413
    assert north.post("/v1/submissions", content=json.dumps(ticket("full")).ljust(LIMIT)).status_code == 200


def test_a_killed_door_loses_nothing_that_it_acknowledged(running, stalled):
    doomed, locations = open_door(running), []
    with client_of(doomed, "north-token") as client, ThreadPoolExecutor(4) as pool:

        def keep_sending(name):
            with pytest.raises(httpx.TransportError):  # noqa: PT012
                for number in range(10**6):
                    reply = at_once(client, ticket(f"{name}-{number}"))
                    assert reply.status_code == 202
                    locations.append((f"{name}-{number}", reply.headers["Location"]))

        senders = [pool.submit(keep_sending, name) for name in "abcd"]
        eventually(lambda: len(locations) >= 12)
        doomed.kill()
    assert [each.result() for each in senders] == [None] * 4
    with client_of(running.doors[0], "north-token") as client:
        assert client.get(locations[0][1], headers={"Prefer": "wait=1"}).status_code == 202
        with client_of(running.doors[0], "south-token") as south:
            assert south.get(locations[0][1]).status_code == 404
        stalled()
        with ThreadPoolExecutor(8) as pool:
            outcomes = list(pool.map(lambda each: client.get(each[1]).json(), locations))
    assert [(each["intent"], each["outcome"]) for each in outcomes] == [
        (it, "accepted") for it, _ in locations
    ]


def test_too_many_waits_are_turned_away_and_a_stop_ends_the_rest_with_202(running, stalled):
    door = open_door(running)
    with client_of(door, "north-token") as client, ExitStack() as stack:
        waits, before = [], len(running.records("raw"))
        for number in range(MOST):
            waits.append(stack.enter_context(closing(http.client.HTTPConnection(urlsplit(door.url).netloc))))
            waits[-1].request("POST", "/v1/submissions", json.dumps(ticket(f"w-{number}")), client.headers)
        eventually(lambda: len(running.records("raw")) == before + MOST)
        refused = at_once(client, ticket("one too many"))
        assert (problem(refused)[0], refused.headers["Retry-After"]) == (503, "2")
        # A client that hangs up gives up its place.
        waits.pop().sock.shutdown(socket.SHUT_RDWR)
        eventually(lambda: at_once(client, ticket("one more")).status_code == 202, patience=30)
        running.stop(door)
        assert {each.getresponse().status for each in waits} == {202}


def test_the_outcome_that_settles_an_effect_takes_the_place_of_the_first(running, north, stalled):
    """The test writes both, as a reconciler would."""
    sent = at_once(north, ticket("doubted", tenant="north"))
    body, location = sent.request.content, sent.headers["Location"]
    its = Ticket.read(sent.json()["id"])
    origin = {"topic": f"{running.prefix}raw", "partition": its.partition, "offset": its.offset}
    outcome = north.post("/v1/check", content=body).json() | {"origin": origin}
    for name in ("indeterminate_effect", "rejected_effect"):
        running.produce(json.dumps(outcome | {"outcome": name}).encode(), name, key="doubted")
        running.producer.flush()
        for door in running.doors:
            with client_of(door, "north-token") as client:
                eventually(
                    lambda it=client, name=name: it.get(location).json()["outcome"] == name, patience=30
                )


def test_outcomes_are_found_in_new_partitions_and_missed_once_deleted(running, north):
    old = north.post("/v1/submissions", json=ticket("old")).headers["Location"]
    running.admin.grow(running.prefix + "accepted", 7)
    running.stop(running.gates["effect"])
    running.gates["effect"] = running.worker("effect")
    # This replica still believes in two partitions.
    locations = [at_once(north, ticket(f"moved-{number}")).headers["Location"] for number in range(4)]
    with client_of(running.doors[1], "north-token") as client:
        assert {client.get(each).json()["outcome"] for each in [old, *locations]} == {"accepted"}
        assert max(each.partition() for each in running.records("accepted")) > 1
        for topic in OUTCOMES:
            running.admin.trim(running.prefix + topic)
        assert problem(client.get(old))[0] == 410
