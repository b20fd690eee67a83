"""Provider responses: how generation ended, and what it produced."""

from fivegate.gates.structure.providers.formats import FORMATS, read_response, uses_media_type

__all__ = ["FORMATS", "read_response", "uses_media_type"]
