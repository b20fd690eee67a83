"""Contracts and policies, compiled and ready to judge."""

from collections.abc import Mapping

from fivegate.gates.common.claims import Claims
from fivegate.gates.common.variables import View
from fivegate.gates.evidence.gate import Evidence
from fivegate.gates.policy.gate import Policy
from fivegate.gates.semantics.gate import Semantics
from fivegate.gates.structure.gate import Structure
from fivegate.gates.versions import check_adapters
from fivegate.schemas.contracts.contract import ContractTerms
from fivegate.schemas.contracts.evolution import RetirementTerms
from fivegate.schemas.contracts.policy import ALLOW_EVERYONE
from fivegate.schemas.contracts.published import to_publish
from fivegate.schemas.mistakes import Mistake, at, validated
from fivegate.schemas.settings.tables import TableSettings
from fivegate.schemas.values import JsonObject, digest_json

_ALLOW_EVERYONE = Policy({"name": ALLOW_EVERYONE, "revision": 1, "allow": {"everyone": {"when": "true"}}}, {})


class Contract:
    """`document` is the contract's file as JSON, with its schema and what it includes in place."""

    def __init__(self, document: JsonObject, tables: Mapping[str, TableSettings]) -> None:
        self.terms = terms = validated(ContractTerms, document)
        if terms.include:
            raise Mistake("names files, which only a project's loader can read", "include")
        self.document = to_publish(document)
        self.digest = digest_json(self.document)
        self.tables = frozenset(terms.tables)
        with at("structure"):
            self.structure = Structure(terms.structure)
        with at("claims"):
            self.claims = claims = Claims(terms.claims, self.structure.shape)
        self.view = View(terms, self.structure.shape, claims)
        self.semantics = Semantics(terms, claims, self.view, tables, self.structure.violations)
        self.evidence = Evidence(terms, claims, tables)
        check_adapters(terms, self.structure.shape)
        if "intent" in terms.waive and (terms.effect.system or terms.follows):
            raise Mistake(
                "an effect needs an intent, or a retry could not be told from a new request", "waive"
            )
        if "tenant" in terms.waive:
            for name in terms.tables:
                if not tables[name].shared:
                    raise Mistake(f"with no tenant, the table '{name}' must be declared shared", "waive")


class Unusable(Exception):
    """A contract or policy that a record needs is published, but does not load here."""


class Catalog:
    """A `str` stands for a definition that does not load, and says why."""

    def __init__(self) -> None:
        self.contracts: dict[str, Contract | str] = {}
        self.retirements: dict[str, RetirementTerms] = {}
        self._policies: dict[str, tuple[int, Policy | str]] = {}
        self.add_policy(ALLOW_EVERYONE, 1, _ALLOW_EVERYONE)

    def add_policy(self, name: str, revision: int, policy: Policy | str) -> None:
        """The highest revision rules, even a broken one: an older one may allow what it revokes."""
        if name not in self._policies or (name != ALLOW_EVERYONE and revision > self._policies[name][0]):
            self._policies[name] = revision, policy

    def revision_in_force(self, name: str) -> int | None:
        return self._policies[name][0] if name in self._policies else None

    def has_policy(self, name: str) -> bool:
        return name in self._policies

    def replace_policy(self, policy: Policy) -> None:
        """Whatever its revision: for a backtest, which may try an older one."""
        self._policies[policy.name] = policy.revision, policy

    def copy(self) -> "Catalog":
        twin = Catalog()
        twin.contracts, twin.retirements = self.contracts.copy(), self.retirements.copy()
        twin._policies = self._policies.copy()
        return twin

    def retire(self, name: str, terms: RetirementTerms) -> None:
        if terms.revision >= self.retirements.get(name, terms).revision:
            self.retirements[name] = terms

    def is_retired(self, name: str) -> bool:
        """Now or from some time on. A contract that follows others goes with the last of them."""
        if (retirement := self.retirements.get(name)) and retirement.at:
            return True
        earlier = [
            it
            for it, each in self.contracts.items()
            if isinstance(each, Contract) and each.terms.effect.then == name
        ]
        return bool(earlier) and all(self.retirements.get(it) and self.retirements[it].at for it in earlier)

    def contract(self, name: str | None) -> Contract:
        contract = self.contracts.get(name or "", "it is not published")
        if isinstance(contract, str):
            raise Unusable(f"the contract {name} does not load: {contract}")
        return contract

    def policy(self, name: str) -> Policy:
        _, policy = self._policies.get(name, (0, "it is not published"))
        if isinstance(policy, str):
            raise Unusable(f"the policy {name} does not load: {policy}")
        return policy
