"""Certificates and proxies: what gets through, and which failures prove that nothing did."""

import socket
import ssl
import subprocess
from base64 import b64encode
from select import select
from shutil import which

import pytest

from fivegate.reconcile.adapters import Done, NotSent, Receipt, Unknown
from fivegate.reconcile.adapters.http_client import ClientOptions, HttpClient
from fivegate.schemas.mistakes import Mistake

from support import missing
from support.systems import Exchange, WebServer, answers, call, surroundings

ORDER, DONE = call({"asset": "P-101"}), Done(Receipt("WO-1"))


@pytest.fixture(scope="module")
def pem(tmp_path_factory):
    which("openssl") or missing("openssl")
    folder = tmp_path_factory.mktemp("certificates")
    for name, guard in {"server": "-nodes", "client": "-passout pass:open", "stranger": "-nodes"}.items():
        make = f"openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 {guard} -subj /CN={name}"
        make += f" -keyout {name}.key -out {name}.pem -addext subjectAltName=IP:127.0.0.1"
        subprocess.run(make.split(), cwd=folder, check=True, capture_output=True)
    return lambda name: str(folder / name)


@pytest.fixture
def tls(pem):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(pem("server.pem"), pem("server.key"))
    return context


def test_a_servers_certificate_must_be_trusted(pem, tls, adapter):
    with WebServer(tls) as secure:
        assert adapter(url=secure.url).send(ORDER) == NotSent("misconfigured")
        assert adapter(url=secure.url, ca_file=pem("server.pem")).send(ORDER) == DONE


def test_a_client_certificate_is_shown_and_a_wrong_one_gets_nothing_done(pem, tls, adapter):
    tls.verify_mode = ssl.CERT_REQUIRED
    tls.load_verify_locations(pem("client.pem"))
    ours = {"cert_file": pem("client.pem"), "key_file": pem("client.key")}
    with WebServer(tls) as secure:
        trusting = {"url": secure.url, "ca_file": pem("server.pem")}
        for wrong in ({}, {"cert_file": pem("stranger.pem"), "key_file": pem("stranger.key")}):
            assert adapter(**trusting, **wrong).send(ORDER) == NotSent("unauthorised")
        assert secure.seen == []
        assert adapter(**trusting, **ours, key_password="open").send(ORDER) == DONE
    with pytest.raises(Mistake, match="key_password"):
        adapter(**ours)


def tunnel(exchange):
    with socket.create_connection(("127.0.0.1", int(exchange.path.rpartition(":")[2]))) as server:
        exchange.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
        ends = {server: exchange.connection, exchange.connection: server}
        while data := (source := select(ends, [], [])[0][0]).recv(65536):
            ends[source].sendall(data)
    exchange.hang_up()


def test_through_a_proxy_only_what_went_into_the_tunnel_may_have_arrived(
    pem, tls, server, adapter, monkeypatch
):
    monkeypatch.setattr(Exchange, "do_CONNECT", Exchange.serve, raising=False)
    with WebServer(tls) as secure:
        proxy = server.url.replace("//", "//me:p%40ss@")
        system = adapter(url=secure.url, ca_file=pem("server.pem"), proxy=proxy, token="t", seconds=0.5)
        for status, cause in {407: "unauthorised", 403: "unauthorised", 502: "unreachable"}.items():
            answers(server, status)
            assert system.send(ORDER) == NotSent(cause)
        for silence in (Exchange.hang_up, lambda exchange: exchange.rfile.read(1)):
            server.answer = silence
            assert system.send(ORDER) == NotSent("unreachable")
        server.answer = tunnel
        assert [system.send(ORDER), system.send(ORDER)] == [DONE, DONE]
        secure.answer = Exchange.hang_up
        assert [system.send(ORDER), system.send(ORDER)] == [Unknown("reply_lost")] * 2
    seen_by_proxy, seen_by_system = server.seen[-1][2], secure.seen[-1][2]
    assert seen_by_proxy["proxy-authorization"] == f"Basic {b64encode(b'me:p@ss').decode()}"
    assert (seen_by_proxy["authorization"], seen_by_system["proxy-authorization"]) == (None, None)


def test_a_plain_request_is_handed_to_the_proxy_whole(server, adapter):
    with WebServer() as behind:
        system = adapter(url=behind.url + "/orders?a=1", proxy=server.url)
        assert (system.send(ORDER), server.seen[0][1]) == (DONE, behind.url + "/orders?a=1")
        for status, expected in {407: NotSent("unauthorised"), 502: Unknown("server_error")}.items():
            answers(server, status)
            assert system.send(ORDER) == expected


def test_the_client_for_other_adapters_gives_their_answers(server):
    client = HttpClient(ClientOptions(token="t"), surroundings())
    assert client.request("POST", server.url, {}, b"{}").json() == {"id": "WO-1"}
    assert server.seen[0][2]["authorization"] == "Bearer t"
    server.answer = Exchange.hang_up
    assert client.request("GET", server.url, {}) == Unknown("reply_lost")
    for path, headers in [("/a b", {}), ("/", {"a": "b\r\nc: d"}), ("/", {"a: b": "c"})]:
        assert client.request("GET", server.url + path, headers) == NotSent("misconfigured")
    assert len(server.seen) == 2
    client.close()
