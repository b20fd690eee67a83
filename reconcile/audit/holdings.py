"""Takes notes of what the systems of record hold. It only ever asks."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from pathlib import Path

import orjson

from fivegate.reconcile.adapters import Adapter, Call, Unknown
from fivegate.reconcile.adapters.installed import open_system
from fivegate.reconcile.audit.notes import Notes
from fivegate.streams.kafka.cluster import Cluster

# Each key once: as the ledger has it, with the attempt that counts, or else as the gates stopped it.
# An erased effect has no command to ask with, and its system may have had to erase it too.
_QUESTIONS = """
    SELECT action_key, id, contract, tenant, intent, command, min(rank) FROM (
        SELECT action_key, id, contract, tenant, intent, command, state = 'void' AS rank FROM effects
        WHERE system = :system AND coalesce(settled_at >= :since, true)
        UNION ALL
        SELECT action_key, action_key, contract, tenant, intent, command, 2 FROM intents
        WHERE system = :system AND action_key NOT IN (SELECT action_key FROM effects)
    ) GROUP BY action_key HAVING command IS NOT NULL
"""
_TRIES = 3
_CHUNK = 500


def note_holdings(
    root: Path, cluster: Cluster, notes: Notes, since: int, is_live: Callable[[str], bool]
) -> list[str]:
    """Returns the systems that cannot be asked. `is_live` says whether a key may have been sent by now."""
    settings, mute = cluster.settings, []
    for name, declared in settings.systems.items():
        adapter = open_system(name, root, settings, cluster.servers)
        with closing(adapter), ThreadPoolExecutor(declared.concurrency) as pool:
            if not adapter.can_be_asked:
                mute.append(name)
                continue
            questions, answering = notes.query(_QUESTIONS, system=name, since=since), True
            while chunk := questions.fetchmany(_CHUNK):
                calls = [Call(*(*row[:5], orjson.loads(row[5]))) for row in chunk]
                answers = pool.map(partial(_ask, adapter), calls) if answering else [None] * len(calls)
                rows = []
                for (key, *_, rank), ids in zip(chunk, answers, strict=True):
                    # A retry may have been carried out since the ledger was read.
                    if not (rank and ids and is_live(key)):
                        rows.append((name, key, None if ids is None else len(ids), ids[0] if ids else None))
                notes.add("answers", rows)
                # A system that is down would otherwise cost a timeout for every key.
                answering = not rows or any(held is not None for _, _, held, _ in rows)
    return mute


def _ask(adapter: Adapter, call: Call) -> list[str | None] | None:
    """The ids of what the system holds under the key, or None if it does not say."""
    for _ in range(_TRIES):
        held = adapter.ask(call)
        if not isinstance(held, Unknown):
            return [each.receipt.id for each in held if each.refusal is None]
        if held.receipt:
            return [held.receipt.id]
        if held.cause == "invalid_command" and call.command is None:
            # The question needs a command, and a gate stopped this intent before it had one.
            return []
    return None
