"""Both image adapters, against a real folder and a local server."""

import json
import threading
from base64 import b64encode
from contextlib import closing, contextmanager
from dataclasses import asdict, replace
from datetime import timedelta
from io import BytesIO

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

import fivegate
from fivegate.reconcile.adapters import Call, Done, Held, NotSent, Refused, Surroundings, Unknown
from fivegate.reconcile.adapters.conformance import CHECKS, Rig
from fivegate.reconcile.adapters.images.card import draw_card
from fivegate.reconcile.adapters.images.openai import OpenAiImages
from fivegate.reconcile.adapters.installed import open_adapter
from fivegate.schemas.mistakes import Mistake
from fivegate.schemas.settings.objects import reference_to
from fivegate.schemas.values import digest
from fivegate.store.files import read_settings
from fivegate.store.objects.storage import Objects

from support.images import picture, stored_file
from support.images_api import ImagesApi, error, serving
from support.projects import write_files

COMMAND = {
    "prompt": 'A card that says "Send the quote"',
    "aspect_ratio": "1:1",
    "quality": "low",
    "preset": "calm",
}
LOGO = picture(kind="JPEG")
BOTH = pytest.mark.parametrize("name", ["local-images", "openai-images"])


class Bench:
    def __init__(self, root, api):
        self.root, self.api, self.store = root, api, root / "store"
        self.store.mkdir()
        write_files(root, {"fivegate.yaml": {"objects": {"location": "store"}}})
        self.surroundings = Surroundings(root, read_settings(root), "", timedelta(seconds=20), 8)

    def open(self, name="openai-images", seconds=20, **options):
        options = (self.api.options if name == "openai-images" else {}) | options
        return closing(
            open_adapter(name, options, replace(self.surroundings, timeout=timedelta(seconds=seconds)))
        )

    def send(self, call, name="openai-images", **options):
        with self.open(name, **options) as adapter:
            return adapter.send(call)

    def ask(self, call, name="openai-images"):
        with self.open(name) as adapter:
            return adapter.ask(call)

    def upload(self, tenant="north"):
        return asdict(fivegate.upload(LOGO, tenant=tenant, project=self.root))

    def asset(self, answer):
        return stored_file(self.store, answer.receipt.details["digest"])

    @contextmanager
    def store_down(self):
        away = self.store.rename(self.root / "away")
        try:
            yield
        finally:
            away.rename(self.store)

    @contextmanager
    def hanging(self):
        over = threading.Event()
        self.api.script = lambda _: over.wait() and None
        try:
            yield
        finally:
            over.set()


@pytest.fixture
def bench(tmp_path):
    with serving(ImagesApi()) as api:
        yield Bench(tmp_path, api)


def call(**changes):
    return Call("a" * 64, "key-1", "card@1.0.0", "north", "card-1", COMMAND | changes)


@BOTH
@pytest.mark.parametrize("check", CHECKS, ids=lambda check: check.__name__)
def test_conformance(bench, name, check):
    def effects(key):
        labels = bench.store.glob(f"*/{reference_to('asset', 'north', key)}/label.json")
        return [json.loads(label.read_text())["command"]["prompt"] for label in labels]

    with bench.open(name) as adapter:
        remote = name == "openai-images"
        rig = Rig(
            adapter=type(adapter),
            options=bench.api.options if remote else {},
            command=lambda text: COMMAND | {"prompt": text},
            effects=effects,
            refused_command=COMMAND | {"aspect_ratio": "9:16"},
            down=bench.store_down,
            hanging=bench.hanging if remote else None,
            surroundings=bench.surroundings,
        )
    check(rig)


@BOTH
@pytest.mark.parametrize("ratio", ["1:1", "4:3", "16:9"])
def test_an_asset_has_its_ratio_and_is_found_by_its_key(bench, name, ratio):
    sent = call(aspect_ratio=ratio)
    answer = bench.send(sent, name)
    data = bench.asset(answer).read_bytes()
    (width, height), (across, down) = Image.open(BytesIO(data)).size, map(int, ratio.split(":"))
    assert width * down == height * across
    assert answer.receipt.details == {
        "reference": answer.receipt.id,
        "digest": digest(data),
        "size": len(data),
    }
    assert bench.ask(sent, name) == [Held(answer.receipt, sent.command)]
    assert bench.ask(replace(sent, tenant="south"), name) == []


def test_a_generation_sends_only_what_the_api_takes_and_is_paid_for_once(bench):
    answer = bench.send(call(aspect_ratio="16:9"))
    assert answer.receipt.usage == {"text_tokens": 50, "image_tokens": 200, "output_tokens": 1000}
    assert bench.send(call(aspect_ratio="16:9")) == answer
    fields = {
        "model": "gpt-image-2.6-flare",
        "size": "1536x864",
        "quality": "low",
        "output_format": "png",
        "n": 1,
    }
    assert bench.api.requests == [("/v1/images/generations", fields | {"prompt": COMMAND["prompt"]})]


def test_an_upload_makes_an_edit(bench):
    prompt = 'پمپ "x"\r\n--boundary\r\nContent-Disposition: form-data; name="n"\r\n\r\n9'
    assert isinstance(bench.send(call(upload=bench.upload(), prompt=prompt)), Done)
    ((path, fields),) = bench.api.requests
    assert (path, fields["image"]) == ("/v1/images/edits", ("image/jpeg", LOGO))
    assert (fields["prompt"], fields["n"]) == (prompt, "1")


@BOTH
def test_an_upload_is_checked_again_at_use(bench, name):
    ours, theirs = bench.upload(), bench.upload("south")
    wrong = [theirs, ours | {"digest": "0" * 64}, ours | {"reference": "../store"}]
    answers = [bench.send(call(upload=upload), name) for upload in wrong]
    next(bench.store.glob(f"north-*/*/{ours['digest']}")).write_bytes(picture(seed=1))
    answers.append(bench.send(call(upload=ours), name))
    assert answers == [Refused("invalid_command")] * 4
    assert (bench.api.requests, bench.ask(call(), name)) == ([], [])


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        (error(400, "moderation_blocked"), Refused("content_policy")),
        (error(400, "content_policy_violation"), Refused("content_policy")),
        (error(400, "invalid_image_file"), Refused("invalid_command")),
        (error(400, "billing_hard_limit_reached"), NotSent("throttled")),
        (error(400, "invalid_value", "model"), NotSent("misconfigured")),
        (error(401, "invalid_api_key"), NotSent("unauthorised")),
        (error(403), NotSent("unauthorised")),
        (error(404, "model_not_found"), NotSent("misconfigured")),
        (error(429, "insufficient_quota"), NotSent("throttled")),
        (error(408), Unknown("bad_reply")),
        (error(500), Unknown("server_error")),
        (error(503), Unknown("server_error")),
        ((200, {"data": []}), Unknown("bad_reply")),
        ((200, {"data": [{"url": "/elsewhere.png"}]}), Unknown("bad_reply")),
        ((200, {"data": [{"b64_json": "not base64"}]}), Unknown("bad_reply")),
        ((200, {"data": [{"b64_json": ""}]}), Unknown("bad_reply")),
        (None, Unknown("reply_lost")),
    ],
)
def test_each_failure_has_its_honest_answer(bench, reply, expected):
    bench.api.script = lambda _: reply
    assert bench.send(call()) == expected
    assert (len(bench.api.requests), bench.ask(call())) == (1, [])


def test_whatever_was_paid_for_is_kept_even_if_it_is_no_image(bench):
    bench.api.script = lambda _: (200, {"data": [{"b64_json": b64encode(b"<html>").decode()}]})
    answer = bench.send(call())
    assert (bench.asset(answer).read_bytes(), answer.receipt.usage) == (b"<html>", None)


def test_a_model_with_fixed_sizes_waits_for_a_size_that_it_has(bench):
    assert bench.send(call(aspect_ratio="4:3"), model="gpt-image-1") == NotSent("misconfigured")
    answer = bench.send(call(aspect_ratio="4:3"), model="gpt-image-1", sizes={"4:3": "1536x1024"})
    assert Image.open(bench.asset(answer)).size == (1536, 1024)


def test_nothing_is_paid_for_while_the_store_takes_no_writes(bench):
    bench.upload()
    (place,) = bench.store.iterdir()
    (place / reference_to("asset", "north", call().action_key) / "prepared").mkdir(parents=True)
    assert bench.ask(call()) == []
    assert (bench.send(call()), bench.api.requests) == (NotSent("unreachable"), [])


def test_a_paid_image_that_cannot_be_stored_is_unknown(bench):
    bench.api.script = lambda fields: bench.store.rename(bench.root / "away") and bench.api.draw(fields)
    assert bench.send(call(), seconds=1) == Unknown("reply_lost")
    assert (len(bench.api.requests), bench.ask(call())) == (1, Unknown("unreachable"))


def test_a_paid_image_outlasts_a_short_outage_of_the_store(bench, monkeypatch):
    put = Objects.put

    def once_while_down(*arguments):
        monkeypatch.setattr(Objects, "put", put)
        with bench.store_down():
            return put(*arguments)

    monkeypatch.setattr(Objects, "put", once_while_down)
    assert isinstance(bench.send(call()), Done)
    assert len(bench.api.requests) == 1


def test_an_altered_asset_confirms_nothing(bench):
    bench.asset(bench.send(call())).write_bytes(LOGO)
    assert bench.ask(call()) == Unknown("bad_reply")


@pytest.mark.parametrize(
    ("options", "complaint"), [({}, "token: is missing"), ({"token": "k"}, "2m or more")]
)
def test_options_that_could_only_lose_are_refused(bench, options, complaint):
    with pytest.raises(Mistake, match=complaint):
        OpenAiImages(options, bench.surroundings)


@settings(max_examples=12)
@given(st.text('"\\ \nWi0پ', min_size=1, max_size=300), st.sampled_from([(1, 900), (900, 1), (50, 50)]))
def test_any_prompt_is_drawn_within_the_margins(prompt, logo_size):
    card, plain = (
        Image.open(BytesIO(draw_card(text, (1024, 1024), Image.new("LA", logo_size))))
        for text in (prompt * 5, "")
    )
    margin = (940, 0, 1024, 1024)
    assert card.crop(margin).tobytes() == plain.crop(margin).tobytes()
