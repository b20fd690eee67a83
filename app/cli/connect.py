"""Finds a project's Kafka: the one that it names, or else a local broker."""

import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from rich.progress import BarColumn, DownloadColumn, Progress

from fivegate.cli.terminal import err
from fivegate.schemas.errors import SetupError, Unavailable
from fivegate.schemas.settings.project import Settings
from fivegate.store import files
from fivegate.streams.admin import observation
from fivegate.streams.admin.registry import Registry, describe
from fivegate.streams.admin.topics import provision, register_schemas
from fivegate.streams.kafka.cluster import RAW, Cluster
from fivegate.streams.kafka.reader import Reader
from fivegate.streams.local import LocalBroker

_SETTLING_SECONDS = 30


@contextmanager
def local_broker(root: Path) -> Iterator[LocalBroker]:
    """Shared by every command that runs in this project, and stopped when the last one ends."""
    with ExitStack() as stack:
        with Progress(
            "{task.description}", BarColumn(), DownloadColumn(), console=err, transient=True
        ) as bar:
            task = bar.add_task("Downloading Apache Kafka", visible=False)
            announced = False

            def on_download(done: int, total: int) -> None:
                nonlocal announced
                if not (announced or err.is_terminal):
                    err.print(f"Downloading Apache Kafka, {total / 1e6:.0f} MB, this once")
                announced = True
                bar.update(task, completed=done, total=total, visible=done < total)

            broker = stack.enter_context(LocalBroker(files.state_folder(root) / "broker", on_download))
        yield broker


@contextmanager
def connect(root: Path, settings: Settings) -> Iterator[tuple[Cluster, LocalBroker | None]]:
    if settings.kafka.servers:
        yield Cluster(settings.kafka.servers, settings), None
        return
    with local_broker(root) as broker:
        yield Cluster(broker.address, settings), broker


def observed(root: Path, real: Cluster, *, asked: bool) -> Cluster | None:
    """The folder's last observation, if it was asked for or there is no deployment beside it."""
    last = observation.last(root, real)
    topics = real.partition_counts() if last else {}
    if last is not None and last.name(RAW) in topics:
        return last if asked or real.name(RAW) not in topics else None
    if asked:
        raise SetupError("nothing has been observed from this folder; `fivegate run --observe` does that")
    return None


def deploy(cluster: Cluster, definitions: files.Definitions) -> list[str]:
    """Create what is missing and publish what is new. Returns what was published."""
    with Reader(cluster) as reader:
        registry = Registry(cluster, reader)
        provision(cluster, registry)
        register_schemas(cluster)
        return [describe(name) for name in registry.publish(definitions)]


def deploy_patiently(cluster: Cluster, definitions: files.Definitions) -> list[str]:
    """A new cluster answers before its coordinators do. One that does not answer at all is not waited for."""
    cluster.partition_counts()
    deadline = time.monotonic() + _SETTLING_SECONDS
    while True:
        try:
            return deploy(cluster, definitions)
        except Unavailable:
            if time.monotonic() > deadline:
                raise
            time.sleep(0.2)
