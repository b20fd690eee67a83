"""Faults that are not a record's own, split by what should happen next.

Their messages reach logs, so they never hold a payload, a source or a secret.
"""

import traceback


class FivegateError(Exception):
    """The base of every error that fivegate raises on purpose."""


class SetupError(FivegateError):
    """Something that a person must change. The message names the cause and the remedy."""


class Unavailable(FivegateError):
    """The surroundings are down or not ready. Wait and try again; never an outcome."""

    # The table that could not be read, if it was one.
    table: str | None = None


def describe_bug(error: BaseException) -> str:
    """An unexpected error's type and place. Its message is left out, since it may quote a payload."""
    frames = traceback.extract_tb(error.__traceback__)[-8:]
    places = " < ".join(f"{frame.filename.rpartition('/')[2]}:{frame.lineno}" for frame in reversed(frames))
    return f"{type(error).__name__} at {places}"
