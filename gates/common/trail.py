"""Keeps a record's trail small, however long its lists."""

from fivegate.schemas.values import JsonObject, digest_json

MAX_LISTED = 50


def listing(name: str, entries: list[JsonObject], most: int = MAX_LISTED) -> JsonObject:
    """The first entries in full. One digest stands for all the rest, in their order."""
    if len(entries) <= most:
        return {name: entries}
    rest = entries[most:]
    return {name: entries[:most], f"more_{name}": {"count": len(rest), "digest": digest_json(rest)}}
