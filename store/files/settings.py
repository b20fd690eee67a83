"""A project's `fivegate.yaml`, with the environment's variables filled in, and the places that it names."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import quote

from fivegate.schemas.errors import SetupError
from fivegate.schemas.mistakes import Mistake, at, validated
from fivegate.schemas.settings.api import ClientSettings
from fivegate.schemas.settings.console import LOOPBACK, OidcSettings
from fivegate.schemas.settings.kafka_client import with_environment
from fivegate.schemas.settings.project import Settings
from fivegate.schemas.values import Json, JsonObject
from fivegate.schemas.yaml_text import Parsed
from fivegate.store.files.text import placed, placed_in_schema, read_schema, read_yaml, yaml_files
from fivegate.store.remote.mcp_servers import McpServers
from fivegate.store.tables.reference import Tables
from fivegate.store.tables.rows import check_schema

if TYPE_CHECKING:
    from fivegate.store.remote.mcp import McpServer

SETTINGS_FILE = "fivegate.yaml"
STATE_FOLDER = ".fivegate"

_VARIABLE = re.compile(r"\$\{(\w+)(?::-([^}]*))?\}")


def read_settings(root: Path) -> Settings:
    """A project needs no settings file, but its folder must exist."""
    if not root.is_dir():
        raise SetupError(f"{root} is not a folder")
    path, parsed = settings_file(root)
    with placed(path, parsed):
        document = parsed.value or {}
        if isinstance(document, dict):
            # The secrets of systems of record, the console and the API are filled in by whoever needs them.
            console = document.get("console")
            sign_in = console.pop("oidc", None) if isinstance(console, dict) else None
            api = document.get("api")
            clients = api.pop("clients", None) if isinstance(api, dict) else None
            apart = {
                "systems": document.get("systems", {}),
                "tables": _tables(root, document.get("tables", {})),
            }
            document = with_variables(document | dict.fromkeys(apart)) | apart
            if sign_in is not None:
                document["console"]["oidc"] = sign_in
            if clients is not None:
                document["api"]["clients"] = clients
        settings = validated(Settings, document)
    kafka = settings.kafka.model_copy(
        update={
            "servers": os.environ.get("FIVEGATE_KAFKA") or settings.kafka.servers,
            "instance": os.environ.get("FIVEGATE_INSTANCE") or settings.kafka.instance,
            "client": with_environment(settings.kafka.client, os.environ),
        }
    )
    database = os.environ.get("FIVEGATE_DATABASE") or settings.database
    changes: JsonObject = {"kafka": kafka, "database": database}
    if host := os.environ.get("FIVEGATE_API_HOST"):
        changes["api"] = settings.api.model_copy(update={"host": host})
    return settings.model_copy(update=changes)


@contextmanager
def system_options(root: Path, settings: Settings, name: str) -> Iterator[JsonObject]:
    """An adapter's options with their variables filled in. Its mistakes get their file and line."""
    with placed(*settings_file(root)), at("systems", name):
        yield with_variables(settings.systems[name].options)


def oidc_settings(root: Path, settings: Settings) -> OidcSettings | None:
    with placed(*settings_file(root)), at("console", "oidc"):
        written = settings.console.oidc
        return None if written is None else validated(OidcSettings, with_variables(written))


def api_clients(root: Path, settings: Settings) -> dict[str, ClientSettings]:
    """With their variables filled in."""
    clients: dict[str, ClientSettings] = {}
    for name, written in settings.api.clients.items():
        with placed(*settings_file(root)), at("api", "clients", name):
            client = validated(ClientSettings, with_variables(written.model_dump()))
            clients[name] = client.checked(clients, is_public=settings.api.host != LOOPBACK)
    return clients


def system_option(root: Path, settings: Settings, name: str, option: str) -> str:
    """One option alone, for a command that has none of the system's secrets."""
    with placed(*settings_file(root)), at("systems", name):
        value = settings.systems[name].options.get(option)
        if not isinstance(value, str):
            raise Mistake("must be given, as text", option)
        return str(with_variables({option: value})[option])


def state_folder(root: Path) -> Path:
    """Where a project keeps what it makes for itself, out of sight of version control."""
    folder = root / state_path()
    try:
        folder.mkdir(parents=True, exist_ok=True)
        (folder / ".gitignore").write_text("*\n")
    except OSError as error:
        raise SetupError(f"{folder} must be writable: {error.strerror}; or set FIVEGATE_STATE") from None
    return folder


def database_url(settings: Settings) -> str:
    return settings.database or f"sqlite:///{quote(state_path())}/fivegate.db"


def state_path() -> str:
    """From the project's folder, unless it is absolute."""
    return os.environ.get("FIVEGATE_STATE") or STATE_FOLDER


def open_tables(root: Path, settings: Settings, *, on_demand: bool = False) -> Tables:
    return Tables(
        settings.tables,
        root,
        database_url(settings),
        settings.objects,
        on_demand=on_demand,
        http_options=partial(_http_options, root, settings),
        servers=mcp_servers(root, settings),
    )


def mcp_servers(root: Path, settings: Settings, *, talkative: bool = False) -> McpServers:
    def open_one(name: str) -> "McpServer":
        # The SDK is slow to import, and an extra.
        from fivegate.store.remote.mcp import McpServer
        from fivegate.store.remote.mcp_options import server_options

        with system_options(root, settings, name) as options:
            return McpServer(
                server_options(options), root, settings.systems[name].timeout, talkative=talkative
            )

    return McpServers(open_one)


@contextmanager
def _http_options(root: Path, settings: Settings, name: str) -> Iterator[JsonObject]:
    with placed(*settings_file(root)), at("tables", name, "http"):
        yield with_variables(settings.tables[name].http)


def _tables(root: Path, written: Json) -> Json:
    """A service's secrets are needed only where its table is opened, and a schema has no variables."""
    if not isinstance(written, dict):
        return written
    tables = dict(written)
    for name, table in written.items():
        if isinstance(table, dict):
            with at("tables", name):
                kept = {key: table[key] for key in ("http", "schema") if isinstance(table.get(key), dict)}
                tables[name] = _with_schema(root, with_variables(table | dict.fromkeys(kept)) | kept)
    return tables


def _with_schema(root: Path, table: JsonObject) -> JsonObject:
    schema = table.get("schema")
    if isinstance(schema, dict):
        with at("schema"):
            check_schema(schema)
    elif isinstance(schema, str):
        if not (path := root / schema).is_file():
            raise Mistake(f"there is no file {path}", "schema")
        table = table | {"schema": read_schema(path)}
        with placed_in_schema(path, ()):
            check_schema(table["schema"])
    return table


def settings_file(root: Path) -> tuple[Path, Parsed]:
    paths = [path for path in yaml_files(root) if path.stem.lower() == "fivegate"]
    if len(paths) > 1:
        raise SetupError(f"{paths[0]} and {paths[1]} both hold settings; keep one")
    return (paths[0], read_yaml(paths[0])) if paths else (root / SETTINGS_FILE, Parsed(None, {}))


def with_variables(value: Json) -> Json:
    """Variables are filled in after parsing, so that a password's characters can never be read as YAML."""
    if isinstance(value, dict):
        filled = {}
        for key, item in value.items():
            with at(key):
                filled[key] = with_variables(item)
        return filled
    if isinstance(value, list):
        return [with_variables(item) for item in value]
    return _VARIABLE.sub(_variable, value) if isinstance(value, str) else value


def _variable(match: re.Match[str]) -> str:
    name, default = match.groups()
    # As in a shell, the default also stands in for an empty value.
    value = os.environ.get(name) if default is None else os.environ.get(name) or default
    if value is None:
        raise Mistake(f"the environment variable {name} is not set")
    return value
