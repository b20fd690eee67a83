"""What a change to a contract means for those who were built for the old one."""

from fivegate.schemas.contracts.diff.change import Change, Safety, worst
from fivegate.schemas.contracts.diff.schema import diff_schemas
from fivegate.schemas.contracts.diff.terms import diff_contracts
from fivegate.schemas.contracts.diff.versions import refuse_breaking, version_numbers

__all__ = [
    "Change",
    "Safety",
    "diff_contracts",
    "diff_schemas",
    "refuse_breaking",
    "version_numbers",
    "worst",
]
