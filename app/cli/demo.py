"""`fivegate demo`: an example project on a broker of its own, in a folder that is then thrown away."""

import logging
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from importlib.resources import files as package_files
from pathlib import Path
from typing import Annotated

import orjson
import typer
from rich.live import Live
from rich.text import Text

from fivegate.cli import funnel
from fivegate.cli.connect import deploy, local_broker
from fivegate.cli.supervisor import Supervisor
from fivegate.cli.terminal import out
from fivegate.schemas.errors import SetupError, Unavailable
from fivegate.schemas.mistakes import suggestion
from fivegate.schemas.outcome import OUTCOMES
from fivegate.schemas.record import GATES
from fivegate.store import files
from fivegate.streams import sender
from fivegate.streams.cluster import INPUT, Cluster
from fivegate.streams.reader import Reader, partition_of

_INTENTS = 300
# Slow enough to watch.
_SENDING_SECONDS = 4
_PATIENCE_SECONDS = 120


def demo(name: Annotated[str, typer.Argument(help="The example to run.")] = "maintenance") -> None:
    """Run an example through the five gates, on a real broker of its own."""
    examples = {
        path.parent.name: path.parent
        for path in Path(str(package_files("fivegate"))).glob("examples/*/cases.py")
    }
    if name not in examples:
        raise SetupError(f"there is no example '{name}'{suggestion(name, examples)}")
    with tempfile.TemporaryDirectory(prefix="fivegate-demo-") as folder:
        root = Path(shutil.copytree(examples[name], Path(folder) / name, ignore=shutil.ignore_patterns(".*")))
        settings = files.read_settings(root)
        definitions = files.read_definitions(root, settings)
        generated = subprocess.run(
            [sys.executable, root / "cases.py", f"--count={_INTENTS}"], stdout=subprocess.PIPE, check=True
        )
        submissions = generated.stdout.splitlines()
        for contract in definitions.contracts:
            out.print(Text.assemble((contract.terms.name, "bold"), f"\n{contract.terms.description}\n"))
        out.print("Starting Apache Kafka …")
        with local_broker(root) as broker:
            cluster = Cluster(broker.address, settings)
            deploy(cluster, definitions)
            out.print(
                f"Sending {len(submissions)} submissions through five consumer groups, at {broker.address}\n"
            )
            with Supervisor(GATES, root, broker.address, logging.ERROR) as supervisor:
                seen = _watch(cluster, supervisor, submissions)
    out.print(funnel.explanations(seen))
    out.print(f"Each of the {len(submissions)} submissions has exactly one outcome.")


def _watch(cluster: Cluster, supervisor: Supervisor, submissions: list[bytes]) -> funnel.Funnel:
    seen = funnel.Funnel(len(submissions))
    gates = {cluster.name(topic): gate for gate, topic in INPUT.items()}
    starts = dict.fromkeys(cluster.partitions([*INPUT.values(), *OUTCOMES]), 0)
    deadline = time.monotonic() + _PATIENCE_SECONDS
    with (
        Reader(cluster) as reader,
        ThreadPoolExecutor(1) as pool,
        Live(seen, console=out, refresh_per_second=12),
    ):
        sending = pool.submit(sender.send, cluster, _paced(submissions))
        for message in reader.follow(starts):
            supervisor.tend()
            if message is not None and (gate := gates.get(partition_of(message).topic)):
                seen.reached[gate] += 1
            elif message is not None:
                seen.outcomes.append(orjson.loads(message.value() or b""))
            if seen.is_complete():
                break
            if time.monotonic() > deadline:
                raise Unavailable(
                    f"only {len(seen.outcomes)} of {len(submissions)} submissions got an outcome"
                )
        sending.result()
    out.line()
    origins = Counter(tuple(outcome["origin"].values()) for outcome in seen.outcomes)
    if len(origins) != len(submissions):
        raise SetupError("a submission got two outcomes, which is a fault in fivegate; please report it")
    return seen


def _paced(submissions: list[bytes]) -> Iterator[tuple[int, bytes]]:
    for number, submission in enumerate(submissions, 1):
        time.sleep(_SENDING_SECONDS / len(submissions) if out.is_terminal else 0)
        yield number, submission
