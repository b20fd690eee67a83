"""The five consumer groups on a local broker, beside five hops that only copy the same bytes."""

import argparse
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack, closing
from itertools import pairwise
from pathlib import Path

from chart import bars
from confluent_kafka.admin import AdminClient, NewTopic
from rig import PARTITIONS, Line, cpu_seconds, peak_megabytes, running, start_gates, workers_of

from fivegate.streams.local import LocalBroker

HERE = Path(__file__).parent
ROUNDS = 11
FLOOR, OURS = "Only copying", "fivegate"
QUIX = "quixstreams==3.28.*"
# So that its rounds last about as long as ours.
QUIX_SHARE = 4


def start_hops(stack: ExitStack, servers: str, name: str, command: Sequence[object]) -> Line:
    topics = [f"{name}.{number}" for number in range(6)]
    admin = AdminClient({"bootstrap.servers": servers})
    for future in admin.create_topics([NewTopic(topic, PARTITIONS) for topic in topics]).values():
        future.result()
    for source, target in pairwise(topics):
        stack.enter_context(running(*command, servers, source, target))
    return stack.enter_context(closing(Line(servers, topics[0], topics[-1])))


def quix_python(folder: Path) -> Path:
    """An environment of its own, since it pins an older confluent-kafka."""
    subprocess.run(["uv", "venv", "--quiet", "--python", sys.executable, folder], check=True)
    subprocess.run(["uv", "pip", "install", "--quiet", "--python", folder, QUIX, "jsonschema"], check=True)
    return folder / "bin/python"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--records", type=int, default=30_000, help="the backlog of each round")
    parser.add_argument("--quix", action="store_true", help="install Quix Streams, and compare with it too")
    parser.add_argument("--chart", type=Path, help="draw the result in this SVG file")
    options = parser.parse_args()
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        servers = stack.enter_context(LocalBroker(folder / "broker")).address
        gates, supervisor = start_gates(stack, servers, folder)
        floor = start_hops(stack, servers, "floor", [sys.executable, HERE / "copy_hop.py"])
        lines = {FLOOR: (floor, options.records), OURS: (gates, options.records)}
        if options.quix:
            command = [quix_python(folder / "quix"), HERE / "quix_step.py", folder / "quix-state"]
            lines["Quix Streams"] = start_hops(stack, servers, "quix", command), options.records // QUIX_SHARE
        for line, records in lines.values():
            line.records_a_second(records // 3)

        workers = workers_of(supervisor)
        rates, spent = {name: [] for name in lines}, dict.fromkeys(workers, 0.0)
        for _ in range(ROUNDS):
            for name, (line, records) in lines.items():
                before = {gate: cpu_seconds(worker) for gate, worker in workers.items()}
                rates[name].append(line.records_a_second(records))
                for gate, worker in workers.items() if line is gates else ():
                    spent[gate] += cpu_seconds(worker) - before[gate]

        rate = {name: statistics.median(its) for name, its in rates.items()}
        centiles = {
            name: statistics.quantiles(line.latencies_ms(), n=100, method="inclusive")
            for name, (line, _) in lines.items()
        }
        print(f"{'':<22}{'records/s':>10}{'p50 ms':>8}{'p99 ms':>8}  ours over this: median, and by round")
        for name in lines:
            by_round = [ours / its for ours, its in zip(rates[OURS], rates[name], strict=True)]
            ratios = f"{rate[OURS] / rate[name]:.3g}, {min(by_round):.3g} to {max(by_round):.3g}"
            print(f"{name:<22}{rate[name]:10.0f}{centiles[name][49]:8.0f}{centiles[name][98]:8.0f}  {ratios}")
        print(f"\n{'':<22}{'CPU µs a record':>16}{'peak MB':>10}")
        for gate, worker in workers.items():
            microseconds = spent[gate] / (ROUNDS * options.records) * 1e6
            print(f"{gate:<22}{microseconds:16.0f}{peak_megabytes(worker):10.0f}")
    if options.chart:
        medians = {name: its[49] for name, its in centiles.items()}
        options.chart.write_text(bars({"Records a second": rate, "Median latency, ms": medians}, OURS))


if __name__ == "__main__":
    main()
