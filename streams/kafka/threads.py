"""Several loops in one process, and work beside a loop."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from fivegate.streams.kafka.stop import Stop

_T = TypeVar("_T")


def run_in_threads(tasks: Sequence[Callable[[], None]], stop: Stop) -> None:
    """If one fails, the others are stopped, and its error is raised."""
    with ThreadPoolExecutor(len(tasks)) as pool:
        running = [pool.submit(task) for task in tasks]
        while not (stop.requested or any(future.done() for future in running)):
            stop.sleep(0.2)
        stop.requested = True
    for future in running:
        future.result()


def in_background(work: Callable[[], _T]) -> Future[_T]:
    """Unlike a pool's, this thread does not keep the process from ending, however long it hangs."""
    future: Future[_T] = Future()

    def run() -> None:
        try:
            future.set_result(work())
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future
