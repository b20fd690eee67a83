"""The reply that `HttpClient` gives."""

from fivegate.store.remote.transport import Reply

__all__ = ["Reply"]
