"""The `http` adapter: a system of record with an HTTP API."""
