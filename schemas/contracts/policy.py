"""A policy, as its owner writes it. `docs/reference/policies.md` explains each key."""

from datetime import timedelta

from fivegate.schemas.contracts.contract import LookupTerms
from fivegate.schemas.values import Duration, Model
from fivegate.schemas.words import Cel, Name, Positive, Word

ALLOW_EVERYONE = "allow-everyone"


class PolicyRuleTerms(Model):
    when: Cel
    message: str | None = None


class ConfirmTerms(PolicyRuleTerms):
    """`message` is what the person is asked."""

    message: str
    expires: Duration = timedelta(hours=1)


class ApprovalTerms(Model):
    """Who may decide a review. `when` and the lookups' keys see the variable `reviewer`."""

    when: Cel
    message: str | None = None
    lookups: dict[Word, LookupTerms] = {}
    let: dict[Word, Cel] = {}
    expires: Duration = timedelta(hours=24)


class PolicyTerms(Model):
    name: Name
    revision: Positive
    description: str = ""
    lookups: dict[Word, LookupTerms] = {}
    let: dict[Word, Cel] = {}
    deny: dict[Word, PolicyRuleTerms] = {}
    review: dict[Word, PolicyRuleTerms] = {}
    confirm: dict[Word, ConfirmTerms] = {}
    allow: dict[Word, PolicyRuleTerms] = {}
    approval: ApprovalTerms | None = None
