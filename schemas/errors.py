"""Faults that are not a record's own, split by what should happen next.

Their messages reach logs, so they never hold a payload, a source or a secret.
"""


class FivegateError(Exception):
    """The base of every error that fivegate raises on purpose."""


class SetupError(FivegateError):
    """Something that a person must change. The message names the cause and the remedy."""


class Unavailable(FivegateError):
    """The surroundings are down or not ready. Wait and try again; never an outcome."""
