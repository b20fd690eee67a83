"""What every adapter must do, as checks to run from your own tests. `docs/reference/systems.md` shows how."""

import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, closing
from dataclasses import dataclass, field, replace
from datetime import timedelta
from pathlib import Path
from typing import TypeAlias, TypeVar, get_args
from unittest import SkipTest
from uuid import uuid4

from fivegate.reconcile.adapters.interface import (
    Adapter,
    Answer,
    Call,
    Cause,
    Done,
    Held,
    NotSent,
    Refused,
    Surroundings,
    Unknown,
)
from fivegate.schemas.mistakes import Mistake
from fivegate.schemas.settings.project import Settings
from fivegate.schemas.values import Json, JsonObject

T = TypeVar("T")
Fault: TypeAlias = Callable[[], AbstractContextManager[object]]

AWKWARD_TEXT = "'; --\" %s ? :intent {tenant} &a=b#c/ \\ <b> پمپ 😀"
_THREADS = 8


class Nonconformance(AssertionError):
    pass


@dataclass(frozen=True, kw_only=True)
class Rig:
    """An adapter, and a system for it that the checks can see into. A check skips if its part is None."""

    adapter: type[Adapter]
    options: JsonObject
    # A command that the system takes, with the given text in one of its fields.
    command: Callable[[str], Json]
    # The text of each effect under an action key, found without the adapter.
    effects: Callable[[str], Sequence[str]]
    refused_command: Json = None
    # Within these the system cannot be reached; acts once and loses its reply; or never answers.
    down: Fault | None = None
    losing_replies: Fault | None = None
    hanging: Fault | None = None
    # How long the system may take to show an effect.
    lag: timedelta = timedelta(0)
    surroundings: Surroundings = field(
        default_factory=lambda: Surroundings(Path(), Settings(), "", timedelta(seconds=5), _THREADS)
    )

    def open(self, timeout: timedelta | None = None) -> AbstractContextManager[Adapter]:
        surroundings = replace(self.surroundings, timeout=timeout or self.surroundings.timeout)
        return closing(self.adapter(self.options, surroundings))

    def call(self, text: str = "plain") -> Call:
        key = uuid4().hex * 2
        return Call(key, uuid4().hex, "conformance@1.0.0", "north", key[:12], self.command(text))


def refuses_an_unknown_option(rig: Rig) -> None:
    try:
        rig.adapter({**rig.options, "no_such_option": 1}, rig.surroundings).close()
    except Mistake:
        return
    raise Nonconformance("a misspelt option must raise Mistake")


def makes_one_effect_and_keeps_its_text(rig: Rig) -> None:
    with rig.open() as adapter:
        call = rig.call(AWKWARD_TEXT)
        _confirm(rig, adapter, call, _send(adapter, call), AWKWARD_TEXT)


def finds_nothing_under_another_key(rig: Rig) -> None:
    with rig.open() as adapter:
        if not adapter.can_be_asked:
            raise SkipTest("the system cannot be asked")
        sent, unsent = rig.call(), rig.call()
        _confirm(rig, adapter, sent, _send(adapter, sent))
        held = adapter.ask(unsent)
        _require(not rig.effects(unsent.action_key), "asking must change nothing")
        _require(not isinstance(held, Unknown) and not held, "a key that was never sent must find nothing")


def serves_many_threads(rig: Rig) -> None:
    with rig.open() as adapter, ThreadPoolExecutor(_THREADS) as threads:
        calls = {f"text {number}": rig.call(f"text {number}") for number in range(3 * _THREADS)}
        answers = list(threads.map(lambda call: _send(adapter, call), calls.values()))
        for (text, call), answer in zip(calls.items(), answers, strict=True):
            _confirm(rig, adapter, call, answer, text)


def honours_a_key_if_it_says_so(rig: Rig) -> None:
    # Two, since the memory must be the system's.
    with rig.open() as adapter, rig.open() as restarted:
        if adapter.honours_key_for is None:
            raise SkipTest("the system honours no key")
        call = rig.call()
        for each in (adapter, restarted):
            _confirm(rig, each, call, _send(each, call))


def reports_a_refusal(rig: Rig) -> None:
    call = replace(rig.call(), command=_given(rig.refused_command, "refused_command"))
    with rig.open() as adapter:
        answer = _send(adapter, call)
    _require(isinstance(answer, Refused), f"expected Refused, not {answer}")
    _require(not rig.effects(call.action_key), "a refused command must have no effect")


def outlasts_an_outage(rig: Rig) -> None:
    call = rig.call()
    with _given(rig.down, "down")(), rig.open(timedelta(seconds=1)) as adapter:
        answer = _send(adapter, call)
        _require(isinstance(answer, NotSent | Unknown), f"a system that is down cannot give {answer}")
        if adapter.can_be_asked:
            _require(isinstance(adapter.ask(call), Unknown), "a system that is down must not look empty")
    if isinstance(answer, NotSent):
        with rig.open() as adapter:
            _confirm(rig, adapter, call, _send(adapter, call))


def admits_a_lost_reply(rig: Rig) -> None:
    call = rig.call()
    with rig.open() as adapter:
        with _given(rig.losing_replies, "losing_replies")():
            answer = _send(adapter, call)
        _require(isinstance(answer, Unknown | Done), f"a lost reply proves nothing, yet gave {answer}")
        _expect_one_effect(rig, call, "plain")
        # Also after a break, the next call must work.
        following = rig.call()
        _confirm(rig, adapter, following, _send(adapter, following))


def gives_up_at_its_timeout(rig: Rig) -> None:
    call, timeout = rig.call(), timedelta(milliseconds=300)
    with rig.open(timeout) as adapter, ThreadPoolExecutor(1) as thread:
        with _given(rig.hanging, "hanging")():
            try:
                answer = thread.submit(_send, adapter, call).result(timeout.total_seconds() + 3)
            except TimeoutError:
                raise Nonconformance("a call must end at its timeout") from None
    _require(isinstance(answer, NotSent | Unknown), f"a system that hangs cannot give {answer}")
    _require(isinstance(answer, Unknown) or not rig.effects(call.action_key), "NotSent must have no effect")


CHECKS: tuple[Callable[[Rig], None], ...] = (
    refuses_an_unknown_option,
    makes_one_effect_and_keeps_its_text,
    finds_nothing_under_another_key,
    serves_many_threads,
    honours_a_key_if_it_says_so,
    reports_a_refusal,
    outlasts_an_outage,
    admits_a_lost_reply,
    gives_up_at_its_timeout,
)


def _send(adapter: Adapter, call: Call) -> Answer:
    try:
        answer = adapter.send(call)
    except Exception:
        return Unknown("internal_error")
    _require(isinstance(answer, Answer), "send must return Done, Refused, NotSent or Unknown")
    _require(isinstance(answer, Done) or answer.cause in get_args(Cause), "a cause must be a known one")
    return answer


def _confirm(rig: Rig, adapter: Adapter, call: Call, answer: Answer, text: str = "plain") -> None:
    if not isinstance(answer, Done):
        raise Nonconformance(f"expected Done, not {answer}")
    _expect_one_effect(rig, call, text)
    if not adapter.can_be_asked:
        _require(answer.receipt.id, "a system that cannot be asked must give an id")
        return
    match _soon(rig, lambda: adapter.ask(call)):
        case [Held(receipt)]:
            _require(receipt.id, "what the system holds must have an id")
            _require(answer.receipt.id in (None, receipt.id), "sending and asking must give the same id")
        case _:
            raise Nonconformance("asking must find the one effect")


def _expect_one_effect(rig: Rig, call: Call, text: str) -> None:
    effects = list(_soon(rig, lambda: rig.effects(call.action_key)))
    _require(len(effects) == 1, f"expected one effect, not {len(effects)}")
    _require(effects == [text], f"the text {text!r} arrived as {effects[0]!r}")


def _soon(rig: Rig, look: Callable[[], T]) -> T:
    deadline = time.monotonic() + rig.lag.total_seconds()
    while not (found := look()) and time.monotonic() < deadline:
        time.sleep(0.02)
    return found


def _given(part: T | None, name: str) -> T:
    if part is None:
        raise SkipTest(f"the rig has no '{name}'")
    return part


def _require(condition: object, rule: str) -> None:
    if not condition:
        raise Nonconformance(rule)
