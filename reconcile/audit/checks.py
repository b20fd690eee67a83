"""The promise, as queries on the notes. Each row that one returns is a violation, and says where."""

from typing import NamedTuple


class Check(NamedTuple):
    meaning: str
    query: str


# Takes an origin.
_IN_FLIGHT = """(
    {0} IN (SELECT origin FROM travelling)
    OR {0} IN (SELECT origin FROM waiting)
    OR EXISTS (
        SELECT 1 FROM effects f WHERE f.origin = {0}
        AND (f.settled_at IS NULL AND f.watched OR f.id IN (SELECT ledger_id FROM outbox))
    )
)"""
_UNANSWERED = "FROM inputs i WHERE NOT EXISTS (SELECT 1 FROM outcomes o WHERE o.origin = i.origin)"
_ON_ITS_WAY = f"(NOT i.taken OR {_IN_FLIGHT.format('i.origin')})"
_FINAL = "name <> 'indeterminate_effect'"

COUNTS = {
    "records": "SELECT count(*) FROM inputs",
    "outcomes": "SELECT count(*) FROM outcomes",
    "in_flight": f"SELECT count(*) {_UNANSWERED} AND {_ON_ITS_WAY}",
    "waiting": f"SELECT count(*) {_UNANSWERED} AND origin IN (SELECT origin FROM waiting)",
    "past_retention": f"SELECT count(*) {_UNANSWERED} AND NOT {_ON_ITS_WAY} AND i.time < :horizon",
    "indeterminate": f"""
        SELECT count(DISTINCT origin) FROM outcomes o WHERE NOT {_FINAL}
        AND NOT EXISTS (SELECT 1 FROM outcomes WHERE origin = o.origin AND {_FINAL})""",
    "effects": "SELECT count(*) FROM effects",
    "erased": "SELECT count(*) FROM effects WHERE command IS NULL",
    "accounts": "SELECT count(*) FROM accounts",
    "keys_asked": "SELECT count(held) FROM answers",
    "keys_unanswered": "SELECT count(*) FROM answers WHERE held IS NULL",
}

CHECKS = {
    "topic_replaced": Check(
        "a topic has been deleted or made again, with whatever it held; see `fivegate topics adopt`",
        "SELECT topic FROM replaced",
    ),
    "lost": Check(
        "a record has no outcome and is not on its way, or its settlement was never published",
        f"""SELECT origin {_UNANSWERED} AND NOT {_ON_ITS_WAY} AND i.time >= :horizon
        UNION SELECT origin FROM effects e WHERE NOT {_IN_FLIGHT.format("e.origin")}
        AND coalesce(settled_at >= :horizon, true)
        AND NOT EXISTS (SELECT 1 FROM outcomes WHERE origin = e.origin AND {_FINAL})""",
    ),
    "second_outcome": Check(
        "a record has more than one outcome, and the second does not settle an indeterminate_effect",
        f"""SELECT origin FROM outcomes GROUP BY origin HAVING count(*) > 1
        AND NOT (count(*) = 2 AND sum({_FINAL}) = 1 AND total({_FINAL} AND settles) = 1)""",
    ),
    "outcome_without_record": Check(
        "an outcome names a record that was never committed",
        """SELECT DISTINCT origin FROM outcomes JOIN spans USING (topic, partition)
        WHERE offset >= first AND origin NOT IN (SELECT origin FROM inputs)""",
    ),
    "second_command": Check(
        "an action key was let through twice, with no proof that the first had no effect",
        """SELECT action_key FROM (
            SELECT action_key, time - lag(time) OVER turns AS gap, origin <> lag(origin) OVER turns AS other
            FROM outcomes WHERE name = 'accepted' AND action_key IS NOT NULL
            WINDOW turns AS (PARTITION BY action_key ORDER BY time)
        ) WHERE other AND gap <= :window
        UNION SELECT action_key FROM (
            SELECT action_key, origin, time - lag(time) OVER turns AS gap, lag(origin) OVER turns AS earlier
            FROM commands WINDOW turns AS (PARTITION BY action_key ORDER BY rowid)
        ) WHERE origin = earlier OR gap <= :window
            AND NOT EXISTS (SELECT 1 FROM effects WHERE origin = earlier AND state = 'void')
        UNION SELECT action_key FROM effects WHERE state <> 'void' GROUP BY action_key HAVING count(*) > 1""",
    ),
    "ledger_disagrees": Check(
        "an outcome says other than the ledger, or is accepted with no confirmation there",
        f"""SELECT o.origin FROM outcomes o LEFT JOIN effects e ON e.id = o.ledger_id
        WHERE o.early AND o.ledger_id IS NOT NULL AND (
            e.origin IS NOT o.origin
            OR {_FINAL} AND e.state <> iif(name = 'accepted', 'confirmed', 'void')
            OR name = 'accepted' AND e.receipt_id IS NOT o.receipt_id
        )
        UNION SELECT origin FROM intents WHERE name = 'accepted' AND ledger_id IS NULL""",
    ),
    "effect_missing": Check(
        "an intent is accepted, and its system holds nothing with that receipt",
        """SELECT action_key FROM effects e JOIN answers a USING (system, action_key)
        WHERE state = 'confirmed' AND (held = 0 OR held = 1 AND a.receipt_id <> e.receipt_id)""",
    ),
    "second_effect": Check(
        "a system holds more than one thing under an action key",
        "SELECT action_key FROM answers WHERE held > 1",
    ),
    "effect_of_rejected": Check(
        "a system holds something for an intent whose every attempt was stopped",
        """SELECT action_key FROM answers a WHERE held > 0
        AND NOT EXISTS (SELECT 1 FROM effects WHERE action_key = a.action_key AND state <> 'void')""",
    ),
    "budget_unbalanced": Check(
        "an account is not the sum of its effects, or an effect is not charged as its state requires",
        """SELECT budget || '/' || tenant || '/' || scope || '/' || period FROM (
            SELECT budget, tenant, scope, period, reserved, spent FROM accounts
            UNION ALL
            SELECT budget, tenant, scope, period, iif(units IS NULL, -estimate, 0), -coalesce(units, 0)
            FROM charges
        ) GROUP BY budget, tenant, scope, period HAVING sum(reserved) <> 0 OR sum(spent) <> 0
        UNION SELECT e.origin FROM effects e LEFT JOIN charges c USING (id) GROUP BY e.id HAVING CASE state
            WHEN 'void' THEN count(c.units) <> count(c.id) OR total(c.units) <> 0
            WHEN 'confirmed' THEN count(c.units) <> e.charges
            ELSE count(c.id) <> e.charges OR count(c.units) > 0
        END""",
    ),
}
