"""Checks a deployment's promise from the outside, with none of the workers' logic. See `docs/proof.md`."""

from fivegate.reconcile.audit.auditor import audit
from fivegate.reconcile.audit.findings import Findings, Violation

__all__ = ["Findings", "Violation", "audit"]
