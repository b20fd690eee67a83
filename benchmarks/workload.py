"""The input of every benchmark: the maintenance example's plain case."""

import json
import shutil
import sys
from datetime import UTC, datetime
from pathlib import Path

EXAMPLE = Path(__file__).parents[1] / "examples/maintenance"
sys.path.insert(0, str(EXAMPLE))

import cases  # noqa: E402


def copy_example(folder: Path, *, system: bool, checkout: Path | None = None) -> Path:
    """With no `system`, records go from the effect gate straight to `accepted`."""
    example = checkout / "examples/maintenance" if checkout else EXAMPLE
    project = Path(shutil.copytree(example, folder / "project", ignore=shutil.ignore_patterns(".*")))
    if not system:
        for contract in project.glob("contracts/*/*/contract.yaml"):
            contract.write_text(contract.read_text().replace("  system: cmms\n", ""))
    return project


def submissions(count: int, seed: int) -> list[tuple[bytes, bytes]]:
    """Each as its key and its value."""
    return [
        (submission["intent"].encode(), json.dumps(submission, ensure_ascii=False).encode())
        for submission, _ in cases.generate(count, seed, datetime.now(UTC), 0, [])
    ]
