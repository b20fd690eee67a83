"""The `contracts` topic: what a deployment has published, for good. The first write of a name wins."""

import logging
from collections.abc import Callable, Mapping
from datetime import datetime
from typing import TypeVar

import orjson

from fivegate.gates.catalog import Catalog, Contract
from fivegate.gates.policy.gate import Policy
from fivegate.schemas.contracts.contract import ContractTerms
from fivegate.schemas.contracts.diff import refuse_breaking
from fivegate.schemas.contracts.evolution import RetirementTerms
from fivegate.schemas.contracts.published import as_published, conflict
from fivegate.schemas.errors import SetupError, describe_bug
from fivegate.schemas.mistakes import Untrusted, tolerating, validated
from fivegate.schemas.settings.tables import TableSettings
from fivegate.schemas.values import Json, digest_json
from fivegate.store.files import NEW_VERSION, Definitions
from fivegate.streams.kafka.cluster import CONTRACTS, Cluster, Partition
from fivegate.streams.kafka.reader import Reader

_T = TypeVar("_T")

log = logging.getLogger(__name__)


class Registry:
    def __init__(self, cluster: Cluster, reader: Reader) -> None:
        self._cluster, self._reader = cluster, reader
        self._partition = Partition(cluster.name(CONTRACTS), 0)
        self._position = 0
        self._catalog = Catalog()
        self._uncompiled: list[str] = []
        # Why each definition that does not mean what it says was opened all the same.
        self._untrusted: dict[str, str] = {}
        self.entries: dict[str, Json] = {}

    def catch_up(self) -> None:
        ends = self._cluster.offsets([self._partition])
        for message in self._reader.read({self._partition: self._position}, ends):
            name = (message.key() or b"").decode(errors="replace")
            if name not in self.entries:
                self.entries[name] = _parsed(message.value() or b"")
                self._uncompiled.append(name)
        self._position = ends[self._partition]

    def catalog(self) -> Catalog:
        """Everything published before this call, so that a revocation holds from the next batch on."""
        self.catch_up()
        return self.catalog_so_far()

    def catalog_so_far(self) -> Catalog:
        while self._uncompiled:
            entry = self._uncompiled.pop()
            match entry.split("/"):
                case ["contract", name]:
                    self._catalog.contracts[name] = self._compile(_published_contract, entry)
                case ["policy", name, revision] if revision.isdecimal():
                    self._catalog.add_policy(name, int(revision), self._compile(Policy, entry))
                case ["retirement", name, revision] if revision.isdecimal():
                    self._catalog.retire(name, _retirement(entry, self.entries[entry], int(revision)))
        return self._catalog

    def versions(self, id: str) -> list[ContractTerms]:
        """A contract's published versions, for a client, which has no tables to compile them with."""
        self.catch_up()
        documents = [each for name, each in self.entries.items() if name.startswith(f"contract/{id}@")]
        return [validated(ContractTerms, as_published(each)) for each in documents if _is_contract(each)]

    def in_force(self, now: datetime) -> list[ContractTerms]:
        """As `versions`, for every contract that would take a record now."""
        self.catch_up()
        retired, contracts = Catalog(), []
        for entry, document in self.entries.items():
            match entry.split("/"):
                case ["contract", _] if _is_contract(document):
                    contracts.append(validated(ContractTerms, as_published(document)))
                case ["retirement", name, revision] if revision.isdecimal():
                    retired.retire(name, _retirement(entry, document, int(revision)))
        ended = {name for name, terms in retired.retirements.items() if terms.at and terms.at <= now}
        return [each for each in contracts if each.name not in ended and (each.effective_at or now) <= now]

    def publish(self, definitions: Definitions) -> list[str]:
        """Returns the names that are new."""
        documents = documents_of(definitions)
        self.catch_up()
        self._refuse_changes(documents)
        contracts = [
            as_published(each)
            for name, each in (documents | self.entries).items()
            if name.startswith("contract/")
        ]
        for name, document in documents.items():
            if name.startswith("contract/") and name not in self.entries:
                refuse_breaking(document, [each for each in contracts if _is_contract(each)])
        new = self.add(documents)
        # Another publisher may have got there first.
        self._refuse_changes(documents)
        self.refuse_untrusted()
        return new

    def refuse_untrusted(self) -> None:
        """Raise if something that is published, and still in force, would give wrong verdicts."""
        catalog = self.catalog()
        for entry, cause in self._untrusted.items():
            match entry.split("/"):
                case ["contract", name] if not catalog.is_retired(name):
                    raise SetupError(
                        f"{describe(entry)} is published, and cannot be trusted: {cause}. {NEW_VERSION}"
                    )
                case ["policy", name, revision] if catalog.revision_in_force(name) == int(revision):
                    raise SetupError(f"{describe(entry)} cannot be trusted: {cause}. Publish a new revision")

    def add(self, documents: Mapping[str, Json]) -> list[str]:
        """Write the entries that are not there yet, and read back whichever writes won."""
        new = [name for name in documents if name not in self.entries]
        if not new:
            return []
        self._cluster.store((self._partition.topic, it.encode(), orjson.dumps(documents[it])) for it in new)
        self.catch_up()
        return new

    def _refuse_changes(self, documents: Mapping[str, Json]) -> None:
        for name, document in documents.items():
            if name in self.entries and (why := conflict(self.entries[name], document)):
                number = "version" if name.startswith("contract/") else "revision"
                raise SetupError(f"{describe(name)} {why} give this one a new {number}")

    def _compile(self, build: Callable[..., _T], name: str) -> _T | str:
        try:
            try:
                return build(self.entries[name], self._cluster.settings.tables)
            except Untrusted as mistake:
                self._untrusted[name] = str(mistake)
            with tolerating():
                return build(self.entries[name], self._cluster.settings.tables)
        except Exception as error:
            cause = str(error) if isinstance(error, SetupError) else describe_bug(error)
            log.error("%s does not load, so its records will be rejected: %s", describe(name), cause)
            return cause


def _published_contract(stored: Json, tables: Mapping[str, TableSettings]) -> Contract:
    contract = Contract(as_published(stored), tables)
    contract.digest = digest_json(stored)
    return contract


def documents_of(definitions: Definitions) -> dict[str, Json]:
    """By their names in the topic. Policies go first, so that no contract is ever without its own."""
    documents = {f"policy/{each.name}/{each.revision}": each.document for each in definitions.policies}
    documents |= {f"contract/{each.terms.name}": each.document for each in definitions.contracts}
    retirements = definitions.retirements.items()
    return documents | {f"retirement/{name}/{each['revision']}": each for name, each in retirements}


def describe(name: str) -> str:
    return name.replace("/", " ", 1).replace("/", " revision ")


def _retirement(entry: str, document: Json, revision: int) -> RetirementTerms:
    """One that does not load holds at once, since what it would have allowed is unknown."""
    try:
        terms = validated(RetirementTerms, document)
    except SetupError as error:
        log.error("%s does not load, so the contract's records will be rejected: %s", describe(entry), error)
        terms = validated(
            RetirementTerms, {"at": "1970-01-01T00:00:00Z", "advice": "the notice does not load"}
        )
    return terms.model_copy(update={"revision": revision})


def _is_contract(document: Json) -> bool:
    """Anything can be written to a topic, and a broken entry must not stop its own replacement."""
    try:
        validated(ContractTerms, document)
    except SetupError:
        return False
    return True


def _parsed(data: bytes) -> Json:
    try:
        return orjson.loads(data)
    except orjson.JSONDecodeError:
        return None
