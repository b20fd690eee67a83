"""Folders are mapped into one package by lists in pyproject.toml, where one is easily forgotten."""

import shutil
import subprocess
from zipfile import ZipFile

from support import ROOT, missing

PACKAGES = {"app": "fivegate"} | {
    folder: f"fivegate/{folder}"
    for folder in ("examples", "gates", "reconcile", "schemas", "store", "streams")
}


def tracked_files():
    if not (shutil.which("git") and (ROOT / ".git").exists()):
        missing("a git checkout")
    listing = subprocess.check_output(["git", "ls-files", "-z"], cwd=ROOT, text=True)
    return [name for name in listing.split("\0") if (ROOT / name).is_file()]


def test_the_wheel_holds_every_file_of_the_packages_and_no_other(tmp_path):
    # From a copy, since an earlier build's files in build/ would be packed too.
    expected = set()
    for name in tracked_files():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, tmp_path / name)
        folder, _, rest = name.partition("/")
        if folder in PACKAGES and not rest.endswith(".gitignore"):
            expected.add(f"{PACKAGES[folder]}/{rest}")
    subprocess.run([shutil.which("uv") or missing("uv"), "build", "--wheel", "-q"], cwd=tmp_path, check=True)

    (path,) = (tmp_path / "dist").glob("*.whl")
    with ZipFile(path) as wheel:
        assert {name for name in wheel.namelist() if ".dist-info/" not in name} == expected
