"""What a 500-line invoice costs in all five gates, beside a 50-line one."""

import json
import random
import runpy
import statistics
import time
from datetime import UTC, datetime
from pathlib import Path

from fivegate import Project
from fivegate.runtime.garbage import collect_rarely

EXAMPLE = Path(__file__).parents[1] / "examples/invoices"
SHORT, LONG = 50, 500
LINES_A_ROUND = 4000
ROUNDS = 15
MAX_RATIO = 12

cases = runpy.run_path(str(EXAMPLE / "cases.py"))


def main() -> None:
    project = Project.load(EXAMPLE)
    collect_rarely()
    ratios = []
    for name, lines_a_page in {"a source for each page": 40, "one source for all lines": LONG}.items():
        sizes = [invoices(lines, lines_a_page) for lines in (SHORT, LONG)]
        # Interleaved, so that a busy moment slows both alike.
        rounds = [[milliseconds_each(project, values) for values in sizes] for _ in range(ROUNDS)]
        short, long = (statistics.median(times) for times in zip(*rounds, strict=True))
        ratios.append(long / short)
        print(f"{name:<26}{SHORT} lines {short:5.1f} ms   {LONG} lines {long:5.1f} ms {long / short:6.1f}×")
    if max(ratios) > MAX_RATIO:
        raise SystemExit(f"{LONG} lines may cost at most {MAX_RATIO} times as much as {SHORT}")


def invoices(lines: int, lines_a_page: int) -> list[bytes]:
    rng, now = random.Random(1), datetime.now(UTC)
    drafts = [cases["draft"](rng, now, str(number), lines) for number in range(LINES_A_ROUND // lines)]
    return [json.dumps(draft.submission(lines_a_page), ensure_ascii=False).encode() for draft in drafts]


def milliseconds_each(project: Project, values: list[bytes]) -> float:
    began = time.process_time()
    if not all(project.check(value).outcome == "accepted" for value in values):
        raise SystemExit("an invoice was not accepted")
    return (time.process_time() - began) / len(values) * 1e3


if __name__ == "__main__":
    main()
