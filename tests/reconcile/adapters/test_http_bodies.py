"""What a reply's body can change about its status."""

import pytest

from fivegate.reconcile.adapters import Done, Held, Receipt, Refused, Unknown

from support.systems import answers, call

ORDER, RECEIPT = call({"asset": "P-101"}), Receipt("1")
STATUS = {"at": "/state/code", "done": ["ok", 1], "refused": ["no"], "pending": ["soon"]}


@pytest.fixture
def asked(server, adapter):
    return lambda **options: adapter(ask={"url": server.url + "/{intent}"}, **options)


@pytest.mark.parametrize(
    "word",
    [
        "failed",
        "FAILURE",
        "Rejected",
        "canceled",
        "payment_failed",
        "pending",
        "In Progress",
        "requires_action",
    ],
)
def test_with_no_setting_a_plain_failure_or_delay_is_neither_done_nor_refused(server, adapter, asked, word):
    answers(server, 200, {"id": 1, "status": word})
    expected = Unknown("unlisted_status", receipt=RECEIPT)
    assert [adapter().send(ORDER), asked().send(ORDER), asked().ask(ORDER)] == [expected] * 3
    assert adapter(status={"done": [word]}).send(ORDER) == Done(RECEIPT)


@pytest.mark.parametrize(
    "word", ["succeeded", "open", "new", "spending", "no_errors", 200, None, {"a": "failed"}]
)
def test_any_other_status_is_no_objection(server, adapter, word):
    answers(server, 201, {"id": 1, "status": word, "last_export": {"status": "failed"}})
    assert adapter().send(ORDER) == Done(RECEIPT)


def test_a_status_that_the_command_sets_and_a_202s_delay_are_expected(server, asked):
    answers(server, 200, {"id": 1, "status": "cancelled"})
    assert asked().send(call({"status": "cancelled"})) == Done(RECEIPT)
    cancelling = asked(body={"status": "cancelled"})
    assert (cancelling.send(ORDER), cancelling.ask(ORDER)[0].says_done) == (Done(RECEIPT), True)
    answers(server, 202, {"id": 1, "status": "queued"})
    assert asked().send(ORDER) == Done(RECEIPT)
    answers(server, 202, {"id": 1, "status": "failed"})
    assert asked().send(ORDER) == Unknown("unlisted_status", receipt=RECEIPT)


def test_the_lists_decide_for_replies_and_lookups_alike(server, asked):
    system = asked(status=STATUS, refusal={"message": "/why"})
    for code in ("ok", 1):
        answers(server, 200, body := {"id": 1, "state": {"code": code}})
        assert (system.send(ORDER), system.ask(ORDER)) == (Done(RECEIPT), [Held(RECEIPT, body, True)])
    for code, cause in [("soon", "pending"), *((it, "unlisted_status") for it in ("OK", "1", True, None))]:
        answers(server, 200, {"id": 1, "state": {"code": code}})
        assert system.send(ORDER) == system.ask(ORDER) == Unknown(cause, receipt=RECEIPT)
    answers(server, 200, body := {"id": 1, "state": {"code": "no"}, "why": "card closed"})
    assert system.send(ORDER) == Refused("declined", "card closed", RECEIPT)
    assert system.ask(ORDER) == [Held(RECEIPT, body, refusal=Refused(message="card closed"))]


def test_a_pending_record_hides_no_second_one(server, asked):
    items = [{"id": id, "state": {"code": code}} for id, code in enumerate(["no", "soon", "ok"])]
    answers(server, 200, items[:2])
    assert asked(status=STATUS).ask(ORDER) == Unknown("pending", receipt=RECEIPT)
    answers(server, 200, items)
    assert [each.refusal is None for each in asked(status=STATUS).ask(ORDER)] == [False, True, True]


@pytest.mark.parametrize(
    ("status", "body"),
    [
        (400, {"error": {"type": "idempotency_error", "message": "…"}}),
        (422, {"status": 422, "errorCode": "704", "errorType": "validation"}),
        (400, {"errors": [{"code": "OTHER"}, {"code": "IDEMPOTENCY_KEY_REUSED"}]}),
        (422, {"title": "Idempotency-Key is already used"}),
        (412, {"fault": {"number": 17}}),
    ],
)
def test_an_error_that_means_an_earlier_call_is_no_refusal(server, adapter, status, body):
    answers(server, status, body)
    assert adapter(refusal={"code": "/fault/number", "unknown": ["17"]}).send(ORDER) == Unknown(
        "earlier_call"
    )


@pytest.mark.parametrize("body", [b"<html>", [], {"errorCode": "137"}, {"request": {"idempotency_key": "k"}}])
def test_any_other_error_still_refuses(server, adapter, body):
    answers(server, 422, body)
    assert adapter().send(ORDER) == Refused()


def test_the_systems_words_are_taken_only_from_where_the_setting_says_and_hold_no_credential(server, adapter):
    answers(server, 422, {"a": 5, "error": {"message": "tok-1 and key-of-the-system may not: out of stock"}})
    assert adapter().send(ORDER).message is None
    credentials = {"token": "tok-1", "headers": {"X-Key": "Key key-of-the-system"}}
    answer = adapter(refusal={"message": ["/none", "/a", "/error/message"]}, **credentials).send(ORDER)
    assert answer.message == "… and … may not: out of stock"
    assert "stock" not in repr(answer)
