import json
import subprocess
from hashlib import sha256
from io import BytesIO

import pytest
from PIL import Image

from fivegate import Unavailable, UploadRefused, upload

from support.deployment import FIVEGATE
from support.images import claiming, encoded, picture, stored_file
from support.projects import write_files

JPEG = picture(kind="JPEG")


def test_the_same_bytes_have_one_reference_for_each_tenant(tmp_path):
    first = upload(JPEG, tenant="north", project=tmp_path)
    assert (first.media_type, first.size, first.digest) == ("image/jpeg", len(JPEG), sha256(JPEG).hexdigest())
    assert upload(BytesIO(JPEG), tenant="north", project=tmp_path) == first
    assert upload(JPEG, tenant="south", project=tmp_path).reference != first.reference


def test_uploading_again_mends_altered_bytes(tmp_path):
    path = stored_file(tmp_path, upload(JPEG, tenant="north", project=tmp_path).digest)
    path.write_bytes(b"altered")
    upload(JPEG, tenant="north", project=tmp_path)
    assert path.read_bytes() == JPEG


REFUSED = {
    "not_an_image": (b"%PDF-1.7", "north"),
    "damaged": (JPEG[:-200], "north"),
    "too_large": (JPEG + bytes(5000), "north"),
    "too_many_pixels": (claiming(50_000, 50_000), "north"),
    "content_policy": (encoded(Image.new("RGB", (8, 8))), "north"),
    "bad_tenant": (JPEG, ""),
}


@pytest.mark.parametrize("code", REFUSED)
def test_a_refused_upload_stores_nothing(tmp_path, code):
    data, tenant = REFUSED[code]
    write_files(tmp_path, {"fivegate.yaml": {"objects": {"max_bytes": 5000, "content_policy": "not-blank"}}})
    with pytest.raises(UploadRefused) as refusal:
        upload(BytesIO(data), tenant=tenant, project=tmp_path)
    assert refusal.value.code == code
    assert [path.name for path in tmp_path.iterdir()] == ["fivegate.yaml"]


def test_a_missing_store_is_not_the_uploads_fault(tmp_path):
    write_files(tmp_path, {"fivegate.yaml": {"objects": {"location": "unmounted"}}})
    with pytest.raises(Unavailable, match="unmounted is not there"):
        upload(JPEG, tenant="north", project=tmp_path)


def test_the_command_prints_what_is_kept_whatever_the_file_is_called(tmp_path):
    write_files(tmp_path, {"Logo.PNG": JPEG, "notes.png": "text"})
    good, bad = (
        subprocess.run(
            [FIVEGATE, "upload", name, "--tenant", "north"], cwd=tmp_path, capture_output=True, text=True
        )
        for name in ("Logo.PNG", "notes.png")
    )
    kept = json.loads(good.stdout)
    assert (good.returncode, kept["media_type"]) == (0, "image/jpeg")
    assert list(kept) == ["reference", "media_type", "size", "digest"]
    assert (bad.returncode, bad.stdout) == (1, "")
    assert "notes.png is refused (not_an_image)" in bad.stderr
