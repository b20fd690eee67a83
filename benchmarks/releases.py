"""Each gate's CPU for a record of the maintenance example, by turns with another release on one broker."""

import argparse
import tempfile
from contextlib import ExitStack
from pathlib import Path

from rig import cpu_seconds, start_gates, workers_of

from fivegate.schemas.records.record import GATES
from fivegate.streams.local import LocalBroker

ROUNDS, RECORDS = 20, 10_000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("other", type=Path, help="the other release's checkout, with its .venv")
    checkouts = {"ours": None, "other": parser.parse_args().other}
    spent = {name: dict.fromkeys(GATES, 0.0) for name in checkouts}
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        servers = stack.enter_context(LocalBroker(folder / "broker")).address
        lines = {
            name: start_gates(stack, servers, folder, f"{name}.", checkout)
            for name, checkout in checkouts.items()
        }
        for line, _ in lines.values():
            line.records_a_second(RECORDS)
        for _ in range(ROUNDS):
            for name, (line, supervisor) in lines.items():
                workers = workers_of(supervisor)
                before = {gate: cpu_seconds(worker) for gate, worker in workers.items()}
                line.records_a_second(RECORDS)
                for gate, worker in workers.items():
                    spent[name][gate] += (cpu_seconds(worker) - before[gate]) / (ROUNDS * RECORDS) * 1e6
    print(f"{'CPU µs a record':<16}{'ours':>8}{'other':>8}{'ratio':>8}")
    for gates in (*([gate] for gate in GATES), GATES):
        ours, other = (sum(its[gate] for gate in gates) for its in spent.values())
        print(f"{gates[0] if len(gates) == 1 else 'all':<16}{ours:8.0f}{other:8.0f}{ours / other:8.2f}")


if __name__ == "__main__":
    main()
