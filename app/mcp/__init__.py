"""The MCP gateway: a server whose tools are other servers', behind the gates."""
