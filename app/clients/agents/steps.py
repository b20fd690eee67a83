"""A call as a series of waits, so that one piece of code serves threads and event loops."""

import asyncio
import time
from collections.abc import Generator
from contextlib import suppress
from typing import NamedTuple, TypeAlias

from fivegate.clients.agents.results import ToolResult
from fivegate.clients.attempt import Attempt, NotDelivered
from fivegate.schemas.records.outcome import Outcome


class Wait(NamedTuple):
    """For that long, or until the attempt has its outcome."""

    seconds: float
    attempt: Attempt | None = None


Steps: TypeAlias = Generator[Wait, Outcome | None, ToolResult]


def run(steps: Steps) -> ToolResult:
    step = _next(steps, None)
    while isinstance(step, Wait):
        outcome = None
        with suppress(TimeoutError, NotDelivered):
            if step.attempt:
                outcome = step.attempt.outcome(step.seconds)
            else:
                time.sleep(step.seconds)
        step = _next(steps, outcome)
    return step


async def run_async(steps: Steps) -> ToolResult:
    """Only the short work between two waits takes a thread."""
    step = await asyncio.to_thread(_next, steps, None)
    while isinstance(step, Wait):
        outcome = None
        try:
            with suppress(TimeoutError, NotDelivered):
                if step.attempt:
                    outcome = await step.attempt.outcome_async(step.seconds)
                else:
                    await asyncio.sleep(step.seconds)
        except asyncio.CancelledError:
            # Not left to the collector, since the next call must know at once that this one was cut short.
            await asyncio.to_thread(steps.close)
            raise
        step = await asyncio.to_thread(_next, steps, outcome)
    return step


def _next(steps: Steps, outcome: Outcome | None) -> Wait | ToolResult:
    try:
        return steps.send(outcome)
    except StopIteration as end:
        result: ToolResult = end.value
        return result
