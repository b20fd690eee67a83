"""A project's reference tables behind one call: files, queries, services and stored objects."""

from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import AbstractContextManager, ExitStack, closing, nullcontext
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from fivegate.schemas.errors import SetupError, Unavailable
from fivegate.schemas.records.own_tables import OWN_TABLES
from fivegate.schemas.records.rows import RowKey, Rows
from fivegate.schemas.settings.objects import ObjectSettings
from fivegate.schemas.settings.tables import TableSettings
from fivegate.schemas.values import JsonObject
from fivegate.store.remote.mcp_servers import McpServers
from fivegate.store.tables.object_table import ObjectTable
from fivegate.store.tables.saved.table import FileTable

if TYPE_CHECKING:
    from fivegate.store.tables.own_rows import OwnRows
    from fivegate.store.tables.sql_table import Databases


class _Table(Protocol):
    def fetch(self, keys: Iterable[RowKey]) -> Rows: ...


class Tables:
    """Loads the files and checks the other tables' settings, but connects to nothing. Safe across threads.

    `on_demand` is for a worker: it reads a file only once a record needs it, and never waits for a writer.
    `http_options` gives those of a table, with their variables filled in.
    """

    def __init__(
        self,
        declared: Mapping[str, TableSettings],
        root: Path,
        default_database: str,
        objects: ObjectSettings | None = None,
        *,
        on_demand: bool = False,
        http_options: Callable[[str], AbstractContextManager[JsonObject]] | None = None,
        servers: McpServers | None = None,
    ) -> None:
        self._servers = servers
        self._objects = objects or ObjectSettings()
        self._root, self._default_database = root.absolute(), default_database
        self._databases: Databases | None = None
        self._on_demand, self._opened = on_demand, ExitStack()
        self._http_options = http_options or (lambda name: nullcontext(declared[name].http or {}))
        # If so, a fetch costs no more for being one of many.
        self.in_memory = all(each.file is not None for each in declared.values())
        with self._opened:
            self._tables = {name: self._open(name, settings) for name, settings in declared.items()}
            self._opened = self._opened.pop_all()

    def fetch(self, keys: Collection[RowKey]) -> Rows:
        """The rows for a batch, or `Unavailable`. Rows are shared between calls: do not change them."""
        by_table: dict[str, list[RowKey]] = {}
        for key in keys:
            by_table.setdefault(key.table, []).append(key)
        rows: Rows = {}
        for name, its_keys in by_table.items():
            rows |= self.fetch_from(name, its_keys)
        return rows

    def fetch_from(self, name: str, keys: Collection[RowKey]) -> Rows:
        """The keys are all of that table. An `Unavailable` has its name."""
        table = self._own_rows if name in OWN_TABLES else self._tables.get(name)
        if table is None:
            raise SetupError(f"table '{name}' is not declared; add it to 'tables' in the settings")
        try:
            return table.fetch(keys)
        except Unavailable as error:
            error.table = name
            raise

    def at_hand(self, name: str, keys: Collection[RowKey]) -> Rows | None:
        """As `fetch_from`, if the rows are in memory and up to date. It never waits."""
        table = self._tables.get(name)
        return table.at_hand(keys) if isinstance(table, FileTable) else None

    def close(self) -> None:
        self._opened.close()
        if self._servers:
            self._servers.close()
        if "_own_rows" in vars(self):
            self._own_rows.close()
        if self._databases is not None:
            self._databases.close()

    @cached_property
    def _own_rows(self) -> "OwnRows":
        from fivegate.store.tables.own_rows import OwnRows

        return OwnRows(self._default_database, self._root)

    def _open(self, name: str, settings: TableSettings) -> _Table:
        if settings.objects:
            return ObjectTable(self._objects, self._root)
        if settings.mcp and self._servers:
            from fivegate.store.tables.mcp_table import McpTable

            return McpTable(name, settings, self._servers)
        if settings.file is not None:
            table = FileTable(name, settings, self._root / settings.file, patient=not self._on_demand)
            self._opened.enter_context(closing(table))
            if not self._on_demand:
                table.load()
            return table
        if settings.http is not None:
            from fivegate.store.tables.http_table import HttpTable

            with self._http_options(name) as options:
                return self._opened.enter_context(closing(HttpTable(name, settings, options, self._root)))
        # SQLAlchemy is slow to import, and many projects have only files.
        from fivegate.store.tables.sql_table import Databases, SqlTable

        self._databases = self._databases or Databases(self._root)
        url = self._default_database if settings.database is None else settings.database
        return SqlTable(name, settings, self._databases.at(url, name))
