"""Contracts that 0.1.0 published, under the checks that came after it."""

from types import SimpleNamespace

import pytest

from fivegate import Project, SetupError
from fivegate.gates.pipeline import ROW_GATES, Pipeline
from fivegate.project import as_bytes
from fivegate.schemas.records.record import Arrival, Origin, Record
from fivegate.schemas.settings.project import Settings
from fivegate.schemas.values import digest_json
from fivegate.store import files
from fivegate.streams.admin.registry import Registry

from support.projects import NOW, STRING, claim_of, closed, source, submission, supported, write_project

SCHEMA = closed(tag=claim_of(STRING), mood=claim_of(STRING), count={"type": "integer"})
TERMS = {"id": "ticket", "version": "1.0.0", "owner": "support", "policy": "allow-everyone"}
NEVER_EQUAL = {"odd": {"require": "value.?count.orValue(0) != '5'"}}
RETIRED = {"contracts/ticket/1.0.0/retired.yaml": {"at": "2030-01-01T00:00:00Z"}}


class Topic(Registry):
    """A registry whose topic is a dictionary."""

    def __init__(self, **terms):
        super().__init__(SimpleNamespace(name=str, settings=Settings()), None)
        self.stored = TERMS | {"structure": {"schema": SCHEMA}} | terms
        self.add({"contract/ticket@1.0.0": self.stored})

    def catch_up(self):
        pass

    def add(self, documents):
        new = [name for name in documents if name not in self.entries]
        self.entries |= {name: documents[name] for name in new}
        self._uncompiled += new
        return new

    def publish_from(self, root):
        return self.publish(files.read_definitions(root, Settings()))

    def passes(self, output, contract="ticket@1.0.0"):
        sent = as_bytes(submission(output, contract=contract, sources=[source("A1")]))
        pipeline = Pipeline(self.catalog(), NOW)
        arrived = pipeline.structure([Arrival(Origin("raw", 0, 0), NOW, sent)], 2**20)
        return isinstance(pipeline.judge_in_turn(ROW_GATES, arrived, lambda _: {})[0], Record)


def test_an_unchecked_claim_stays_unchecked_until_a_new_version(tmp_path):
    claims = {"tag": {"value_in_source": True}, "mood": None}
    topic, output = Topic(claims=claims), {"tag": supported("A1", "note"), "mood": supported("calm", "note")}
    assert topic.passes(output)
    assert not topic.passes(output | {"tag": supported("B2", "note")})
    assert topic.catalog().contract("ticket@1.0.0").digest == digest_json(topic.stored)

    with pytest.raises(SetupError, match=r"these would be: mood\. .*value_in_source: false.*new version"):
        topic.publish_from(write_project(tmp_path, SCHEMA, claims=claims))
    kept = {"tag": {}, "mood": {"value_in_source": False}}
    assert topic.publish_from(write_project(tmp_path, SCHEMA, claims=kept)) == []
    assert topic.publish_from(write_project(tmp_path, SCHEMA, claims=claims, version="2.0.0"))
    assert (topic.passes(output), topic.passes(output, "ticket@2.0.0")) == (True, False)


def test_any_other_change_is_still_refused(tmp_path):
    with pytest.raises(SetupError, match="already published with other content"):
        Topic(claims={"tag": {}}).publish_from(
            write_project(tmp_path, SCHEMA, claims={"tag": {"optional": True}})
        )


def test_a_contract_that_cannot_be_trusted_opens_but_stops_a_start_until_it_is_retired(tmp_path):
    topic = Topic(rules=NEVER_EQUAL)
    assert topic.passes({"count": 5})
    way_out = "never equals.*new version, and retire this one"
    with pytest.raises(SetupError, match=way_out):
        topic.refuse_untrusted()
    with pytest.raises(SetupError, match=way_out):
        topic.publish_from(write_project(tmp_path, SCHEMA, version="2.0.0"))
    with pytest.raises(SetupError, match=f"(?s)contract.yaml:9: .*{way_out}"):
        Project.load(write_project(tmp_path, SCHEMA, rules=NEVER_EQUAL))
    assert topic.publish_from(write_project(tmp_path, SCHEMA, rules=NEVER_EQUAL, files=RETIRED))
    topic.refuse_untrusted()


def test_a_policy_that_cannot_be_trusted_needs_a_new_revision():
    topic = Topic()
    topic.add({"policy/p/1": {"name": "p", "revision": 1, "deny": {"odd": {"when": "tenant == 5"}}}})
    with pytest.raises(SetupError, match=r"policy p revision 1 cannot be trusted.*new revision"):
        topic.refuse_untrusted()
    topic.add({"policy/p/2": {"name": "p", "revision": 2}})
    topic.refuse_untrusted()
