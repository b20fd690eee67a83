"""Clients for other people's services, for tables and adapters alike."""
