"""Stands in for the people who would review."""

from collections import Counter
from contextlib import closing, suppress
from pathlib import Path

from fivegate.cli.demo.example import Script
from fivegate.gates.catalog import Catalog
from fivegate.reconcile.ledger.ledger import open_ledger
from fivegate.reconcile.review import reviews
from fivegate.schemas.settings.project import Settings
from fivegate.store import files


class Reviewer:
    def __init__(self, root: Path, settings: Settings, catalog: Catalog, script: Script) -> None:
        self._root, self._settings, self._catalog, self._script = root, settings, catalog, script
        self._approved: Counter[str] = Counter()
        self._seen: set[str] = set()

    def has_seen(self, request_ids: set[str]) -> bool:
        return request_ids <= self._seen

    def work(self) -> int:
        """Look at the requests that are new. Returns how many it approved."""
        before = self._approved.total()
        with (
            open_ledger(self._root, self._settings) as ledger,
            closing(files.open_tables(self._root, self._settings)) as tables,
        ):
            for request in reviews.waiting(ledger, None, 10_000):
                about = request.contract, request.record.command, self._approved[request.contract]
                if request.id not in self._seen and self._script.approves(*about):
                    for name in self._script.reviewers:
                        with suppress(reviews.NotAllowed):
                            reviews.decide(
                                ledger,
                                self._catalog,
                                tables.fetch,
                                request,
                                approved=True,
                                reviewer=name,
                                reason="demo",
                            )
                            self._approved[request.contract] += 1
                            break
                self._seen.add(request.id)
        return self._approved.total() - before
