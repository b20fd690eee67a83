"""The `sql` adapter: a command is one transaction in the user's own database."""

from collections.abc import Sequence
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from fivegate.reconcile.adapters.interface import (
    Answer,
    Call,
    Done,
    Held,
    NotSent,
    Refused,
    Surroundings,
    Unknown,
)
from fivegate.reconcile.adapters.placeholders import KEYS
from fivegate.reconcile.adapters.receipts import Idempotency, ReceiptOptions
from fivegate.reconcile.adapters.sql import target
from fivegate.reconcile.adapters.sql.statement import CHANGING, READING, SqlStatement
from fivegate.reconcile.adapters.sql.target import FAILURES, TargetDatabase
from fivegate.schemas.mistakes import Mistake, at, validated
from fivegate.schemas.values import Duration, JsonObject, Model


class Step(Model):
    sql: str
    no_row: Literal["refused", "superseded", "allowed"] = "refused"


def _as_steps(given: object) -> object:
    steps = given if isinstance(given, list) else [given]
    return [{"sql": step} if isinstance(step, str) else step for step in steps]


class DatabaseOptions(Model):
    database: str = Field(repr=False)
    receipt: ReceiptOptions = ReceiptOptions()


class SqlAskingOptions(DatabaseOptions):
    query: str


class Question(Model):
    query: str
    conclusive_after: Duration | None = None


def _as_question(given: object) -> object:
    return {"query": given} if isinstance(given, str) else given


class SqlOptions(DatabaseOptions):
    statements: Annotated[list[Step], BeforeValidator(_as_steps), Field(min_length=1)]
    ask: Annotated[Question | None, BeforeValidator(_as_question)] = None
    idempotency: Idempotency | None = None

    @model_validator(mode="after")
    def _knows_its_repeats(self) -> Self:
        if self.idempotency and self.ask is None:
            raise ValueError("has 'idempotency', which needs 'ask' to tell a repeat from a refusal")
        return self


class SqlAdapter:
    def __init__(self, options: JsonObject, surroundings: Surroundings) -> None:
        given = validated(SqlOptions, options)
        self.honours_key_for = given.idempotency.honoured_for if given.idempotency else None
        self.can_be_asked = given.ask is not None
        self._database, self._receipt = TargetDatabase(given.database, surroundings), given.receipt
        self._steps = []
        for index, step in enumerate(given.statements):
            with at("statements", index):
                self._steps.append((SqlStatement(step.sql, CHANGING, self._database.marker), step.no_row))
        with at("ask"):
            self._asker = SqlAsker(given.ask.query, self._database, given.receipt) if given.ask else None
        keys = self._asker.keys if self._asker else set()
        storing = [statement for statement, _ in self._steps if statement.names & keys]
        keeps_the_key = any(statement.only_adds for statement in storing)
        self.conclusive_after = given.ask.conclusive_after if given.ask else None
        self.asks_after_calls = keeps_the_key and given.idempotency is not None
        if self.conclusive_after and not keeps_the_key:
            message = (
                "needs a statement that inserts the key in a new row, where no later change overwrites it"
            )
            raise Mistake(message, "ask", "conclusive_after")
        self._takes_turns = self.asks_after_calls or self.conclusive_after is not None

    def send(self, call: Call) -> Answer:
        deadline = self._database.deadline()
        answer = self._attempt(call, deadline)
        if not isinstance(answer, Refused) or self._asker is None:
            return answer
        # What stopped this call may be its own earlier success.
        held = self._asker.ask(call, deadline)
        if isinstance(held, Unknown):
            return NotSent(held.cause)
        return Done(held[0].receipt) if held else answer

    def ask(self, call: Call) -> Sequence[Held] | Unknown:
        if self._asker is None:
            return Unknown("misconfigured")
        deadline = self._database.deadline()
        held = self._asker.ask(call, deadline)
        if held == [] and self._takes_turns:
            # A commit that got no answer may still be on its way.
            return self._asker.ask(call, deadline, after_calls=True)
        return held

    def close(self) -> None:
        self._database.close()

    def _attempt(self, call: Call, deadline: float) -> Answer:
        is_committing = False
        try:
            key = call.action_key if self._takes_turns else None
            with self._database.transaction(deadline, key) as transaction:
                returned: JsonObject = {}
                for statement, no_row in self._steps:
                    rows, has_matched = transaction.run(statement, call)
                    if not has_matched and no_row != "allowed":
                        return Refused("superseded" if no_row == "superseded" else "declined")
                    returned |= rows[0] if rows else {}
                receipt = self._receipt.read(returned)
                if receipt.id is None and not self.can_be_asked:
                    return NotSent("misconfigured")
                is_committing = True
                transaction.commit()
                return Done(receipt)
        except FAILURES as failure:
            if is_committing and not target.undid_the_commit(failure):
                return Unknown("reply_lost")
            if target.is_a_repeat(failure) and not self.can_be_asked:
                return Unknown("declined")
            return target.meaning(failure)


class SqlAsker:
    def __init__(self, query: str, database: TargetDatabase, receipt: ReceiptOptions) -> None:
        self._database, self._receipt = database, receipt
        self._query = SqlStatement(query, READING, database.marker)
        self.keys = self._query.names & {*KEYS}
        if not self.keys:
            raise Mistake("must find this command's own rows, by :action_key, :idempotency_key or :intent")

    @classmethod
    def alone(cls, options: JsonObject, surroundings: Surroundings) -> Self:
        given = validated(SqlAskingOptions, options)
        database = TargetDatabase(given.database, surroundings)
        with at("query"):
            return cls(given.query, database, given.receipt)

    def ask(
        self, call: Call, deadline: float | None = None, *, after_calls: bool = False
    ) -> Sequence[Held] | Unknown:
        deadline, key = deadline or self._database.deadline(), call.action_key if after_calls else None
        try:
            with self._database.transaction(deadline, key, read_only=True) as reading:
                rows = reading.run(self._query, call).rows
        except FAILURES as failure:
            return Unknown(target.meaning(failure).cause)
        held = [Held(self._receipt.read(row), row) for row in rows]
        return held if all(each.receipt.id for each in held) else Unknown("bad_reply")

    def close(self) -> None:
        self._database.close()
