"""A stand-in for the airline's booking system. It changes the files in tables/, so run it on a copy.

It takes no money and counts no seats, and it would make a change twice if it were sent twice.
"""

import json
import threading
from contextlib import suppress
from datetime import datetime, timedelta, timezone
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs, urlsplit

Json = Any

_OFFICE = timezone(timedelta(hours=-5))


class Airline(ThreadingHTTPServer):
    def __init__(self, tables: Path) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.url, self.tables = f"http://127.0.0.1:{self.server_port}", tables
        self.changes: list[Json] = []
        self._lock = threading.Lock()

    def change(self, request: Json) -> tuple[int, Json]:
        with self._lock:
            id = f"CHG-{len(self.changes) + 1}"
            command = {name: it for name, it in request.items() if name not in ("action_key", "contract")}
            self._apply(id, request["contract"].partition("@")[0], command)
            self.changes.append({"id": id, **request})
        return 201, {"id": id}

    def find(self, action_key: str) -> tuple[int, Json]:
        return 200, {"changes": [each for each in self.changes if each["action_key"] == action_key]}

    def _apply(self, id: str, kind: str, command: Json) -> None:
        users, reservations, flights = map(self._read, ("users", "reservations", "flights"))
        fields = {name: it for name, it in command.items() if not name.startswith(("reservation", "payment"))}
        if "flights" in fields:
            days = ((leg, flights[leg["flight_number"]]["dates"][leg["date"]]) for leg in fields["flights"])
            fields["flights"] = [
                leg | {"price": day.get("prices", {}).get(fields["cabin"], 0)} for leg, day in days
            ]
        if kind == "send-certificate":
            certificate = {"source": "certificate", "amount": command["amount"]}
            users[command["user_id"]]["payment_methods"][f"certificate-{id}"] = certificate
        elif kind == "book-reservation":
            reservations[id] = fields | {"created_at": f"{datetime.now(_OFFICE):%Y-%m-%dT%H:%M:%S}"}
            users[command["user_id"]]["reservations"].append(id)
        else:
            reservations[command["reservation_id"]] |= fields or {"status": "cancelled"}
        self._write("reservations", reservations)
        self._write("users", users)

    def _read(self, table: str) -> Json:
        return json.loads((self.tables / f"{table}.json").read_bytes())

    def _write(self, table: str, rows: Json) -> None:
        """By a rename, so that no gate reads half a file."""
        draft = self.tables / f"{table}.next"
        draft.write_text(json.dumps(rows, indent=2))
        draft.replace(self.tables / f"{table}.json")


class Handler(BaseHTTPRequestHandler):
    server: Airline

    def do_POST(self) -> None:
        self._reply(*self.server.change(json.loads(self.rfile.read(int(self.headers["Content-Length"])))))

    def do_GET(self) -> None:
        self._reply(*self.server.find(parse_qs(urlsplit(self.path).query)["action_key"][0]))

    def log_message(self, format: str, *arguments: Any) -> None:
        pass

    def _reply(self, status: int, body: Json) -> None:
        data = json.dumps(body).encode()
        with suppress(ConnectionError):
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(data)))
            self.end_headers()
            self.wfile.write(data)


if __name__ == "__main__":
    with Airline(Path("tables")) as airline, suppress(KeyboardInterrupt):
        print(f"export AIRLINE_URL={airline.url}", flush=True)
        airline.serve_forever()
