"""Provider responses from public test recordings, which are kept outside the project."""

import json

import pytest

from support import ROOT

_FILE = ROOT.parent / "shared/recorded/recorded.jsonl"

RECORDED: list[dict] = (
    [json.loads(line) for line in _FILE.read_bytes().splitlines()] if _FILE.exists() else []
)

needs_recorded = pytest.mark.skipif(not RECORDED, reason="the recorded responses are not present")
