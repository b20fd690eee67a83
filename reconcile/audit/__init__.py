"""Checks a deployment's promise from the outside, with none of the workers' logic.

See `docs/reference/proof.md`.
"""

from fivegate.reconcile.audit.auditor import audit
from fivegate.reconcile.audit.findings import AuditReport, Violation

__all__ = ["AuditReport", "Violation", "audit"]
