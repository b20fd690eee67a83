"""Who is asking, and what they may see and do."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Annotated

from fastapi import Depends, HTTPException, Request

from fivegate.schemas.settings.console import Grant, Role


@dataclass(frozen=True)
class Visitor:
    name: str
    grants: list[Grant]

    def tenants(self, role: Role = "viewer") -> Collection[str] | None:
        """None stands for all. Every role may view, but an operator is not a reviewer."""
        granted = [grant.tenants for grant in self.grants if role in ("viewer", grant.role)]
        return None if "all" in granted else {tenant for tenants in granted for tenant in tenants}

    def among(self, tenant: str) -> Collection[str] | None:
        """What they may view, narrowed to `tenant` if one is given."""
        return [tenant] * self.may("viewer", tenant) if tenant else self.tenants()

    def may(self, role: Role, tenant: str | None) -> bool:
        tenants = self.tenants(role)
        return tenants is None or tenant in tenants

    def has(self, role: Role) -> bool:
        return self.tenants(role) != set()

    def require(self, role: Role, tenant: str | None) -> None:
        """What belongs to a tenant that they cannot see does not exist for them."""
        if not self.may("viewer", tenant):
            raise HTTPException(404)
        if not self.may(role, tenant):
            raise HTTPException(403, f"This needs the {role} role for {tenant or 'all tenants'}.")


def grants_of(name: str, groups: Collection[str], grants: Iterable[Grant]) -> list[Grant]:
    return [grant for grant in grants if grant.name == name or grant.group in groups]


def _visitor(request: Request) -> Visitor:
    visitor: Visitor = request.state.visitor
    return visitor


TheVisitor = Annotated[Visitor, Depends(_visitor)]
