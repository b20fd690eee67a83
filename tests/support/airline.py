"""The airline example on the real broker, with a booking system that can misbehave."""

import json
import threading
from contextlib import closing, contextmanager
from runpy import run_path

from support import ROOT
from support.deployment import Deployment

EXAMPLE = ROOT / "examples/airline"


class FaultyAirline(run_path(str(EXAMPLE / "services.py"))["Airline"]):
    """`habit` is given each command's request and the honest way to answer it."""

    def __init__(self, tables):
        super().__init__(tables)
        self.mend()
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def mend(self):
        self.habit, self.can_be_asked = lambda request, act: act(request), True

    def change(self, request):
        return self.habit(request, super().change)

    def find(self, action_key):
        return super().find(action_key) if self.can_be_asked else (500, {})

    def go_dark(self):
        """It acts, and then says nothing of it."""
        self.habit, self.can_be_asked = lambda request, act: (500, act(request) and {}), False

    def reserve(self, id):
        """A business seat of customer-1's, for one test alone."""
        with self._lock:
            rows = self._read("reservations")
            self._write("reservations", rows | {id: rows["RES-7"]})
        return id

    def done_to(self, id):
        return [each for each in self.changes if each.get("reservation_id") == id]


@contextmanager
def airline(root, servers, *, database=None, confirming=True):
    with closing(Deployment(root, servers, EXAMPLE)) as deployment:
        system = FaultyAirline(root / "tables")
        deployment.environment["AIRLINE_URL"] = system.url
        deployment.configure(kafka={"servers": servers}, **({"database": database} if database else {}))
        deployment.edit("fivegate.yaml", "adapter: http", "adapter: http\n    patience: 2s\n    timeout: 3s")
        for policy in () if confirming else root.glob("policies/*.yaml"):
            policy.write_text(policy.read_text().replace('when: "true"\n', 'when: "false"\n'))
        try:
            yield deployment, system
        finally:
            system.shutdown()
            system.server_close()


def bags(reservation, total):
    """Three are free for this customer in business."""
    paid = {"nonfree_baggages": max(total - 3, 0), "payment_id": "card-1"}
    return "update_reservation_baggages", {"reservation_id": reservation, "total_baggages": total, **paid}


def passenger(reservation, name):
    people = [{"first_name": "Passenger", "last_name": name, "dob": "1990-01-01"}]
    return "update_reservation_passengers", {"reservation_id": reservation, "passengers": people}


def cancel(reservation):
    return "cancel_reservation", {"reservation_id": reservation}


def submission(id, call, **envelope):
    tool, arguments = call
    contract = f"{tool.replace('_', '-')}@1.0.0"
    fields = {"id": id, "intent": id, "contract": contract, "actor": "customer-1"}
    return fields | {"output": json.dumps(arguments), **envelope}
