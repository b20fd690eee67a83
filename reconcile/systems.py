"""A system of record behind its adapter. Whatever that does, the ledger gets an answer that it can keep."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypeVar, get_args

import orjson

from fivegate.reconcile.adapters import Answer, Call, Cause, Done, Held, NotSent, Receipt, Refused, Unknown
from fivegate.reconcile.adapters.installed import open_system
from fivegate.reconcile.ledger.entries import Intent
from fivegate.reconcile.ledger.system import System
from fivegate.schemas.errors import describe_bug
from fivegate.schemas.records.submission import MAX_IDENTIFIER
from fivegate.schemas.settings.project import Settings
from fivegate.schemas.values import MAX_SAFE_INTEGER, Json

MAX_RECEIPT_BYTES = 16_384
MAX_MESSAGE_CHARACTERS = 300

_Failed = TypeVar("_Failed", bound=Refused | NotSent | Unknown)

log = logging.getLogger(__name__)


class Connected:
    def __init__(self, name: str, root: Path, settings: Settings, servers: str) -> None:
        self._adapter = adapter = open_system(name, root, settings, servers)
        self._most = getattr(adapter, "receipt_bytes", MAX_RECEIPT_BYTES)
        self.system = System(
            name,
            settings.systems[name],
            adapter.honours_key_for,
            adapter.can_be_asked,
            getattr(adapter, "conclusive_after", None),
            getattr(adapter, "asks_after_calls", False),
        )

    def send(self, call: Call) -> Answer:
        try:
            match answer := self._adapter.send(call):
                case Done(receipt) if _fits(receipt, self._most) and (
                    receipt.id is not None or self.system.can_be_asked
                ):
                    return answer
                case Refused() | NotSent() | Unknown():
                    return _bounded(answer)
            return Unknown("bad_reply")
        except Exception as error:
            return self._failed(error)

    def ask(self, call: Call) -> Sequence[Held] | Unknown:
        try:
            held = self._adapter.ask(call)
            if isinstance(held, Unknown):
                return _bounded(held)
            if all(_fits(each.receipt, self._most) for each in held):
                return [replace(it, refusal=_bounded(it.refusal)) if it.refusal else it for it in held]
            return Unknown("bad_reply")
        except Exception as error:
            return self._failed(error)

    def close(self) -> None:
        self._adapter.close()

    def _failed(self, error: Exception) -> Unknown:
        log.error("The adapter of %s failed: %s", self.system.name, describe_bug(error))
        return Unknown("internal_error")


def call_for(intent: Intent, command: Json, tool: str | None = None) -> Call:
    return Call(
        intent.action_key, intent.id, intent.contract, intent.tenant, intent.intent, command, tool=tool
    )


def _bounded(answer: _Failed) -> _Failed:
    if answer.cause not in get_args(Cause):
        raise ValueError("an adapter's cause must be a known one")
    changes: dict[str, Json] = {}
    if not isinstance(answer, NotSent) and answer.receipt and not _fits(answer.receipt):
        changes["receipt"] = Receipt(None)
    if isinstance(answer, Refused) and answer.message:
        most = MAX_MESSAGE_CHARACTERS
        # One line, with nothing that a terminal or a page would obey. Persian needs its non-joiner.
        shown = (it if it.isprintable() or it in "\u200c\u200d" else " " for it in answer.message[:most])
        changes["message"] = " ".join("".join(shown).split()) + "…" * (len(answer.message) > most)
    return replace(answer, **changes)


def _fits(receipt: Receipt, most: int = MAX_RECEIPT_BYTES) -> bool:
    """A receipt that could not be stored or published would fail its whole batch for ever."""
    try:
        size = len(orjson.dumps(receipt, option=orjson.OPT_STRICT_INTEGER | orjson.OPT_PASSTHROUGH_DATETIME))
    except TypeError:
        return False
    return (
        size <= most
        and (receipt.id is None or (0 < len(receipt.id) <= MAX_IDENTIFIER and receipt.id.isprintable()))
        and all(
            type(units) is int and 0 <= units <= MAX_SAFE_INTEGER for units in (receipt.usage or {}).values()
        )
    )
