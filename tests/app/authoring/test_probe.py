import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from fivegate.schemas.contracts.compile import PROFILES, compile_schema

from support.maintenance import cases
from support.projects import STRING, closed, submission, write_files, write_project

KEY = "key-for-tests"
SCHEMA = closed(title=STRING | {"maxLength": 5})
# Each provider's path, the header with its key, its format, and the way to the schema in a request.
ROUTES = {
    "openai": ("/chat/completions", "authorization", "openai-chat", "response_format json_schema schema"),
    "anthropic": ("/messages", "x-api-key", "anthropic-messages", "output_config format schema"),
    "gemini": (
        "/models/a%2Fb:generateContent",
        "x-goog-api-key",
        "gemini",
        "generationConfig responseJsonSchema",
    ),
    "bedrock": (
        "/model/a%2Fb/converse",
        "authorization",
        "bedrock-converse",
        "outputConfig textFormat structure jsonSchema schema",
    ),
}


class Provider(BaseHTTPRequestHandler):
    """Answers with the word that the prompt asks for."""

    def do_POST(self):
        text = self.rfile.read(int(self.headers["content-length"])).decode()
        [(provider, (_, header, format, way))] = [each for each in ROUTES.items() if each[1][0] == self.path]
        schema = json.loads(text)
        for key in way.split():
            schema = schema[key]
        self.server.seen.append((provider, json.loads(schema) if provider == "bedrock" else schema))
        allowed = self.headers.get(header, "").removeprefix("Bearer ") == KEY
        answer = cases.wrap(format, json.dumps({"title": text.split("<")[1].split(">")[0]}))
        self.send_response(200 if allowed else 401)
        self.end_headers()
        self.wfile.write((answer if allowed else f"bad key {self.headers.get(header)}").encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def server(tmp_path, monkeypatch):
    with HTTPServer(("127.0.0.1", 0), Provider) as server:
        server.seen = []
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        monkeypatch.setenv("PROBE_KEY", KEY)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        endpoint = {
            "url": f"http://127.0.0.1:{server.server_port}/",
            "model": "a/b",
            "key_variable": "PROBE_KEY",
        }
        prompts = [{"prompt": f"Say <{word}>", "case": "good"} for word in ("fine", "no", "far too long")]
        case = {"name": "good", "outcome": "accepted", "submission": submission({"title": "a"})}
        files = {
            "endpoints.yaml": {"endpoints": {name: endpoint | {"provider": name} for name in ROUTES}},
            "contracts/ticket/1.0.0/cases.jsonl": json.dumps(case),
            "contracts/ticket/1.0.0/prompts.jsonl": "\n".join(
                map(json.dumps, [*prompts, {"prompt": "<no>"}])
            ),
        }
        write_project(tmp_path, SCHEMA, rules={"curt": {"require": 'value.title != "no"'}}, files=files)
        yield server
        server.shutdown()


def test_sends_each_provider_its_own_schema_and_counts_what_passes(fivegate, server):
    ran = fivegate("contract probe ticket --json")
    assert ran.code == 0
    assert server.seen == [
        (name, compile_schema(SCHEMA, PROFILES[name]).schema) for name in ROUTES for _ in range(4)
    ]
    scores = [json.loads(line) for line in ran.out.splitlines()]
    assert [each["endpoint"] for each in scores] == list(ROUTES)
    for score in scores:
        assert [score[key] for key in ("answered", "well_formed", "judged", "accepted")] == [4, 3, 3, 1]
        assert score["reasons"] == {"curt": 1, "schema_violation": 1}
    assert "6 of 8 (75%)  2 of 6 (33%)" in fivegate("contract probe ticket --endpoint gemini --repeat 2").out


@pytest.mark.parametrize("release", ["triage-8", "triage-[7-9].*", "triage-[!7]"])
def test_a_prompt_with_no_case_is_not_stopped_for_its_release(fivegate, server, tmp_path, release):
    prompts = {"contracts/ticket/1.0.0/prompts.jsonl": json.dumps({"prompt": "<fine>"})}
    write_project(tmp_path, SCHEMA, releases=[release], files=prompts)
    assert json.loads(fivegate("contract probe ticket --endpoint openai --json").out)["well_formed"] == 1


def test_a_refused_request_ends_that_endpoint_and_never_shows_the_key(fivegate, server, monkeypatch):
    monkeypatch.setenv("PROBE_KEY", "another-key")
    ran = fivegate("contract probe ticket")
    assert (ran.code, ran.out.count("HTTP 401: bad key"), len(server.seen)) == (1, 4, 4)
    assert "another-key" not in ran.out + ran.err


def test_sends_nothing_until_it_is_set_up(fivegate, server, monkeypatch, tmp_path):
    monkeypatch.delenv("PROBE_KEY")
    assert "PROBE_KEY must hold the key" in fivegate("contract probe ticket").out
    write_files(tmp_path, {"contracts/ticket/1.0.0/prompts.jsonl": '{"prompt": "a", "case": "god"}'})
    assert "did you mean 'good'" in fivegate("contract probe ticket").err
    (tmp_path / "endpoints.yaml").unlink()
    assert "must say where to send" in fivegate("contract probe ticket").err
    assert server.seen == []
