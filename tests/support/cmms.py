"""The example's CMMS in a thread, with faults to order."""

import threading
import time
from collections import Counter

from support.maintenance import services


class FaultyHandler(services.Handler):
    def do_POST(self):
        body = self.read_body()
        fault = self.server.fault(body)
        if isinstance(fault, int):
            return self.reply(fault, {"error": "SYSTEM-SECRET"})
        if fault == "fails, then acts":
            self.server.act_late(body)
            return self.reply(504, {})
        if fault == "hangs, then acts":
            time.sleep(2)
        _, order = self.server.create(body | ({"asset": "another"} if fault == "alters" else {}))
        if fault == "acts twice":
            self.server.create(body)
        if fault == "acts, then hangs":
            time.sleep(2)
        if fault in ("drops the reply", "hangs, then acts", "acts, then hangs"):
            self.close_connection = True
            return None
        return self.reply(500, {}) if fault == "acts, then fails" else self.reply(201, order)


class FaultyCmms(services.Cmms):
    """`fault` gives, for a request's body, None, a status to answer with, or the name of a fault."""

    def __init__(self):
        super().__init__()
        self.RequestHandlerClass = FaultyHandler
        self.fault = lambda body: None
        # For a call that is acted on after its answer: the seconds until then, and the keys that wait.
        self.lateness, self.queued = lambda: 1, []
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def act_late(self, body):
        def act():
            self.create(body)
            self.queued.remove(body["external_ref"])

        self.queued.append(body["external_ref"])
        timer = threading.Timer(self.lateness(), act)
        timer.daemon = True
        timer.start()

    def go_down(self):
        self.shutdown()
        self.socket.close()

    def come_back(self):
        self.socket = type(self.socket)()
        self.server_bind()
        self.server_activate()
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def handle_error(self, *_):
        """A client that has been killed is no error here."""

    @property
    def counts(self):
        return Counter(order["external_ref"] for order in self.orders)
