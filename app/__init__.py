"""Five gates between a model's raw output and everything that acts on it."""

from fivegate.calls import each_call
from fivegate.project import Project
from fivegate.schemas.errors import FivegateError, SetupError, Unavailable
from fivegate.schemas.outcome import Outcome, Reason
from fivegate.schemas.standing import Standing
from fivegate.schemas.submission import action_key
from fivegate.uploads import Upload, UploadRefused, upload

__all__ = [
    "FivegateError",
    "Outcome",
    "Project",
    "Reason",
    "SetupError",
    "Standing",
    "Unavailable",
    "Upload",
    "UploadRefused",
    "action_key",
    "each_call",
    "upload",
]
