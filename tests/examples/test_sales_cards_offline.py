"""The example's contracts, adapters and CRM, joined by hand: no Kafka, ledger or reviewer."""

import json
import shutil
from contextlib import ExitStack, closing
from datetime import UTC, datetime
from hashlib import sha256

import httpx
import pytest
from PIL import Image

from fivegate import Project
from fivegate.reconcile.adapters import Call, Done, Refused, Surroundings
from fivegate.reconcile.adapters.installed import open_adapter
from fivegate.schemas.settings.objects import Label, reference_to
from fivegate.schemas.values import digest
from fivegate.store import files
from fivegate.store.objects.storage import Objects

from support.images import claiming, encoded, picture, stored_file
from support.images_api import serving
from support.projects import codes
from support.sales_cards import EXAMPLE, cases, services

NOW = datetime.now(UTC)


class Example:
    def __init__(self, root, crm, resources):
        self.root, self.crm = root, crm
        self.project = resources.enter_context(Project.load(root))
        self.objects = Objects(self.project.settings.objects, root)
        self.adapters = {}
        for name, system in self.project.settings.systems.items():
            surroundings = Surroundings(root, self.project.settings, "", system.timeout, 1)
            with files.system_options(root, self.project.settings, name) as options:
                adapter = open_adapter(system.adapter, options, surroundings)
            self.adapters[name] = resources.enter_context(closing(adapter))

    def submission(self, seed, **context):
        ((submission, _),) = cases.generate(1, seed, NOW, self.root)
        submission["context"].update(context)
        return submission

    def send(self, system, outcome):
        assert outcome.outcome == "review", outcome.reasons
        call = Call(
            outcome.action_key, "key", outcome.contract, outcome.tenant, outcome.intent, outcome.command
        )
        return self.adapters[system].send(call), self.adapters[system].ask(call)

    def follow(self, submission, command, receipt):
        kept = {name: submission[name] for name in ("tenant", "actor", "intent", "context")}
        output = {"command": command, "receipt": {"id": receipt["reference"], **receipt}}
        return self.project.check(kept | {"contract": "card-attachment@1.0.0", "output": output})

    def card(self, submission):
        first = self.project.check(submission)
        return first, self.follow(submission, first.command, self.send("generator", first)[0].receipt.details)

    def action(self, submission, method="GET"):
        url = f"{self.crm.environment['CRM_URL']}/tenants/{submission['tenant']}/actions/"
        headers = {"authorization": f"Bearer {self.crm.token}"}
        return httpx.request(
            method, url + submission["context"]["action"], headers=headers, trust_env=False
        ).json()


@pytest.fixture(scope="module")
def example(tmp_path_factory):
    root = shutil.copytree(
        EXAMPLE, tmp_path_factory.mktemp("cards") / "project", ignore=shutil.ignore_patterns(".*")
    )
    # With no ledger there is no chain to prove.
    contract = root / "contracts/card-attachment/1.0.0/contract.yaml"
    contract.write_text(contract.read_text().replace("follows: follow-up-card\n", ""))
    first = root / "contracts/follow-up-card/1.0.0/contract.yaml"
    first.write_text(first.read_text().replace("  then: card-attachment@1.0.0\n", ""))
    with pytest.MonkeyPatch.context() as patch, serving(services.Crm()) as crm, ExitStack() as resources:
        for name, value in crm.environment.items():
            patch.setenv(name, value)
        yield Example(root, crm, resources)


def test_every_case_has_its_outcome(example):
    for submission, expected in cases.generate(2 * len(cases.CASES), 1, NOW, example.root):
        outcome = example.project.check(submission)
        assert (outcome.outcome, codes(outcome)) == (expected["outcome"], [expected["reason"]]), expected


def test_the_intent_holds_what_was_authorised(example):
    submission = example.submission(2, preset="calm", preset_version=2, quality="high", aspect_ratio="4:3")
    submission["output"]["action"]["value"] = 'Say "no" to 100% off %s'
    command, context = example.project.check(submission).command, submission["context"]
    prompt = command.pop("prompt")
    assert r'the headline "Say \"no\" to 100% off %s" large' in prompt
    assert command == {
        "tenant": submission["tenant"],
        "account": context["account"],
        "action": "ACT-2-0",
        "action_version": 1,
        "upload": {name: context["upload"][name] for name in ("reference", "digest")},
        "preset": "calm",
        "preset_version": 2,
        "prompt_digest": sha256(prompt.encode()).hexdigest(),
        "quality": "high",
        "aspect_ratio": "4:3",
    }


def test_an_edited_prompt_needs_a_new_intent(example):
    original, edit = example.submission(3), example.submission(3)
    cases.edit(edit)
    first, second = map(example.project.check, (original, edit))
    assert edit["supersedes"] == original["intent"]
    assert first.action_key != second.action_key
    assert {name for name in first.command if first.command[name] != second.command[name]} == {
        "prompt",
        "prompt_digest",
    }


def test_an_upload_must_be_the_tenants_own_and_unchanged(example):
    submission = example.submission(4)
    other = next(tenant for tenant in cases.LOGO_COLOURS if tenant != submission["tenant"])
    theirs = cases.fivegate.upload(picture(), tenant=other, project=example.root)
    foreign = example.submission(4, upload={"reference": theirs.reference, "digest": theirs.digest})
    assert codes(example.project.check(foreign)) == ["unknown_upload"]
    stored_file(example.root, submission["context"]["upload"]["digest"]).write_bytes(picture())
    assert codes(example.project.check(submission)) == ["upload_changed"]


@pytest.mark.parametrize("ratio", ["1:1", "4:3", "16:9"])
def test_a_card_is_generated_checked_and_attached_once(example, ratio):
    submission = example.submission(f"5-{ratio}", aspect_ratio=ratio)
    _, second = example.card(submission)
    assert codes(second) == ["card_unseen"]
    answer, (held,) = example.send("crm", second)
    assert held.fields.items() >= second.command.items()
    assert example.send("crm", second)[0] == answer == Done(held.receipt)
    assert example.action(submission)["card"]["asset"] == second.command["asset"]


def test_the_transcripts_provenance_stays_apart_from_the_cards(example):
    submission = example.submission(6)
    first, second = (json.loads(outcome.to_json()) for outcome in example.card(submission))
    (source,) = submission["sources"]
    assert digest(source["text"].encode()) in json.dumps(first["trail"])
    assert second["command"]["asset"] in json.dumps(second["trail"])
    for trace in (source["id"], source["document"], submission["output"]["action"]["quote"]):
        assert trace not in json.dumps([first["command"], second])


def test_a_card_for_an_action_that_moved_on_is_kept_and_never_shown(example):
    submission = example.submission(7)
    _, second = example.card(submission)
    example.action(submission, "PATCH")
    assert example.send("crm", second) == (Refused("superseded"), [])
    assert example.action(submission)["card"] is None
    kept = {"reference": second.command["asset"], "digest": second.command["digest"]}
    assert example.objects.verified(submission["tenant"], kept["reference"], kept["digest"])
    assert codes(example.project.check(example.submission(7, upload=kept))) == ["not_an_upload"]


SQUARE = picture((1024, 1024))
ASSETS = {
    "sound": ("card_unseen", SQUARE, {}, {}),
    "a web page": ("asset_unfit", b"<html>", {}, {}),
    "cut short": ("asset_unfit", SQUARE[:-500], {}, {}),
    "a bomb": ("asset_unfit", claiming(40_000, 40_000), {}, {}),
    "a JPEG": ("wrong_type", picture((1024, 1024), "JPEG"), {}, {}),
    "padded": ("asset_too_large", SQUARE + bytes(2**23), {}, {}),
    "another ratio": ("wrong_dimensions", picture((1536, 1024)), {}, {}),
    "a thumbnail": ("wrong_dimensions", picture((64, 64)), {}, {}),
    "blank": ("asset_content", encoded(Image.new("RGB", (1024, 1024))), {}, {}),
    "not the receipt's": ("wrong_digest", SQUARE, {}, {"digest": "0" * 64}),
    "another intent's": ("wrong_intent", SQUARE, {"intent": "card-other"}, {}),
    "an upload": ("wrong_intent", SQUARE, {"intent": None}, {}),
    "another tenant's": ("unknown_asset", SQUARE, {"tenant": "east"}, {}),
}


def judge_asset(example, name, data, noted, claimed, move=lambda *_: None):
    submission = example.submission(8, aspect_ratio="1:1")
    facts = {"digest": digest(data), "size": len(data)}
    label = Label(**{"tenant": submission["tenant"], "intent": submission["intent"], **facts} | noted)
    reference = reference_to("asset", label.tenant, name)
    example.objects.put(reference, label, data)
    move(submission["tenant"], reference)
    command = example.project.check(submission).command
    return codes(example.follow(submission, command, {"reference": reference, **facts} | claimed))


@pytest.mark.parametrize("name", ASSETS)
def test_the_generated_asset_is_untrusted(example, name):
    code, *asset = ASSETS[name]
    assert judge_asset(example, name, *asset) == [code]


def test_an_asset_copied_from_another_tenants_folder_is_refused(example):
    def move(tenant, reference):
        (ours,) = example.root.glob(f".fivegate/objects/{tenant}-*")
        stored_file(example.root, reference).rename(ours / reference)

    assert judge_asset(example, "copied", SQUARE, {"tenant": "east"}, {}, move) == ["wrong_tenant"]
