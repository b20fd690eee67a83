import gzip
import json
import socket
import threading
from base64 import b64decode
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime
from urllib.parse import parse_qs, unquote, urlsplit

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from fivegate.reconcile.adapters import Done, Held, NotSent, Receipt, Refused, Unknown
from fivegate.schemas.mistakes import Mistake

from support.systems import answers, call

ORDER = call({"asset": "P-101"})
DONE = Done(Receipt("WO-1"))
BODY, CHUNKED = b'{"id":"WO-1"}', b"HTTP/1.1 201 OK\r\ntransfer-encoding: chunked\r\n\r\n"
FORM = {"Content-Type": "application/x-www-form-urlencoded; charset=utf-8"}


def test_posts_the_command_with_its_keys_and_reads_the_receipt(server, adapter):
    answers(server, 201, {"order": {"no": 7, "a/b": [True]}, "pages": 3})
    places = {"id": "/order/no", "details": {"ok": "/order/a~1b/0", "x": "/x"}, "usage": {"pages": "/pages"}}
    system = adapter(
        add={"ref": "{action_key}"}, receipt=places, idempotency={"honoured_for": "24h"}, token="t\n"
    )
    assert system.send(ORDER) == Done(Receipt("7", {"ok": True}, {"pages": 3}))
    [(_, _, headers, body)] = server.seen
    assert json.loads(body) == {"asset": "P-101", "ref": ORDER.action_key}
    assert (headers["idempotency-key"], headers["authorization"]) == (ORDER.idempotency_key, "Bearer t")
    assert (system.honours_key_for, system.can_be_asked) == (timedelta(days=1), False)


@pytest.mark.parametrize(
    ("status", "expected"),
    [
        (200, DONE),
        (202, Unknown("bad_reply")),
        (303, Unknown("bad_reply")),
        (307, Unknown("bad_reply")),
        (401, NotSent("unauthorised")),
        (403, NotSent("unauthorised")),
        (404, NotSent("misconfigured")),
        (409, Unknown("bad_reply")),
        (410, Refused("superseded")),
        (412, Refused("superseded")),
        (422, Refused()),
        (429, NotSent("throttled")),
        (500, Unknown("server_error")),
        (503, Unknown("server_error")),
    ],
)
def test_each_status_has_its_meaning_after_one_request(server, adapter, status, expected):
    answers(server, status, {"id": "WO-1"}, location="/elsewhere")
    assert adapter(statuses={"superseded": [410]}).send(ORDER) == expected
    assert len(server.seen) == 1


def test_a_404_refuses_a_command_that_names_its_path(server, adapter):
    answers(server, 404)
    assert adapter("/assets/{command.asset}").send(ORDER) == Refused()
    assert adapter("/{tenant}?asset={command.asset}").send(ORDER) == NotSent("misconfigured")


def test_retry_after_is_seconds_or_a_date_and_is_bounded(server, adapter):
    system, later = adapter(), format_datetime(datetime.now(UTC) + timedelta(days=2), usegmt=True)
    for text, seconds in {"7": 7, later: 3600, "9" * 400: 3600, "Sun, 06 Nov 1994 08:49:37 GMT": 0}.items():
        answers(server, 429, retry_after=text)
        assert system.send(ORDER) == NotSent("throttled", timedelta(seconds=seconds))
    answers(server, 429, retry_after="soon")
    assert system.send(ORDER) == NotSent("throttled")


@pytest.mark.parametrize("body", [b"", b"<html>", {"id": None}, {"id": True}, {"id": ""}, {"id": "a\0"}, []])
def test_a_success_with_no_id_needs_asking(server, adapter, body):
    answers(server, 200, body)
    assert adapter().send(ORDER) == Unknown("bad_reply")
    asked = adapter(add={"ref": "{action_key}"}, ask={"url": server.url + "/{action_key}"})
    assert asked.send(ORDER) == Done(Receipt(None))


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=10)
@given(st.lists(st.text('a/?#&=%+ \r\n"\\{};,.é😀', min_size=1).map("x{}x".format), max_size=8))
def test_a_value_stays_in_its_place(server, adapter, texts):
    system = adapter(
        "/a/{command.v}/b;v=1?q={command.v}&z=1",
        headers={"If-Match": '"{command.v}"'},
        body={"n": "{command.n}", "in": ["<{command.v}>"]},
    )
    for text in (text for text in texts if "/." not in text and "\\." not in text):
        assert system.send(call({"v": text, "n": 5})) == DONE
        _, path, headers, body = server.seen[-1]
        assert [unquote(part) for part in urlsplit(path).path.split("/")] == ["", "a", text, "b;v=1"]
        assert parse_qs(urlsplit(path).query) == {"q": [text], "z": ["1"]}
        assert [unquote(part) for part in headers["if-match"].split('"')] == ["", text, ""]
        assert json.loads(body) == {"n": 5, "in": [f"<{text}>"]}


@pytest.mark.parametrize(
    "command",
    [{}, 5, {"v": "a", "ref": "mine"}, *({"v": v} for v in (".", "..", "", "a/../b", "..\\b", None, [1]))],
)
def test_a_command_that_does_not_fit_is_refused_unsent(server, adapter, command):
    system = adapter("/a/{command.v}", add={"ref": "{action_key}"})
    assert (system.send(call(command)), server.seen) == (Refused("invalid_command"), [])


def test_a_form_nests_with_brackets_and_no_name_leaves_its_field(server, adapter):
    system = adapter(headers=FORM, add={"metadata": {"ref": "{action_key}"}})
    command = {"note": "a&b=c پ", "n": 2, "on": True, "no": None, "items": [{"q": 1.5}, "x"]}
    assert system.send(sent := call(command)) == DONE
    assert parse_qs(server.seen[0][3].decode()) == {
        "note": ["a&b=c پ"],
        "n": ["2"],
        "on": ["true"],
        "items[0][q]": ["1.5"],
        "items[1]": ["x"],
        "metadata[ref]": [sent.action_key],
    }
    for unfit in ({"metadata[ref]": "mine"}, {"a": {"b][c": 1}}, {"a": {"": 1}}, [1]):
        assert system.send(call(unfit)) == Refused("invalid_command")
    assert len(server.seen) == 1


def test_a_403_may_be_listed_as_a_refusal(server, adapter):
    answers(server, 403)
    assert adapter(statuses={"refused": [403]}).send(ORDER) == Refused()


def test_retry_after_comes_with_a_503_and_with_a_lookup(server, adapter):
    system = adapter(ask={"url": server.url + "/{intent}"})
    answers(server, 503, retry_after="7")
    assert system.send(ORDER) == system.ask(ORDER) == Unknown("server_error", timedelta(seconds=7))


def test_no_connection_is_proof_and_a_lost_reply_is_not(server, adapter):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        assert adapter(url=f"http://127.0.0.1:{unheard.getsockname()[1]}").send(ORDER) == NotSent(
            "unreachable"
        )
    system = adapter()
    assert system.send(ORDER) == DONE
    server.answer = lambda exchange: exchange.hang_up()
    assert system.send(ORDER) == Unknown("reply_lost")
    server.answer = lambda exchange: (exchange.reply(201, {"id": 1}, content_length=99), exchange.hang_up())
    assert system.send(ORDER) == Unknown("reply_lost")
    assert len(server.seen) == 3


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        (
            b"HTTP/1.1 103 Hints\r\nlink: <a>\r\n\r\nHTTP/1.1 100 Go\r\n\r\nHTTP/1.1 201 OK\r\n\r\n" + BODY,
            DONE,
        ),
        (b"HTTP/1.0 200 OK\ncontent-length: 13\n\n" + BODY, DONE),
        (CHUNKED + b"2\r\n" + BODY[:2] + b"\r\nb;x=1\r\n" + BODY[2:] + b"\r\n0\r\na: b\r\n\r\n", DONE),
        (CHUNKED + b"d\r\n" + BODY + b"\r\n", Unknown("reply_lost")),
        (CHUNKED + b"-1\r\n" + BODY * 999, Unknown("bad_reply")),
        (b"HTTP/1.1 422 No\r\ncontent-type: application/js", Unknown("reply_lost")),
        (b"HTTP/1.1 422 No\r\n" + b"a: b\r\n" * 500, Unknown("reply_lost")),
        (b"SSH-2.0\r\n", Unknown("reply_lost")),
    ],
    ids=[
        "interim",
        "bare line feeds",
        "chunks",
        "cut chunks",
        "a negative chunk",
        "cut head",
        "long head",
        "no HTTP",
    ],
)
def test_a_reply_counts_only_if_it_is_whole(server, adapter, reply, expected):
    server.answer = lambda exchange: (exchange.wfile.write(reply), exchange.hang_up())
    assert adapter(max_reply_bytes=1000).send(ORDER) == expected


def test_bytes_past_a_reply_are_never_taken_for_the_next(server, adapter):
    reply, system = b"HTTP/1.1 201 OK\r\ncontent-length: 13\r\n\r\n" + BODY, adapter()
    server.answer = lambda it: it.wfile.write(reply + b"HTTP/1.1 422 No\r\ncontent-length: 0\r\n\r\n")
    assert [system.send(ORDER), system.send(ORDER)] == [DONE, DONE]


def test_a_connection_is_kept_until_the_server_closes_it(server, adapter):
    ports, system = [], adapter()

    def answer(exchange):
        ports.append(exchange.client_address[1])
        exchange.reply(201, {"id": "WO-1"})
        exchange.close_connection = len(ports) == 2

    server.answer = answer
    assert [system.send(ORDER), system.send(ORDER)] == [DONE, DONE]
    assert server.hung_up.wait(5)
    assert system.send(ORDER) == DONE
    assert ports[0] == ports[1] != ports[2]


@pytest.mark.parametrize(
    "start", [b"HTTP/1.1 201 OK\r\nx: ", b"HTTP/1.1 201 OK\r\ncontent-length: 9999\r\n\r\n"]
)
def test_a_reply_that_drips_for_ever_times_out(server, adapter, start):
    def drip(exchange):
        exchange.wfile.write(start)
        while not server.hung_up.wait(0.01):
            exchange.wfile.write(b" ")

    server.answer = drip
    assert adapter(seconds=0.2).send(ORDER) == Unknown("timeout")


def test_a_reply_is_bounded_even_if_compressed(server, adapter):
    system, fits = adapter(max_reply_bytes=1000), b'{"id": "WO-1"}'.ljust(1000)
    for body, encoding, expected in [
        (fits, "identity", DONE),
        (gzip.compress(fits), "gzip", DONE),
        (fits + b" ", "identity", Unknown("bad_reply")),
        (gzip.compress(fits + b" "), "gzip", Unknown("bad_reply")),
        (gzip.compress(fits)[:-4], "gzip", Unknown("bad_reply")),
        (fits, "gzip", Unknown("bad_reply")),
    ]:
        answers(server, 201, body, content_encoding=encoding)
        assert system.send(ORDER) == expected


def test_asking_finds_only_what_has_the_key(server, adapter):
    ours, unmarked = {"id": 1, "ref": ORDER.action_key}, {"id": 3}
    question = {"url": server.url + "/orders?ref={action_key}", "list": "/items"}
    options = {"add": {"ref": "{action_key}"}, "headers": {"X-Key": "k", "If-Match": "{command.asset}"}}
    answers(server, 200, {"items": [ours, {"id": 2, "ref": "other"}, unmarked]})
    assert [held.fields for held in adapter(ask=question, **options).ask(ORDER)] == [ours]
    system = adapter(ask={**question, "key": "/ref"}, **options)
    assert system.ask(ORDER) == [Held(Receipt("1"), ours)]
    assert (server.seen[-1][2]["x-key"], server.seen[-1][2]["if-match"]) == ("k", None)
    for status, body, expected in [
        (200, {"items": ours}, [Held(Receipt("1"), ours)]),
        (200, {"items": []}, []),
        (404, b"", []),
        (200, {"error": "busy"}, Unknown("bad_reply")),
        (200, {"items": [{"ref": ORDER.action_key}]}, Unknown("bad_reply")),
        (429, b"", Unknown("throttled")),
        (500, {"items": []}, Unknown("server_error")),
    ]:
        answers(server, status, body)
        assert system.ask(ORDER) == expected


def test_threads_share_one_token_and_renew_it_once_after_a_401(server, adapter):
    issued, valid, together = [], {"Bearer t1"}, threading.Barrier(8)

    def answer(exchange):
        if exchange.path == "/token":
            issued.append(b64decode(exchange.headers["authorization"].split()[1]))
            exchange.reply(200, {"access_token": f"t{len(issued)}", "expires_in": "3600"})
        else:
            together.wait(5)
            exchange.reply(201 if exchange.headers["authorization"] in valid else 401, {"id": "WO-1"})

    server.answer = answer
    system = adapter(oauth={"url": server.url + "/token", "client_id": "me", "client_secret": "a:b"})
    with ThreadPoolExecutor(8) as threads:
        assert list(threads.map(system.send, [ORDER] * 16)) == [DONE] * 16
        valid = {"Bearer t2"}
        assert list(threads.map(system.send, [ORDER] * 8)) == [NotSent("unauthorised")] * 8
        assert list(threads.map(system.send, [ORDER] * 8)) == [DONE] * 8
    assert issued == [b"me:a%3Ab"] * 2


@pytest.mark.parametrize(
    ("status", "cause"), [(400, "unauthorised"), (500, "server_error"), (200, "bad_reply")]
)
def test_with_no_token_nothing_is_sent(server, adapter, status, cause):
    answers(server, status, {"access_token": "two\nlines"})
    oauth = {"url": server.url + "/token", "client_id": "me", "client_secret": "s", "secret_in": "body"}
    assert adapter(oauth=oauth).send(ORDER) == NotSent(cause)
    assert [(path, body) for _, path, _, body in server.seen] == [
        ("/token", b"grant_type=client_credentials&client_id=me&client_secret=s")
    ]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"url": "cmms/orders"}, "url: must look like"),
        ({"url": "http://{tenant}.example.com/"}, "placeholder in its host"),
        ({"url": "http://me:secret@example.com/"}, "user or password"),
        ({"url": "http://example.com/{actionkey}"}, "did you mean 'action_key'"),
        ({"url": "http://example.com/{action_key"}, "no placeholder"),
        ({"headers": {"X": "secret\nY: 1"}}, "headers.X: must be one line"),
        ({"token": "Bearer secret"}, "token alone"),
        ({"statuses": {"refused": [429]}}, "429 says nothing"),
        ({"statuses": {"wait": [504]}}, "can follow an effect"),
        ({"statuses": {"refused": [500]}}, "less than 500"),
        ({"idempotency": {"honoured_for": "1h", "header": None}}, "needs {idempotency_key}"),
        ({"ask": {"url": "http://example.com/orders"}}, "ask.url: must say which"),
        ({"ask": {"url": "http://example.com/{command.asset}"}}, "ask.url: must say which"),
        ({"ask": {"url": "http://example.com/{tenant}/{contract}"}}, "ask.url: must say which"),
        ({"ask": {"url": "http://example.com/{action_key}"}}, "ask: looks for {action_key}, which"),
        ({"ask": {"url": "http://example.com/", "key": "/ref"}}, "never sends"),
        ({"ask": {"url": "http://example.com/{intent}", "absent": [403]}}, "cannot list 403"),
        ({"ask": {"url": "http://example.com/{intent}", "pages": {"parameter": "a"}}}, "needs 'next' or"),
        ({"statuses": {"refused": [401]}}, "401 says nothing"),
        ({"status": {"done": ["a"], "pending": ["a"]}}, "lists 'a' twice"),
        ({"refusal": {"unknown": ["a"]}}, "together"),
        ({"headers": FORM, "add": {"metadata[ref]": "{action_key}"}}, "add: must be a mapping, for a form"),
        ({"headers": FORM, "body": "a=1"}, "body: must be a mapping, for a form"),
        ({"proxy": "https://me:secret@proxy"}, "proxy: must look like"),
        ({"cert_file": "absent.pem", "key_password": "secret"}, "cert_file: must be"),
        ({"key_file": "key.pem"}, "no 'cert_file'"),
        ({"receipt": {"id": "id"}}, "JSON Pointer"),
        ({"ca_file": "absent.pem"}, "ca_file: must be"),
    ],
)
def test_a_wrong_option_is_explained_without_its_secret(adapter, options, message):
    with pytest.raises(Mistake, match=message) as raised:
        adapter(**options)
    assert "secret" not in str(raised.value)
