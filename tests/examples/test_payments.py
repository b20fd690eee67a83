"""The refunds example's settings for a payment provider, against its stand-in."""

import importlib.util
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace

import pytest
import yaml

from fivegate.reconcile.adapters import Done, Refused, Unknown
from fivegate.reconcile.adapters.installed import open_adapter

from support import ROOT
from support.systems import call, surroundings

SETTINGS = (ROOT / "examples/refunds/fivegate.yaml").read_text()

_spec = importlib.util.spec_from_file_location("payments", ROOT / "examples/refunds/payments.py")
payments = importlib.util.module_from_spec(_spec)
_spec.loader.exec_module(payments)


@pytest.fixture
def provider():
    with payments.Payments({"ch_1": 100_000}.get, pends_for=60) as provider:
        threading.Thread(target=provider.serve_forever, args=[0.01], daemon=True).start()
        yield provider
        provider.shutdown()


@pytest.fixture
def system(provider):
    text = SETTINGS.replace("${PAYMENTS_URL}", provider.url).replace("${PAYMENTS_KEY}", payments.API_KEY)
    options = yaml.safe_load(text)["systems"]["payments"]
    with closing(open_adapter(options.pop("adapter"), options, surroundings())) as adapter:
        yield adapter


def refund(amount):
    return call({"charge": "ch_1", "amount": amount})


def later(provider, seconds):
    provider.clock = lambda: time.time() + seconds


def test_the_manual_shows_these_very_settings():
    assert SETTINGS[SETTINGS.index("  payments:") :] in (ROOT / "docs/reference/systems.md").read_text()


def test_a_refund_is_found_on_any_page_among_others_with_equal_fields(provider, system):
    answer = system.send(first := refund(100))
    for _ in range(250):
        provider.create({"charge": "ch_1", "amount": "100"}, None)
    assert [held.receipt for held in system.ask(first)] == [answer.receipt]
    assert system.ask(refund(100)) == []


def test_a_key_is_kept_for_a_day_and_no_longer(provider, system):
    answer = system.send(first := refund(100))
    later(provider, system.honours_key_for.total_seconds() - 5)
    assert system.send(first) == answer
    assert system.send(replace(first, command=first.command | {"amount": 200})) == Unknown("earlier_call")
    later(provider, system.honours_key_for.total_seconds() + 5)
    assert (type(system.send(first)), len(system.ask(first))) == (Done, 2)


def test_a_500_and_a_pending_refund_are_repeated_and_only_a_lookup_settles_them(provider, system):
    calls = pends, fails, acts = refund(101), refund(102), refund(103)
    answers = [*map(system.send, calls)]
    assert [each.cause for each in answers] == ["pending", "pending", "server_error"]
    assert system.ask(pends) == answers[0]
    later(provider, 61)
    assert ([*map(system.send, calls)], len(provider.refunds)) == (answers, 3)
    assert [system.ask(each)[0].says_done for each in (pends, fails, acts)] == [True, False, True]
    assert system.ask(fails)[0].refusal.message == "expired_or_canceled_card"


def test_a_key_that_is_in_use_is_no_refusal_and_too_much_is(provider, system):
    began, may_end, first = threading.Event(), threading.Event(), refund(100)
    provider.habit_of = lambda _: (began.set(), may_end.wait(5), None)[2]
    with ThreadPoolExecutor(1) as thread:
        thread.submit(system.send, first)
        assert began.wait(5)
        assert isinstance(system.send(first), Unknown)
        may_end.set()
    too_much = "The refund of 100000 is more than the 99900 left on the charge."
    assert system.send(refund(100_000)) == Refused(message=too_much)
