"""An HTTP client with a system's credentials, for any adapter that speaks HTTP."""

from collections.abc import Mapping

from fivegate.reconcile.adapters.interface import NotSent, Surroundings, Unknown
from fivegate.store.remote.client import Client
from fivegate.store.remote.options import ClientOptions, Url
from fivegate.store.remote.transport import TURNED_AWAY, Failure, Reply

__all__ = ["ClientOptions", "HttpClient", "Reply", "Url", "turned_away"]


class HttpClient:
    """For many threads. Follows no redirect, and repeats no request."""

    def __init__(self, options: ClientOptions, surroundings: Surroundings) -> None:
        self._client = Client(options, surroundings.root, surroundings.timeout)

    def request(
        self, method: str, url: str, headers: Mapping[str, str], body: bytes | None = None
    ) -> Reply | NotSent | Unknown:
        """A reply of any status. The timeout covers everything, the fetch of a token too."""
        reply = self._client.request(method, url, headers, body)
        return reply if isinstance(reply, Reply) else answer_to(reply)

    def close(self) -> None:
        self._client.close()


def answer_to(failure: Failure) -> NotSent | Unknown:
    return (Unknown if failure.may_have_arrived else NotSent)(failure.cause, failure.retry_after)


def turned_away(reply: Reply) -> NotSent | None:
    """The statuses that say nothing of the command, and so never reject it."""
    return NotSent(TURNED_AWAY[reply.status], reply.retry_after) if reply.status in TURNED_AWAY else None
