"""The long run of the fault suite: uv run python tests/prove.py"""

import argparse
import shutil
import signal
import sys
import tempfile
import time
from pathlib import Path

from faults.kinds import KINDS
from faults.trial import Trial, draw_kinds


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    parser.add_argument("--faults", type=int, default=500, help="how many to inject")
    parser.add_argument("--records", type=int, default=1_000_000, help="at least this many")
    parser.add_argument(
        "--effects", type=float, default=0.02, help="the share of intents that go to the CMMS"
    )
    parser.add_argument(
        "--conclusive-after", type=int, metavar="SECONDS", help="set `ask.conclusive_after`, such as 10"
    )
    parser.add_argument("--seed", type=int, default=1, help="for the faults and the records")
    parser.add_argument("--only", nargs="+", choices=KINDS, metavar="KIND", help="these kinds, in turn")
    options = parser.parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # The proxies are threads of this process, and should not wait long for their turn.
    sys.setswitchinterval(0.001)

    kinds = (
        (options.only * options.faults)[: options.faults]
        if options.only
        else draw_kinds(options.faults, options.seed)
    )
    folder, began = Path(tempfile.mkdtemp(prefix="fivegate-faults-")), time.monotonic()
    print(f"Logs and data are in {folder}, which is kept if the run fails", flush=True)
    shown_at = complaints_shown = 0
    every, end = (1, "\r") if sys.stdout.isatty() else (15, "\n")

    def show_progress(trial):
        nonlocal shown_at, complaints_shown
        if (elapsed := time.monotonic() - began) - shown_at >= every:
            shown_at, load = elapsed, trial.load
            faults, records = f"{trial.injected.total()}/{len(kinds)}", f"{load.told:,}/{options.records:,}"
            line = f"{faults} faults, {records} records, {len(load.awaited):,} due, {len(load.wrong)} wrong"
            for complaint in load.wrong[complaints_shown:50]:
                print(f"{complaint:<90}")
            complaints_shown = len(load.wrong)
            print(f"{elapsed:5.0f} s  {line:<80}", end=end, flush=True)

    trial = Trial(folder, options.seed, kinds, options.records, options.effects, options.conclusive_after)
    summary = trial.run(show_progress)
    extent = f"{summary.faults.total()} faults over {summary.records:,} records"
    print(f"\n\nSeed {options.seed}: {extent}, in {time.monotonic() - began:.0f} s")
    left = summary.left_for_an_operator
    effects = {"work orders": summary.orders, "left for an operator": left.total()}
    effects |= {f"  {cause}": count for cause, count in left.most_common()}
    for title, counts in [
        ("Faults", dict(summary.faults.most_common())),
        ("Outcomes", dict(summary.outcomes.most_common())),
        ("CMMS", effects),
        ("Audit", summary.audit | {"audits among the faults": summary.audits_meanwhile}),
    ]:
        print(f"\n{title}", *(f"{count:>12,}  {name}" for name, count in counts.items()), sep="\n")
    if summary.problems:
        print(f"\n{len(summary.problems)} problems", *summary.problems[:50], sep="\n")
        return 1
    print("\nNothing was lost, repeated or wrongly accepted")
    shutil.rmtree(folder)
    return 0


if __name__ == "__main__":
    sys.exit(main())
