"""Five gates between a model's raw output and everything that acts on it."""

from fivegate.project import Project
from fivegate.schemas.errors import FivegateError, SetupError, Unavailable
from fivegate.schemas.outcome import Outcome, Reason

__all__ = ["FivegateError", "Outcome", "Project", "Reason", "SetupError", "Unavailable"]
