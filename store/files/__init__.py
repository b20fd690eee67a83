"""A project's folder: its settings, contracts and policies."""

from fivegate.store.files.definitions import (
    NEW_VERSION,
    Definitions,
    contract_files,
    read_contract,
    read_definitions,
    read_policy,
)
from fivegate.store.files.settings import (
    SETTINGS_FILE,
    STATE_FOLDER,
    api_clients,
    database_url,
    mcp_servers,
    oidc_settings,
    open_tables,
    read_settings,
    state_folder,
    state_path,
    system_option,
    system_options,
    with_variables,
)
from fivegate.store.files.text import placed, placed_in_schema, read_schema, read_text, read_yaml

__all__ = [
    "NEW_VERSION",
    "SETTINGS_FILE",
    "STATE_FOLDER",
    "Definitions",
    "api_clients",
    "contract_files",
    "database_url",
    "mcp_servers",
    "oidc_settings",
    "open_tables",
    "placed",
    "placed_in_schema",
    "read_contract",
    "read_definitions",
    "read_policy",
    "read_schema",
    "read_settings",
    "read_text",
    "read_yaml",
    "state_folder",
    "state_path",
    "system_option",
    "system_options",
    "with_variables",
]
