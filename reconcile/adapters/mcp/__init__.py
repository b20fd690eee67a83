"""The `mcp` adapter: a system of record behind an MCP server's tools."""
