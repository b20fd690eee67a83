"""The dispatcher on a real ledger and a real clock, with a system of record that is two functions."""

import json
import threading
import time
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest
from msgspec.structs import replace

from fivegate.reconcile import dispatch, systems
from fivegate.reconcile.adapters import Done, Held, NotSent, Receipt, Refused, Unknown
from fivegate.reconcile.dispatch import Dispatcher
from fivegate.reconcile.horizon import Horizon
from fivegate.reconcile.ledger import sending
from fivegate.reconcile.ledger.entries import identity
from fivegate.reconcile.unrecorded import Unrecorded, UnrecordedAnswers
from fivegate.schemas.errors import Unavailable
from fivegate.schemas.records.rows import RowKey
from fivegate.streams.kafka.stop import Stop
from fivegate.streams.stages.lookups import Lookups
from fivegate.streams.telemetry.hooks import Telemetry

from support.ledger import SETTINGS, command, system
from support.waits import eventually

pytestmark = pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)


class NotedHorizon(Horizon):
    def __init__(self):
        self.writes, self.is_down = [], False
        super().__init__(None, "topic")

    def _open(self):
        pass

    def _write(self, value):
        if self.is_down:
            self.writes.append(None)
            raise Unavailable("Kafka")
        self.writes.append(json.loads(value)[1])


class Rig:
    def __init__(self, books, folder):
        self.books, self._folder, self.horizon = books, folder, NotedHorizon()
        books.ledger.clock = lambda: datetime.now(UTC)
        self.sent, self.asked, self.made = [], [], set()
        self.send, self.ask = self.take, self.show

    def take(self, call):
        self.made.add(call.intent)
        return Done(Receipt(call.intent))

    def show(self, call):
        return [Held(Receipt(call.intent), call.command)] * (call.intent in self.made)

    @contextmanager
    def running(self, judge_again=lambda records, _: records, fetch=None, slow=None, **kind):
        connected = SimpleNamespace(
            system=system(**kind),
            send=lambda call: (self.sent.append(call.intent), self.send(call))[1],
            ask=lambda call: (self.asked.append(call.intent), self.ask(call))[1],
        )
        stop, lookups = Stop(), Lookups(fetch, lambda *_: None, slow)
        dispatcher = Dispatcher(
            self.books.ledger, connected, judge_again, lookups, stop, Telemetry(), self.horizon, self._folder
        )
        (thread := threading.Thread(target=dispatcher.run)).start()
        try:
            yield stop
        finally:
            stop.requested = True
            thread.join()

    def reserve(self, names):
        self.books.reserve(*(records := [command(str(name)) for name in names]))
        return records

    def states(self):
        return dict(self.books.rows("SELECT state, count(*) FROM fivegate_effects GROUP BY state"))

    def reaches(self, **states):
        eventually(lambda: self.states() == states, str(states), 30)


@pytest.fixture
def rig(books, tmp_path):
    return Rig(books, tmp_path)


def test_a_stored_trail_that_is_not_json_holds_up_no_command(rig):
    rig.books.reserve(replace(command("damaged"), entries_json=(b"{oops",)), command("sound"))
    with rig.running(lambda all, _: [replace(it, entries_json=(*it.entries_json, b"{}")) for it in all]):
        rig.reaches(confirmed=2)


def test_a_command_is_not_sent_before_kafka_has_its_offset_and_a_horizon_beyond_it(rig):
    records = rig.reserve("abc")
    with rig.books.ledger.turn() as turn:
        for effect, place in zip(
            turn.find([*map(identity, records)]).values(), [(0, 4), (0, 5), (1, 0)], strict=True
        ):
            effect.read_partition, effect.read_offset = place
    rig.horizon.commit({0: 5})
    rig.horizon.is_down = True
    with rig.running():
        eventually(lambda: len(rig.horizon.writes) == 2)
        assert rig.sent == []
        rig.horizon.is_down = False
        rig.reaches(confirmed=1, ready=2)
        rig.horizon.commit({0: 6, 1: 0})
        rig.reaches(confirmed=2, ready=1)
    assert (rig.sent, [*filter(None, rig.horizon.writes)]) == (["a", "b"], [[["erp", 0, 36]]])
    rig.horizon.draw_in()
    assert rig.horizon.writes[-1] == [["erp", 0, 6]]


def test_only_a_command_whose_call_is_being_made_is_sending(rig):
    rig.reserve(range(40))
    answered, first = threading.Event(), []
    rig.send = lambda call: (first.append(rig.states()["sending"]), answered.wait(30), rig.take(call))[2]
    with rig.running(concurrency=8):
        eventually(lambda: len(first) == 8)
        assert rig.states() == {"sending": 8, "ready": 32}
        answered.set()
        rig.reaches(confirmed=40)


def test_an_outage_is_probed_by_asking_and_its_one_doubt_settles_itself(rig):
    rig.send = rig.ask = lambda _: Unknown("server_error")
    kind = {"conclusive": timedelta(seconds=0.2)}
    with rig.running(**kind):
        rig.reserve(["first"])
        rig.reaches(unknown=1)
        rig.reserve(range(20))
        eventually(lambda: len(rig.asked) > 8)
    with rig.running(**kind):
        eventually(lambda: len(rig.asked) > 16)
        assert rig.sent == ["first"]
        rig.send, rig.ask = rig.take, rig.show
        rig.reaches(confirmed=21)
    assert len(rig.sent) == 22


def test_a_system_that_acts_and_loses_every_reply_is_not_taken_to_be_down(rig):
    rig.reserve(range(40))
    rig.send = lambda call: rig.take(call) and Unknown("reply_lost")
    with rig.running():
        rig.reaches(confirmed=40)


def test_a_command_that_is_never_taken_ends_while_the_others_go_on(rig):
    (poison,) = rig.reserve(["poison"])
    rig.send = lambda call: NotSent("unauthorised") if call.intent == "poison" else rig.take(call)
    with rig.running(give_up_after=timedelta(seconds=0.4)):
        eventually(lambda: rig.reserve([len(rig.sent)]) and rig.books.told(poison), patience=30)
    assert rig.books.told(poison) == ["rejected_effect/not_taken"]


def test_commands_wait_for_contracts_that_cannot_be_read_and_answers_do_not(rig):
    rig.reserve("a")
    judged = []

    def judge_again(records, _):
        judged.append(records)
        if len(judged) == 1:
            rig.reserve("b")
        elif "a" not in rig.asked or len(judged) < 3:
            raise Unavailable("Kafka")
        return records

    with rig.running(judge_again):
        rig.reaches(confirmed=2)
    assert rig.sent == ["a", "b"]


def test_on_a_stop_each_answer_is_recorded_as_it_comes(rig):
    rig.reserve(["quick", "slow"])
    may_answer = {name: threading.Event() for name in ("quick", "slow")}
    rig.send = lambda call: (may_answer[call.intent].wait(30), rig.take(call))[1]
    with rig.running(asked=False) as stop:
        rig.reaches(sending=2)
        stop.requested = True
        may_answer["quick"].set()
        rig.reaches(confirmed=1, sending=1)
        may_answer["slow"].set()
    assert rig.states() == {"confirmed": 2}


def test_answers_that_the_ledger_cannot_take_outlast_the_process(rig, monkeypatch, tmp_path):
    monkeypatch.setattr(dispatch, "_LAST_TRY_SECONDS", 0.1)
    records, full = rig.reserve(["done", "refused"]), threading.Event()
    rig.send = lambda it: (
        full.wait(30),
        rig.take(it) if it.intent == "done" else Refused(message="sold out"),
    )[1]

    def no_room(**_):
        raise Unavailable("the database: database or disk is full")

    with ExitStack() as afterwards, rig.running(asked=False):
        rig.reaches(sending=2)
        afterwards.enter_context(pytest.MonkeyPatch.context()).setattr(rig.books.ledger, "turn", no_room)
        full.set()
    size = (tmp_path / "erp.answers").stat().st_size
    assert rig.states() == {"sending": 2}
    with rig.running(asked=False):
        rig.reaches(confirmed=1, void=1)
    assert [*map(rig.books.told, records)] == [["accepted"], ["rejected_effect/refused_by_system"]]
    assert (len(rig.sent), (tmp_path / "erp.answers").read_bytes()) == (2, bytes(size))


def test_every_kind_of_answer_is_kept_whole_in_room_taken_beforehand(tmp_path, database_url):
    receipt, path = Receipt("R", {"n": "پ" * 8000}, {"pages": 2}), tmp_path / "answers"
    answers = [
        Done(receipt),
        Refused("superseded", "no", receipt),
        NotSent("throttled", timedelta(seconds=2)),
    ]
    kept = [Unrecorded("id", "grant", each) for each in (*answers, Unknown("pending", None, receipt))]
    file, size = UnrecordedAnswers(path, 4), path.stat().st_size
    file.save(kept)
    assert (UnrecordedAnswers(path, 4).load(), path.stat().st_size) == (kept, size)
    path.write_bytes(path.read_bytes()[:100])
    assert UnrecordedAnswers(path, 4).load() == []


def test_a_systems_words_are_cut_to_one_short_line_and_an_unknown_cause_is_kept_out(
    database_url, monkeypatch
):
    answers = [Refused(message="a\x1b[0m\n\u202eb\ud800 " + "c" * 9999), Refused("the system's secret")]
    adapter = SimpleNamespace(honours_key_for=None, can_be_asked=False, send=lambda _: answers.pop(0))
    monkeypatch.setattr(systems, "open_system", lambda *_: adapter)
    connected = systems.Connected("erp", None, SETTINGS, "")
    assert connected.send(None).message == "a [0m b " + "c" * 290 + "…"
    assert connected.send(None) == Unknown("internal_error")


def by_a_table_for_each_contract(records, asking):
    tables = [each.envelope.contract for each in records]
    asking({RowKey(table, None, ()) for table in tables})
    return [(table,) if table in asking.lacking else it for table, it in zip(tables, records, strict=True)]


@pytest.mark.parametrize("trouble", ["down", "slow"])
def test_one_contracts_table_holds_up_no_other_contracts_commands(rig, trouble):
    mended, calls = threading.Event(), []

    def fetch(keys):
        if any(key.table == "other@1.0.0" for key in keys):
            calls.append(keys)
            if trouble == "down" and not mended.is_set():
                raise Unavailable("the table")
            # It stays slow, and its second answer takes as long as all the others' commands.
            if trouble == "slow":
                time.sleep(0.1)
                assert len(calls) == 1 or mended.wait(30)
        return {}

    rig.books.reserve(*(command(f"theirs-{n}", contract="other@1.0.0") for n in range(10)))
    with rig.running(by_a_table_for_each_contract, fetch):
        eventually(lambda: len(calls) > 1)
        rig.reserve(range(40))
        eventually(lambda: {*map(str, range(40))} <= {*rig.sent}, patience=20)
        assert len(rig.sent) <= 41
        mended.set()
        rig.reaches(confirmed=50)
    assert len(rig.sent) == 50


def test_a_verdict_from_the_background_need_not_wait_for_a_long_queue_to_come_round(rig, monkeypatch):
    put_off, seen = sending.put_off, set()

    def for_no_time(turn, system, effect, **_):
        seen.add(effect.id)
        put_off(turn, system, effect)
        effect.due_at = turn.now

    monkeypatch.setattr(sending, "put_off", for_no_time)
    rig.reserve(range(400))
    with rig.running(by_a_table_for_each_contract, lambda _: time.sleep(0.002) or {}, slow=1e-9):
        eventually(lambda: len(rig.sent) > 1)
    assert 0 < len(seen) < 399


def test_an_old_doubt_is_sent_again_though_its_table_is_always_slow(rig, monkeypatch):
    # Or a doubt at the start would be taken for an outage, in which nothing is sent again.
    monkeypatch.setattr(Dispatcher, "_recall_trouble", lambda _: None)
    kind, (record,) = {"honours": timedelta(days=1)}, rig.reserve("a")
    rig.books.ledger.clock = lambda: datetime.now(UTC) - timedelta(hours=1)
    rig.books.send(record, Unknown("timeout"), to=system(**kind))
    rig.books.ledger.clock = lambda: datetime.now(UTC)
    with rig.books.ledger.turn() as turn:
        turn.find([identity(record)])[identity(record)].asked = True
    with rig.running(by_a_table_for_each_contract, lambda _: time.sleep(0.01) or {}, slow=1e-9, **kind):
        rig.reaches(confirmed=1)
    assert rig.sent == ["a"]
