"""Python's cycle collector, set for work in batches."""

import gc


def collect_rarely() -> None:
    """A batch is many young objects and no cycles. By default, scanning them takes a third of our time."""
    gc.freeze()
    gc.set_threshold(200_000)
