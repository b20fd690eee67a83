"""Repeats, rewordings and corrections of tool calls, as `check` and the ledger each judge them."""

import json
from contextlib import closing
from itertools import count

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from fivegate import SetupError, each_call
from fivegate.gates.pipeline import ROW_GATES, Pipeline
from fivegate.reconcile.adapters import Refused
from fivegate.schemas.records.record import Arrival, Origin, Record
from fivegate.streams.encodings import wire

from support.calls import CARD, CLOSE_A, HISTORIES, REWORDED_A, TOOLS, A, B, response, split, told
from support.ledger import Books, premigrated
from support.projects import NOW, codes, judge, load_project

_OFFSETS = count()
ERP = {"fivegate.yaml": {"systems": {"erp": {"adapter": "http", "url": "http://127.0.0.1:1/"}}}}
WITH_TOOL = {"do": "tool", "card": "payload.card", "note": "payload.note"}


def arrivals(submissions):
    return [Arrival(Origin("raw", 0, next(_OFFSETS)), NOW, json.dumps(each).encode()) for each in submissions]


class Check:
    def __init__(self, project):
        self.project, self.keys = project, {}

    def __call__(self, submissions):
        outcomes = self.project.check_batch(arrivals(submissions), self.keys, NOW)
        self.keys = {key: wire.decode_key(wire.encode_key(entry)) for key, entry in self.keys.items()}
        return " ".join(told(each.outcome, codes(each)) for each in outcomes)


class Ledger:
    """With no help from the effect gate, as after its keys have expired."""

    def __init__(self, project, books):
        self.project, self.books = project, books

    def records(self, submissions):
        pipeline = Pipeline(self.project._catalog, NOW)
        return pipeline.judge_in_turn(ROW_GATES, pipeline.structure(arrivals(submissions), 2**20), dict)

    def __call__(self, submissions):
        results = self.records(submissions)
        self.books.reserve(*(each for each in results if isinstance(each, Record)))
        return " ".join(map(self._told, results))

    def _told(self, result):
        if not isinstance(result, Record):
            return codes(result)[0]
        if self.books.state(result) == "ready":
            return "done"
        (outcome,) = (
            each for each in self.books.published() if each["origin"] == result.arrival.origin.to_json()
        )
        return told(outcome["outcome"], [outcome["reasons"][0]["code"]])


@pytest.fixture
def judged_by(tmp_path):
    with closing(Books(premigrated(f"sqlite:///{tmp_path}/ledger.db"))) as books:

        def make(who, **effect):
            project = load_project(
                tmp_path, CARD, structure=TOOLS, files=ERP, effect={"system": "erp"} | effect
            )
            return Check(project) if who == "check" else Ledger(project, books)

        yield make


both = pytest.mark.parametrize("who", ["check", "ledger"])


@both
@pytest.mark.parametrize("history", HISTORIES.values(), ids=HISTORIES)
def test_each_call_of_each_response_is_told_rightly(judged_by, who, history):
    send = judged_by(who, command=WITH_TOOL)
    assert [send(split(*calls)) for calls, _ in history] == [expected for _, expected in history]


@both
@pytest.mark.parametrize("intent", ["t#0123456789abcdef", "x" * 238, "x" * 256], ids=len)
def test_any_intent_is_guarded_and_guards_no_other(judged_by, who, intent):
    send = judged_by(who)
    assert send(split(A, B, intent=intent) + split(REWORDED_A, intent=intent)) == "done done key_conflict"
    assert send(split(REWORDED_A, intent="another")) == "done"


@both
def test_an_intent_that_only_looks_derived_is_the_applications_own(judged_by, who):
    own = [response(A, B, call=n, intent=f"t#{n:016}") for n in range(2)] + [response(REWORDED_A, intent="t")]
    assert judged_by(who)(own) == "done done done"


@both
def test_splitting_only_some_attempts_makes_no_second_effect(judged_by, who):
    send = judged_by(who)
    assert send([*split(A), response(A), response(REWORDED_A)]) == "done duplicate key_conflict"
    assert send([response(A, intent="u"), *split(A, B, intent="u")]) == "done duplicate key_conflict"


@both
def test_a_call_that_is_overtaken_by_a_retry_still_goes_through(judged_by, who):
    first, retry = split(A, B), split(A, ("freeze", {"card": "B", "note": "gone"}))
    assert judged_by(who)([retry[1], *first, retry[0]]) == "done done key_conflict duplicate"


@both
def test_a_system_is_not_sent_one_command_for_two_tools(judged_by, who):
    send = judged_by(who)
    assert send(split(A, CLOSE_A)) == "done key_conflict"
    assert send([response(A, intent="u"), response(CLOSE_A, intent="u")]) == "done key_conflict"


@both
def test_unique_says_which_calls_are_the_same(judged_by, who):
    assert (
        judged_by(who, unique=["payload.card"])(split(A) + split(B) + split(REWORDED_A))
        == "done done not_unique"
    )


def test_a_call_that_the_system_refused_can_be_corrected_but_not_one_that_was_edited(judged_by):
    send = judged_by("ledger")
    (first,) = send.records(split(A))
    send.books.reserve(first)
    assert send.books.send(first, Refused()) == "void"
    assert send(corrected := split(REWORDED_A)) == "done"
    assert (
        send([response(B, intent="edit", supersedes=corrected[0]["intent"]), *split(A)])
        == "done key_conflict"
    )


def test_intents_are_those_that_the_first_release_derived():
    assert [each["intent"] for each in split(A, ("close", {"n": 1.0}))] == [
        "t-1#5103c11dc27dbf7a",
        "t-1#d51ec8244756f8a5",
    ]


@both
@pytest.mark.parametrize("retry", [[A], [B, A], [A, CLOSE_A], [CLOSE_A, A]], ids=str)
def test_a_call_that_the_first_release_carried_out_is_still_a_repeat(judged_by, who, retry):
    send = judged_by(who)
    (record,) = Ledger(send.project, None).records(split(A))
    stored = replace(record, tool=None, split=None)
    if who == "ledger":
        send.books.reserve(stored)
    else:
        send.keys = Pipeline(send.project._catalog, NOW).effect(
            [stored], {}, send.project.settings.key_window
        )[1]
    assert send(split(*retry)).split()[retry.index(A)] == "duplicate"


@pytest.fixture(scope="module")
def cards(tmp_path_factory):
    return load_project(tmp_path_factory.mktemp("cards"), CARD, structure=TOOLS)


_RESPONSE = st.dictionaries(st.sampled_from("ABCD"), st.sampled_from(["lost", "gone", 7]), min_size=1)


@given(st.lists(_RESPONSE, max_size=5), st.randoms())
def test_no_card_is_frozen_twice_in_any_order_of_arrival(cards, responses, random):
    calls = [[("freeze", {"card": card, "note": note}) for card, note in each.items()] for each in responses]
    submissions = [one for each in calls for one in split(*each)]
    random.shuffle(submissions)
    outcomes = cards.check_batch(arrivals(submissions), {}, NOW)
    done = [each.payload for each in outcomes if each.outcome == "accepted"]
    assert len({each["card"] for each in done}) == len(done)
    assert all(each.payload in done for each in outcomes if each.outcome == "duplicate")


def test_alternative_choices_are_not_split_and_cannot_pass_as_if_they_were(cards):
    whole = response(A)
    whole["output"]["choices"] += response(B)["output"]["choices"]
    assert each_call(whole) == [whole]
    as_before = whole | {"call": 1, "intent": split(B)[0]["intent"]}
    chosen = [whole | {"call": n} for n in range(2)]
    assert (
        Check(cards)([whole, as_before, *chosen]) == "multiple_payloads multiple_payloads done key_conflict"
    )


def test_an_outcome_names_its_tool(cards):
    outcomes = [cards.check(response(CLOSE_A)), cards.check(response(("freeze", {}))), judge(cards, A[1])]
    assert [each.tool for each in outcomes] == ["close", "freeze", None]


def test_a_lookup_may_still_be_named_tool(tmp_path):
    table = {"csv": "tools.csv", "shared": True, "key": "id", "columns": {"id": "string", "kg": "integer"}}
    project = load_project(
        tmp_path,
        CARD,
        structure=TOOLS,
        files={"fivegate.yaml": {"tables": {"tools": table}}, "tools.csv": "id,kg\nA,3\n"},
        lookups={"tool": {"table": "tools", "key": "payload.card"}},
        effect={"command": {"kg": "tool.kg"}},
    )
    assert project.check(response(A)).command == {"kg": 3}


@pytest.mark.parametrize(
    ("effect", "reasons"),
    [({}, ["edit_not_supported"]), ({"edits": "consumer"}, []), ({"system": "erp"}, [])],
)
def test_an_edit_needs_a_ledger_or_a_consumer_that_handles_it(tmp_path, effect, reasons):
    project = load_project(tmp_path, files=ERP, effect=effect)
    assert codes(judge(project, {}, supersedes="t-0")) == reasons


@pytest.mark.parametrize("effect", [{"edits": "further"}, {"edits": "consumer", "system": "erp"}])
def test_edits_must_suit_whoever_handles_them(tmp_path, effect):
    with pytest.raises(SetupError, match="'system'"):
        load_project(tmp_path, files=ERP, effect=effect)
