"""Waiting for a condition, and never for a fixed time."""

import time

PATIENCE_SECONDS = 120


def eventually(condition, what="the condition", patience=PATIENCE_SECONDS):
    deadline = (asked_at := time.monotonic()) + patience
    while not (result := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        # A costly question must leave the processor to what it waits for.
        time.sleep(min(max(time.monotonic() - asked_at, 0.05), 1))
        asked_at = time.monotonic()
    return result
