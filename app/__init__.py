"""Five gates between a model's raw output and everything that acts on it."""

from fivegate.calls import each_call
from fivegate.claims import Claim, FromSource
from fivegate.project import Project
from fivegate.schemas.errors import FivegateError, SetupError, Unavailable
from fivegate.schemas.records.outcome import Outcome, Reason
from fivegate.schemas.records.standing import Standing
from fivegate.schemas.records.submission import action_key
from fivegate.uploads import Upload, UploadRefused, upload

__all__ = [
    "Claim",
    "FivegateError",
    "FromSource",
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
