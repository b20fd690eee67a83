"""The CMMS of the fault suite. Besides the faults that are injected, it is never quite reliable."""

import random
import socket
import weakref
from contextlib import suppress

from support.cmms import FaultyCmms

# Of a thousand calls.
_HABITS = {"drops the reply": 10, "acts, then fails": 10, "fails, then acts": 5, 500: 2, 429: 5, None: 968}


class UnreliableCmms(FaultyCmms):
    def __init__(self, seed, latest_seconds):
        self._connections = weakref.WeakSet()
        super().__init__()
        self.shows_after, self.fault, self._random = 0.2, self._fault, random.Random(seed)
        self.lateness = lambda: self._random.uniform(0, latest_seconds)
        # The action keys that it turns down, and a fault for every call.
        self.refuses, self.spell = set(), None

    def process_request(self, request, address):
        self._connections.add(request)
        super().process_request(request, address)

    def go_down(self):
        super().go_down()
        for connection in list(self._connections):
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def held(self, action_key):
        return [order for _, order in self._by_reference.get(action_key, [])]

    def _fault(self, body):
        if body["external_ref"] in self.refuses:
            return 422
        return self.spell or self._random.choices(list(_HABITS), _HABITS.values())[0]
