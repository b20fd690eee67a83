"""Sends a compiled schema and sample prompts to an endpoint, and judges what comes back."""

import os
import re
from collections import Counter
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Annotated

import httpx
from pydantic import Field

from fivegate.authoring.endpoints import Endpoint, ProbeRequest, build_request
from fivegate.authoring.folders import Folder, read_models
from fivegate.authoring.testing.cases import CASES_FILE, Case, read_cases
from fivegate.project import Project
from fivegate.schemas.contracts.compile import PROFILES, compile_schema
from fivegate.schemas.contracts.contract import ContractTerms
from fivegate.schemas.errors import SetupError
from fivegate.schemas.mistakes import suggestion
from fivegate.schemas.values import Model

PROMPTS_FILE = "prompts.jsonl"

# A provider may take three minutes to turn a new schema into a grammar.
_TIMEOUT = httpx.Timeout(200, connect=10)
_SET = re.compile(r"\[(?:!.|(.))[^\]]*\]")
_NOBODY = {"tenant": "probe", "actor": "probe", "intent": "probe"}


class Prompt(Model):
    prompt: Annotated[str, Field(min_length=1)]
    # The case that lends its tenant, actor, sources and time. With none, only the structure gate counts.
    case: str | None = None


@dataclass
class Score:
    endpoint: str
    provider: str
    answered: int = 0
    well_formed: int = 0
    judged: int = 0
    accepted: int = 0
    reasons: Counter[str] = field(default_factory=Counter)
    seconds: list[float] = field(default_factory=list)
    error: str | None = None


class Probe:
    def __init__(self, project: Project, folder: Folder) -> None:
        self._project = project
        self._terms: ContractTerms = folder.load().terms
        path, cases = folder.beside(PROMPTS_FILE), read_cases(folder)
        self._prompts: list[tuple[str, Case | None]] = []
        for number, line in read_models(path, Prompt) if path.exists() else ():
            if line.case is not None and line.case not in cases:
                raise SetupError(
                    f"{path}:{number}: {CASES_FILE} has no '{line.case}'{suggestion(line.case, cases)}"
                )
            self._prompts.append((line.prompt, cases.get(line.case or "")))
        if not self._prompts:
            raise SetupError(f'{path} needs sample prompts, one a line: {{"prompt": "…"}}')

    def run(self, name: str, endpoint: Endpoint, repeat: int) -> Score:
        """The first failed request ends an endpoint's turn, since the rest would cost money to fail alike."""
        score = Score(name, endpoint.provider)
        try:
            key = _key(endpoint)
            schema = compile_schema(self._terms.structure.json_schema, PROFILES[endpoint.provider]).schema
            with httpx.Client(timeout=_TIMEOUT) as client:
                for prompt, case in self._prompts * repeat:
                    request = build_request(endpoint, key, schema, prompt)
                    response = _send(client, endpoint, request, key)
                    score.seconds.append(round(response.elapsed.total_seconds(), 3))
                    self._judge(
                        response.content.decode(errors="surrogateescape"), request.format, case, score
                    )
        except SetupError as error:
            score.error = str(error)
        return score

    def _judge(self, output: str, format: str, case: Case | None, score: Score) -> None:
        answer = {
            "contract": self._terms.name,
            "output": output,
            "format": format,
            "call": None,
            "media_type": None,
        }
        now = case.time(self._terms) if case else self._terms.effective_at or datetime.now(UTC)
        envelope = case.submission if case else _NOBODY | {"release": _some_release(self._terms)}
        outcome = self._project.check(envelope | answer, now=now)
        score.answered += 1
        score.well_formed += outcome.gate != "structure"
        if case:
            score.judged += 1
            score.accepted += outcome.outcome == "accepted"
        if case or outcome.gate == "structure":
            score.reasons.update({reason.code for reason in outcome.reasons})


def _some_release(terms: ContractTerms) -> str | None:
    """A pattern matches itself, once each of its sets is down to one character."""
    return _SET.sub(lambda set: set[1] or "~", terms.releases[0]) if terms.releases else None


def _key(endpoint: Endpoint) -> str | None:
    if endpoint.key_variable is None:
        return None
    key = os.environ.get(endpoint.key_variable, "").strip()
    if not (key and key.isascii() and key.isprintable()):
        raise SetupError(f"the environment variable {endpoint.key_variable} must hold the key")
    return key


def _send(client: httpx.Client, endpoint: Endpoint, request: ProbeRequest, key: str | None) -> httpx.Response:
    try:
        response = client.post(
            endpoint.url.rstrip("/") + request.path, headers=request.headers, json=request.body
        )
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        raise SetupError(f"no answer ({type(error).__name__}); check its url") from None
    if not response.is_success:
        # The body says what the provider dislikes in a schema, but some also quote the key.
        said = response.text.replace(key, "…") if key else response.text
        raise SetupError(f"HTTP {response.status_code}: {' '.join(said.split())[:400]}")
    return response
