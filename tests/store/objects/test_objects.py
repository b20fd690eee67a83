"""The object store and its table, in a folder and on S3."""

import socket
import subprocess
import sys
import uuid
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from importlib.metadata import EntryPoint, EntryPoints

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from fivegate import SetupError, Unavailable
from fivegate.schemas.mistakes import validated
from fivegate.schemas.records.rows import BrokenRow, RowKey
from fivegate.schemas.settings.objects import Label, ObjectSettings, reference_to
from fivegate.schemas.settings.project import Settings
from fivegate.schemas.settings.tables import TableSettings
from fivegate.schemas.values import digest
from fivegate.store.objects import examiner
from fivegate.store.objects.examiner import Examiner
from fivegate.store.objects.media import UnfitImage
from fivegate.store.objects.storage import Objects
from fivegate.store.tables.reference import Tables

from support.images import claiming, encoded, picture, s3_service, stored_file

PNG = picture()


@pytest.fixture(scope="module")
def s3():
    with pytest.MonkeyPatch.context() as patch, s3_service() as objects:
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        yield objects


@pytest.fixture(params=["folder", "s3"])
def place(request):
    return request.getfixturevalue("s3") if request.param == "s3" else {}


class Store:
    def __init__(self, root, **objects):
        chosen = ObjectSettings(**objects)
        self.objects = Objects(chosen, root)
        self._tables = Tables({"images": TableSettings(objects=True)}, root, "", chosen)

    def put(self, data, tenant="north", key=None):
        reference = reference_to("asset", tenant, key or uuid.uuid4().hex)
        self.objects.put(
            reference, Label(tenant=tenant, digest=digest(data), size=len(data), intent="i-1"), data
        )
        return reference

    def row(self, reference, tenant="north"):
        key = RowKey("images", tenant, (reference,))
        return self._tables.fetch([key]).get(key)

    def measured(self, data):
        return self.row(self.put(data))


def test_a_row_holds_what_was_measured_and_only_for_its_tenant(tmp_path, place):
    store = Store(tmp_path, **place)
    reference = store.put(PNG)
    assert store.row(reference) == {
        "reference": reference,
        "tenant": "north",
        "intent": "i-1",
        "size": len(PNG),
        "digest": digest(PNG),
        "media_type": "image/png",
        "width": 64,
        "height": 48,
        "problem": None,
        "objection": None,
    }
    assert [store.row(reference, other) for other in ("south", "North", "north/", "../north")] == [None] * 4
    assert store.objects.verified("north", reference, digest(PNG)) == PNG
    assert store.objects.verified("north", reference, digest(b"other")) is None
    assert store.objects.verified("south", reference, digest(PNG)) is None


def test_the_first_object_under_a_reference_stays(tmp_path, place):
    store = Store(tmp_path, **place)
    reference = store.put(PNG, key="once")
    assert store.put(picture(seed=1), key="once") == reference
    assert store.row(reference)["digest"] == digest(PNG)


def test_rivals_agree_on_one_object(tmp_path):
    store, reference = Store(tmp_path), reference_to("asset", "north", "race")

    def put(seed):
        data = picture(seed=seed)
        return store.objects.put(reference, Label(tenant="north", digest=digest(data), size=len(data)), data)

    with ThreadPoolExecutor(8) as pool:
        assert {label.digest for label in pool.map(put, range(16))} == {store.row(reference)["digest"]}


def test_an_object_past_the_limit_is_not_read(tmp_path, place):
    row = Store(tmp_path, max_bytes=len(PNG) - 1, **place).measured(PNG)
    assert (row["problem"], row["size"], row["digest"]) == ("too_large", len(PNG), None)
    assert Store(tmp_path, max_bytes=len(PNG), **place).measured(PNG)["problem"] is None


@settings(max_examples=30)
@given(st.text("./\\*:aA \u0646", min_size=1, max_size=256))
def test_no_tenant_or_reference_is_a_path(tmp_path_factory, text):
    root = tmp_path_factory.mktemp("project")
    store = Store(root)
    reference = store.put(PNG, tenant=text)
    assert stored_file(root, digest(PNG)).parents[2] == root / ".fivegate/objects"
    assert store.row(reference, text)["tenant"] == text
    assert [store.row(other, text) for other in (text, f"./{reference}", reference + "\n")] == [None] * 3


def test_a_store_that_is_down_or_absent_is_unavailable(tmp_path, s3):
    (tmp_path / "a-file").touch()
    reference = reference_to("asset", "north", "k")
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        down = s3["s3"] | {"endpoint": f"http://127.0.0.1:{deaf.getsockname()[1]}"}
        for objects in (
            {"location": "unmounted"},
            {"location": "a-file"},
            s3 | {"location": "s3://no-such-bucket"},
            s3 | {"s3": down},
        ):
            store = Store(tmp_path, **objects)
            with pytest.raises(Unavailable, match="the object store"):
                store.row(reference)
            with pytest.raises(Unavailable, match="the object store"):
                store.put(PNG)


def test_changes_behind_our_back_are_seen(tmp_path):
    store = Store(tmp_path)
    reference = store.put(PNG)
    path = stored_file(tmp_path, digest(PNG))
    path.write_bytes(picture(seed=1))
    row = store.row(reference)
    assert (row["problem"], row["digest"], row["media_type"]) == ("altered", digest(picture(seed=1)), None)
    path.unlink()
    assert store.row(reference) == BrokenRow(f"the bytes of {reference} have gone")
    path.with_name("label.json").write_text("{")
    assert store.row(reference) == BrokenRow(f"the label of {reference} cannot be read")


@pytest.mark.parametrize("kind", ["PNG", "JPEG", "WEBP"])
def test_the_type_comes_from_the_bytes(tmp_path, kind):
    row = Store(tmp_path).measured(picture(kind=kind))
    assert (row["media_type"], row["width"], row["height"]) == (f"image/{kind.lower()}", 64, 48)


def test_a_photo_is_measured_as_it_is_shown(tmp_path):
    turned = Image.Exif()
    turned[0x0112] = 6
    row = Store(tmp_path).measured(picture(kind="JPEG", exif=turned, progressive=True))
    assert (row["width"], row["height"]) == (48, 64)


def _many_scans():
    data = picture(kind="JPEG", progressive=True)
    return data[:-2] + data[data.rindex(b"\xff\xda") : -2] * 300 + data[-2:]


_FRAMES = {"save_all": True, "append_images": [Image.new("RGB", (64, 48))]}
UNFIT = {
    "empty": (b"", "not_an_image"),
    "svg": (b"<svg xmlns='http://www.w3.org/2000/svg'/>", "not_an_image"),
    "gif": (picture(kind="GIF"), "not_an_image"),
    "cut png": (PNG[:-60], "damaged"),
    "cut jpeg": (picture(kind="JPEG")[:-200], "damaged"),
    "many scans": (_many_scans(), "damaged"),
    "bomb": (claiming(60_000, 60_000), "too_many_pixels"),
    "one pixel row too many": (claiming(5000, 5001), "too_many_pixels"),
    "animated png": (picture(**_FRAMES), "animated"),
    "animated webp": (picture(kind="WEBP", **_FRAMES), "animated"),
}


@pytest.mark.parametrize("name", UNFIT)
def test_an_unfit_object_has_a_problem_and_no_type(tmp_path, name):
    data, problem = UNFIT[name]
    row = Store(tmp_path).measured(data)
    assert (row["problem"], row["media_type"], row["width"]) == (problem, None, None)


@given(st.sampled_from(["PNG", "JPEG", "WEBP"]), st.lists(st.tuples(st.integers(0), st.integers(0, 255))))
def test_corrupt_bytes_are_unfit_or_within_the_limit(kind, changes):
    data = bytearray(picture(kind=kind))
    for place, byte in changes:
        data[place % len(data)] = byte
    try:
        measures = Examiner(ObjectSettings(max_pixels=10_000)).measure(bytes(data))
    except UnfitImage:
        return
    assert 0 < measures.width * measures.height <= 10_000


def test_the_installed_policy_objects_to_a_blank_image(tmp_path):
    store = Store(tmp_path, content_policy="not-blank")
    assert store.measured(encoded(Image.new("RGB", (8, 8))))["objection"] == "blank"
    assert store.measured(PNG)["objection"] is None


def _install(monkeypatch, policy):
    monkeypatch.setattr(examiner, "policy_under_test", policy, raising=False)
    point = EntryPoint(
        "ours", "fivegate.store.objects.examiner:policy_under_test", examiner.POLICY_ENTRY_POINTS
    )
    monkeypatch.setattr(examiner, "entry_points", lambda group: EntryPoints([point]))


@pytest.mark.parametrize("policy", [lambda *_: 1 / 0, lambda *_: False, lambda *_: ""])
def test_a_policy_that_gives_no_answer_never_consents(tmp_path, monkeypatch, policy):
    _install(monkeypatch, policy)
    assert isinstance(Store(tmp_path, content_policy="ours").measured(PNG), BrokenRow)


def test_a_policy_that_is_down_is_waited_for(tmp_path, monkeypatch):
    def down(data, kind):
        raise Unavailable("moderation is down")

    _install(monkeypatch, down)
    with pytest.raises(Unavailable, match="moderation is down"):
        Store(tmp_path, content_policy="ours").measured(PNG)


@pytest.mark.parametrize(
    ("given", "complaint"),
    [
        ({"objects": {"location": "gs://bucket"}}, "a folder, or of the form s3://"),
        ({"objects": {"s3": {}}}, "needs a 'location'"),
        ({"objects": {"location": "s3://cards", "s3": {"key": "k"}}}, "both 'key' and 'secret'"),
        ({"tables": {"images": {"objects": True, "shared": True}}}, "has 'shared'"),
    ],
)
def test_wrong_settings_are_named(given, complaint):
    with pytest.raises(SetupError, match=complaint):
        validated(Settings, given)


def test_an_unknown_policy_is_named(tmp_path):
    with pytest.raises(SetupError, match="did you mean 'not-blank'"):
        Store(tmp_path, content_policy="notblank")


def test_declaring_objects_imports_nothing_heavy():
    program = """
import pathlib, sys, fivegate.cli.main
from fivegate.store.tables.reference import ObjectSettings, Tables, TableSettings
Tables({"a": TableSettings(objects=True)}, pathlib.Path(), "", ObjectSettings(content_policy="not-blank"))
print(sorted({"PIL", "fsspec"} & sys.modules.keys()))
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "[]\n"


def test_an_object_is_erased_whole_unless_it_has_been_written_again(tmp_path, place):
    place = place and place | {"location": f"{place['location']}-{uuid.uuid4().hex}"}
    store = Store(tmp_path, **place)
    objects, (first, second), theirs = store.objects, (store.put(PNG) for _ in "12"), store.put(PNG, "south")
    objects.prepare("north", unfinished := reference_to("asset", "north", "cut short"))
    north = {each.reference for each in objects.stored() if each.is_of(digest(b"north"))}
    assert (north, len(objects.stored())) == ({first, second, unfinished}, 4)
    (stored,) = objects.stored_as("north", first)
    assert abs(datetime.now(UTC) - stored.written_at) < timedelta(minutes=1)
    objects.erase(stored, unless_after=stored.written_at - timedelta(seconds=1))
    assert objects.holds(stored)
    for _ in range(2):
        objects.erase(stored, unless_after=stored.written_at)
    assert (objects.holds(stored), store.row(first), objects.stored_as("north", first)) == (False, None, [])
    assert store.row(second)["digest"] == store.row(theirs, "south")["digest"] == digest(PNG)
