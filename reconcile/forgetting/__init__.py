"""Removes content, for an erasure or past `retention`. See `docs/reference/forgetting.md`."""
