"""Several loops in one process."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

from fivegate.streams.kafka.stop import Stop


def run_in_threads(tasks: Sequence[Callable[[], None]], stop: Stop) -> None:
    """If one fails, the others are stopped, and its error is raised."""
    with ThreadPoolExecutor(len(tasks)) as pool:
        running = [pool.submit(task) for task in tasks]
        while not (stop.requested or any(future.done() for future in running)):
            stop.sleep(0.2)
        stop.requested = True
    for future in running:
        future.result()
