"""A table whose rows an MCP server's tool gives, one key to a call."""

import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING

from fivegate.gates.structure.strict_json import Flaw
from fivegate.schemas.errors import Unavailable
from fivegate.schemas.mistakes import Mistake, at, suggestion
from fivegate.schemas.records.rows import BrokenRow, Row, RowKey, Rows
from fivegate.schemas.settings.tables import SEVERAL_ROWS, TableSettings
from fivegate.schemas.values import ABSENT, Json, find
from fivegate.store.remote.mcp_options import META
from fivegate.store.remote.templates import PLACEHOLDER, json_template
from fivegate.store.remote.transport import Failure
from fivegate.store.tables.columns import Misfit
from fivegate.store.tables.rows import RowReader, in_a_fixed_order

if TYPE_CHECKING:
    from fivegate.store.remote.mcp import McpServer

_AT_ONCE = 8


class McpTable:
    def __init__(self, name: str, settings: TableSettings, servers: "Callable[[str], McpServer]") -> None:
        assert settings.mcp is not None
        self._name, self._settings, self._lookup, self._servers = name, settings, settings.mcp, servers
        self._reader = RowReader(settings)
        with at("tables", name, "mcp", "arguments"):
            self._arguments = json_template(self._lookup.arguments, self._part_of_key)
        self._sent = set(PLACEHOLDER.findall(str(self._lookup.arguments)))

    def fetch(self, keys: Iterable[RowKey]) -> Rows:
        wanted = [key for key in dict.fromkeys(keys) if self._settings.shared or key.tenant is not None]
        server, failed = self._servers(self._lookup.system), threading.Event()

        def row(key: RowKey) -> Row | BrokenRow | None:
            try:
                return None if failed.is_set() else self._row(server, key)
            except Unavailable:
                failed.set()
                raise

        with ThreadPoolExecutor(_AT_ONCE) as pool:
            rows = [*pool.map(row, wanted)]
        return {key: row for key, row in zip(wanted, rows, strict=True) if row is not None}

    def _row(self, server: "McpServer", key: RowKey) -> Row | BrokenRow | None:
        lookup = self._lookup
        result = server.read(
            lookup.tool, self._arguments(key), {META + "tenant": key.tenant} if key.tenant else {}
        )
        if isinstance(result, Failure):
            raise Unavailable(f"table '{self._name}': {lookup.system} does not answer ({result.cause})")
        if result.is_error_like(lookup.absent):
            return None
        if result.is_error:
            # The server's own database may be down.
            raise Unavailable(
                f"table '{self._name}': {lookup.tool} gave an error; "
                "if that means no such row, list its words in mcp.absent"
            )
        try:
            document = result.document()
            return self._read(None if document is None else find(document, lookup.at), key)
        except Flaw:
            return BrokenRow(f"in table '{self._name}', the result of {lookup.tool} is not plain JSON")
        except Misfit as misfit:
            return BrokenRow(f"in table '{self._name}', {misfit}")

    def _read(self, found: Json, key: RowKey) -> Row | None:
        items = [] if found is None else found if isinstance(found, list) else [found]
        if found is ABSENT or not all(isinstance(item, dict) for item in items):
            raise Misfit("the result has no object where mcp.at says")
        named = dict(zip(self._settings.key, key.key, strict=True))
        rows = [self._reader.from_json(named | item) for item in items if self._is_of(item, key)]
        if self._settings.many:
            return {SEVERAL_ROWS: in_a_fixed_order(rows)} if rows else None
        if len(rows) > 1:
            raise Misfit("there is more than one row for the key")
        return rows[0] if rows else None

    def _is_of(self, item: Row, key: RowKey) -> bool:
        """A tool may ignore an argument, or a letter's case. What was not sent, the row must show."""
        wanted = [(name, name, part) for name, part in zip(self._settings.key, key.key, strict=True)]
        if key.tenant is not None and not self._settings.shared:
            wanted.append(("tenant", self._settings.tenant_column, key.tenant))
        for placeholder, column, _ in wanted:
            if column not in item and placeholder not in self._sent:
                raise Misfit(f"a row has no '{column}', and the arguments no {{{placeholder}}}")
        return all(str(item.get(column, part)) == str(part) for _, column, part in wanted)

    def _part_of_key(self, name: str) -> Callable[[RowKey], Json]:
        columns = self._settings.key
        if name in columns:
            return lambda key: key.key[columns.index(name)]
        if name == "tenant" and not self._settings.shared:
            return lambda key: key.tenant
        raise Mistake(f"has no value called '{name}'{suggestion(name, columns)}")
