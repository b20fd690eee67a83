"""The dispatcher on a real ledger, with no system of record."""

from types import SimpleNamespace

from msgspec.structs import replace

from fivegate.reconcile.adapters import Unknown
from fivegate.reconcile.dispatch import Dispatcher
from fivegate.streams.kafka.stop import Stop
from fivegate.streams.telemetry.hooks import Telemetry

from support.ledger import command, system


def test_a_stored_trail_that_is_not_json_holds_up_no_command(books):
    records = replace(command("damaged"), entries_json=(b"{oops",)), command("sound")
    books.reserve(*records)
    stop, sent = Stop(), []

    def judge_again(stored):
        stop.requested = True
        return [replace(each, entries_json=(*each.entries_json, b'{"gate":"policy"}')) for each in stored]

    def send(call):
        sent.append(call.intent)
        return Unknown("reply_lost")

    Dispatcher(
        books.ledger, SimpleNamespace(system=system(), send=send), judge_again, stop, Telemetry()
    ).run()
    assert sorted(sent) == ["damaged", "sound"]
