import asyncio
import json
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import pytest
from fastapi import HTTPException, Request
from hypothesis import given
from hypothesis import strategies as st
from joserfc import jwt
from joserfc.jwk import ECKey, KeySet, OctKey, RSAKey

from fivegate import Project, SetupError, Unavailable
from fivegate.api.backend import preferred_wait
from fivegate.api.callers import Caller, Callers
from fivegate.api.provider import Provider
from fivegate.doctor import doors
from fivegate.schemas.mistakes import validated
from fivegate.schemas.settings.project import Settings
from fivegate.store import files

from support.projects import write_files

NORTH = Caller("shop", {"north"})
RSA, EC = RSAKey.generate_key(auto_kid=True), ECKey.generate_key(auto_kid=True)
AUDIENCE = "https://gates.example.com/mcp"
CLIENTS = {
    "shop": {"token": "shop-token", "tenants": ["north"]},
    "billing": {"subject": "service-7", "tenants": "all"},
    "staff": {"group": "support", "tenants": ["north", "south"]},
}


@pytest.fixture
def issuer():
    """Serves discovery and keys, as a provider does."""
    state = SimpleNamespace(keys=[RSA], asked=0, is_up=True, now=0)

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            state.asked += self.path == "/keys"
            described = {"issuer": state.url, "jwks_uri": f"{state.url}/keys"}
            self.send_response(200 if state.is_up else 503)
            self.end_headers()
            self.wfile.write(
                json.dumps(KeySet(state.keys).as_dict() if self.path == "/keys" else described).encode()
            )

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        state.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield state
        server.shutdown()


def settings_of(issuer, bound=None, **oidc):
    api = {"oidc": {"issuer": issuer.url, "audience": AUDIENCE, **oidc}, "clients": CLIENTS}
    return validated(Settings, {"api": api, "raw": {"tenants": bound}})


def identifier(issuer, bound=None, **oidc):
    api = settings_of(issuer, **oidc).api
    callers = Callers(api.clients, Provider(api.oidc, lambda: issuer.now), bound)

    def identify(key=RSA, alg="RS256", token=None, **claims):
        claims = {"iss": issuer.url, "aud": AUDIENCE, "exp": time.time() + 60, "sub": "tech-1"} | claims
        header = {"alg": alg, "kid": key.kid, "typ": "at+jwt", "nonce": "x"}
        registry = jwt.JWSRegistry(algorithms=[alg], strict_check_header=False)
        present = {name: value for name, value in claims.items() if value is not None}
        try:
            return asyncio.run(
                callers.identify(f"bearer {token or jwt.encode(header, present, key, registry=registry)}")
            )
        except HTTPException as error:
            return error.status_code

    return identify


def status_of(caller, body):
    try:
        caller.vouch_for(body if isinstance(body, bytes) else json.dumps(body).encode())
    except HTTPException as error:
        return error.status_code
    return 200


def test_a_token_gives_a_service_or_a_person_their_tenants(issuer):
    identify = identifier(issuer, tenant_claim="org")
    assert identify(token="shop-token") == NORTH
    assert identify(sub="service-7", aud=["other", AUDIENCE]) == Caller("billing", None)
    assert identify(groups=["support"]) == Caller("tech-1", {"north", "south"}, "tech-1", confirms=True)
    assert identify(org="all").tenants == {"all"}
    assert identify(groups="support-2") == identify(org=[7, ""]) == 403
    assert identifier(issuer, ["south"])(sub="service-7").tenants == ["south"]
    by_email = identifier(issuer, name_claim="email")
    assert by_email(groups="support", email="a@example.com") == 403
    assert by_email(groups="support", email="a@example.com", email_verified=True).actor == "a@example.com"


@pytest.mark.parametrize(
    "flaw",
    [
        {"aud": "other"},
        {"aud": None},
        {"iss": "https://other.example.com"},
        {"exp": None},
        {"exp": 1},
        {"nbf": 2**40},
        {"sub": ["service-7"]},
        {"key": RSAKey.generate_key(parameters={"kid": RSA.kid})},
        {"key": OctKey.import_key(RSA.as_dict(private=False)["n"], {"kid": RSA.kid}), "alg": "HS256"},
        *({"token": each} for each in ("shop-toke", "a.b.c", "eyJhbGciOiJub25lIn0.e30.", "W10.e30.e30", "é")),
    ],
)
def test_a_flawed_token_is_nobodys(issuer, flaw):
    assert identifier(issuer)(**{"sub": "service-7"} | flaw) == 401


def test_keys_follow_the_provider_through_a_rotation_and_an_outage(issuer):
    identify, issuer.is_up = identifier(issuer), False
    with pytest.raises(Unavailable):
        identify(sub="service-7")
    assert identify(token="shop-token") == NORTH
    issuer.is_up, issuer.now = True, 11
    assert identify(sub="service-7").name == "billing"
    issuer.keys = [EC]
    assert [identify(EC, "ES256", sub="service-7") for _ in range(3)] == [401] * 3
    assert issuer.asked == 1
    issuer.now = 22
    assert identify(EC, "ES256", sub="service-7").name == "billing"
    assert identify(sub="service-7") == 401
    issuer.is_up, issuer.now = False, 1000
    assert identify(EC, "ES256", sub="service-7").name == "billing"


def test_the_doctor_asks_the_provider_and_finds_tenants_that_raw_refuses(issuer):
    keys, barred = doors.api(settings_of(issuer, ["north"]))
    assert (keys.status, barred.status, "staff has south" in barred.detail) == ("ok", "warning", True)
    with pytest.raises(Unavailable, match="issuer must be"):
        list(doors.api(settings_of(SimpleNamespace(url=issuer.url + "/"))))


@pytest.mark.parametrize(
    ("body", "status"),
    [
        (b'{"tenant": "north", "output": {"tenant": "a", "tenant": "b", "n": NaN}}', 200),
        (b'{"tenant": "north", "output": 1, "output": 2}', 200),
        (b'{"tenant": "south", "tenant": "north"}', 403),
        (b'{"tenant": "north", "ten\\u0061nt": "south"}', 403),
        (b'{"tenant": ["north"]}', 403),
        (b'{"Tenant": "north"}', 403),
        (b'[{"tenant": "north"}]', 400),
        (b'{"tenant": "north"}\n{"tenant": "south"}', 400),
        (b'\0\0\0\0\1{"tenant": "north"}', 400),
        (b"[" * 100_000, 400),
        (b"", 400),
    ],
    ids=lambda value: repr(value)[:40],
)
def test_only_an_object_with_one_tenant_of_the_callers_is_forwarded(body, status):
    assert status_of(NORTH, body) == status


def test_a_person_acts_only_as_themselves():
    person = Caller("tech-1", {"north"}, "tech-1")
    claims = [{"actor": "tech-1"}, {}, {"actor": "boss"}, {"actor": "tech-1", "on_behalf_of": "boss"}]
    assert [status_of(person, {"tenant": "north"} | each) for each in claims] == [200, 403, 403, 403]


NAMES = st.sampled_from(['"tenant"', '"ten\\u0061nt"', '"actor"', '"output"', '"x"', '"\\ud800"'])
VALUES = st.sampled_from(
    ['"north"', '"n\\u006frth"', '"south"', "null", "NaN", "9" * 5000, '{"tenant":"south"}']
)
STRUCTURE = Project.for_schema(True)


@given(st.lists(st.tuples(NAMES, VALUES), max_size=4))
def test_the_gate_sees_the_tenant_that_the_door_saw(members):
    body = ("{" + ",".join(map(":".join, members)) + "}").encode()
    assert status_of(NORTH, body) in (400, 403) or STRUCTURE.check(body).tenant == "north"


@pytest.mark.parametrize(
    ("prefer", "seconds"),
    [
        ("wait=30", 30),
        ('respond-async, WAIT = "7";x', 7),
        ("wait", 120),
        (f"wait={'9' * 5000}", 120),
        ("wait=-1", 0),
        ("await=3", 0),
        ("", 0),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_wait_is_read_from_the_preferences(prefer, seconds):
    assert preferred_wait(Request({"type": "http", "headers": [(b"prefer", prefer.encode())]})) == seconds


@pytest.mark.parametrize(
    ("api", "message"),
    [
        ("host: 0.0.0.0", "needs 'clients' with 'host'"),
        ("clients: {a: {tenants: all}}", "one of 'token', 'subject' and 'group'"),
        ("clients: {a: {group: g, tenants: all}}", "needs 'oidc'"),
        ("clients: {a: {token: '${NO_SUCH}', tenants: all}}", "NO_SUCH is not set"),
        ("clients: {a: {token: '${NO_SUCH:-}', tenants: all}}", "not empty"),
        ("clients: {a: {token: SECRET, tenants: all}, b: {token: SECRET, tenants: [x]}}", "also that of 'a'"),
        ("{host: '::', clients: {a: {token: SECRET, tenants: all}}}", "16 characters"),
    ],
)
def test_settings_that_would_leave_it_open_or_useless_do_not_load(tmp_path, api, message):
    write_files(tmp_path, {"fivegate.yaml": f"api:\n  {api}\n"})
    with pytest.raises(SetupError, match=rf"fivegate.yaml:\d: api.*{message}") as raised:
        files.api_clients(tmp_path, files.read_settings(tmp_path))
    assert "SECRET" not in str(raised.value)


def test_a_container_can_choose_the_host_and_then_needs_long_tokens(tmp_path, monkeypatch):
    write_files(tmp_path, {"fivegate.yaml": "api: {clients: {a: {token: short, tenants: all}}}"})
    assert files.api_clients(tmp_path, files.read_settings(tmp_path))["a"].token == "short"
    monkeypatch.setenv("FIVEGATE_API_HOST", "0.0.0.0")
    with pytest.raises(SetupError, match="16 characters"):
        files.api_clients(tmp_path, files.read_settings(tmp_path))
