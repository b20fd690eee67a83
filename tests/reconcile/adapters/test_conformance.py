import json
import threading
from contextlib import contextmanager
from dataclasses import replace
from datetime import timedelta
from functools import partial
from urllib.parse import parse_qs, urlsplit

import pytest

from fivegate.reconcile.adapters import Done, NotSent, Receipt, Refused, Unknown, conformance
from fivegate.reconcile.adapters.conformance import CHECKS, Nonconformance, Rig
from fivegate.reconcile.adapters.http.adapter import HttpAdapter

from support.systems import WebServer


class Orders:
    """Honours an idempotency key under the header Once, and under no other."""

    def __init__(self):
        self.orders, self.fault, self.mended = {}, None, threading.Event()

    @contextmanager
    def failing(self, fault):
        self.fault = fault
        try:
            yield
        finally:
            self.fault = None
            self.mended.set()

    def answer(self, exchange):
        if self.fault == "down":
            return exchange.reply(503)
        if exchange.command == "GET":
            [key] = parse_qs(urlsplit(exchange.path).query)["ref"]
            return exchange.reply(200, self.under(key))
        order = json.loads(exchange.body)
        if "note" not in order:
            return exchange.reply(422)
        key = exchange.headers["once"] or repr(exchange.client_address) + str(len(self.orders))
        order = self.orders.setdefault(key, order | {"id": key})
        if self.fault == "hanging":
            self.mended.wait(10)
        return exchange.hang_up() if self.fault else exchange.reply(201, order)

    def under(self, key):
        return [order for order in list(self.orders.values()) if order["ref"] == key]


@pytest.fixture
def rig():
    system = Orders()
    with WebServer() as server:
        server.answer = system.answer
        yield Rig(
            adapter=HttpAdapter,
            options={
                "url": server.url,
                "add": {"ref": "{action_key}"},
                "ask": {"url": server.url + "?ref={action_key}"},
            },
            command=lambda text: {"note": text},
            effects=lambda key: [order["note"] for order in system.under(key)],
            refused_command={},
            down=partial(system.failing, "down"),
            losing_replies=partial(system.failing, "losing"),
            hanging=partial(system.failing, "hanging"),
        )


@pytest.mark.parametrize("check", CHECKS)
def test_the_http_adapter_conforms(rig, check):
    check(replace(rig, options=rig.options | {"idempotency": {"honoured_for": "1h", "header": "Once"}}))


def translating(change):
    class Translating(HttpAdapter):
        def send(self, call):
            return change(super().send(call))

    return Translating


def calling_unknown(other):
    return translating(lambda answer: other if isinstance(answer, Unknown) else answer)


class Retrying(HttpAdapter):
    def send(self, call):
        answer = super().send(call)
        return super().send(call) if isinstance(answer, Unknown) else answer


class Boasting(HttpAdapter):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.honours_key_for = timedelta(days=1)


class Lenient(HttpAdapter):
    def __init__(self, options, surroundings):
        super().__init__({"url": options["url"]}, surroundings)


class Patient(HttpAdapter):
    def __init__(self, options, surroundings):
        super().__init__(options, replace(surroundings, timeout=timedelta(minutes=1)))


class Mangling(HttpAdapter):
    def send(self, call):
        return super().send(replace(call, command={"note": call.command["note"].replace("'", "")}))


class Hushing(HttpAdapter):
    def ask(self, call):
        held = super().ask(call)
        return [] if isinstance(held, Unknown) else held


class AskingOfTheLast(HttpAdapter):
    def send(self, call):
        self.last = call
        return super().send(call)

    def ask(self, call):
        return super().ask(self.last)


@pytest.mark.parametrize(
    ("faulty", "check", "complaint"),
    [
        (Lenient, "refuses_an_unknown_option", "must raise"),
        (Mangling, "makes_one_effect_and_keeps_its_text", "arrived as"),
        (translating(lambda _: Done(Receipt("7"))), "makes_one_effect_and_keeps_its_text", "same id"),
        (AskingOfTheLast, "finds_nothing_under_another_key", "must find nothing"),
        (AskingOfTheLast, "serves_many_threads", "same id"),
        (Boasting, "honours_a_key_if_it_says_so", "one effect, not 2"),
        (translating(lambda _: Refused("note is missing")), "reports_a_refusal", "known one"),
        (calling_unknown(Refused()), "outlasts_an_outage", "cannot give"),
        (Hushing, "outlasts_an_outage", "look empty"),
        (calling_unknown(NotSent("unreachable")), "admits_a_lost_reply", "proves nothing"),
        (Retrying, "admits_a_lost_reply", "one effect, not 2"),
        (calling_unknown(NotSent("timeout")), "gives_up_at_its_timeout", "no effect"),
        (Patient, "gives_up_at_its_timeout", "must end"),
    ],
)
def test_a_planted_fault_is_caught(rig, faulty, check, complaint):
    with pytest.raises(Nonconformance, match=complaint):
        getattr(conformance, check)(replace(rig, adapter=faulty))
