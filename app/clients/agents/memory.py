"""What a conversation has called, and been told. It is in the database, so any process can go on with it."""

from dataclasses import asdict, dataclass, fields
from datetime import datetime
from typing import Any

from sqlalchemy import ColumnElement, Row, Select, exists, func, insert, select, update

from fivegate.store.database.connection import Database
from fivegate.store.database.schema import calls, effects, intents

_ITS = calls.c
# Besides a result's status, a call is told one of these: nothing yet; how an earlier one stands; a no.
NOTHING, HELD, DECLINED = "nothing", "held", "declined"
_OPEN = (NOTHING, "unknown")
WAITING = ("review", "confirm")
_DONE = ("done", "repeat")


@dataclass(frozen=True)
class Call:
    # Also the `id` of its submission.
    id: str
    conversation: str
    tool: str
    # Digests of the provider's id for the call, and of the tool with its arguments.
    call_id: str | None
    mark: str
    intent: str
    action_key: str
    made_at: datetime
    # When its caller stops waiting.
    due_at: datetime
    told: str = NOTHING
    # The origin of the record whose replay carries it out, after a confirmation.
    awaits: str | None = None


_CALLS = select(*_ITS[*(field.name for field in fields(Call))])
_NEWEST = _CALLS.order_by(_ITS.made_at.desc())
_EARLIER = calls.alias("earlier").c
# A saved turn that is resumed must not bring an old intent to the front.
_IS_FIRST = (_ITS.told != HELD) & ~exists().where(
    _EARLIER.action_key == _ITS.action_key, _EARLIER.mark == _ITS.mark, _EARLIER.made_at < _ITS.made_at
)


class Memory:
    def __init__(self, database: Database) -> None:
        self._database = database

    def add(self, call: Call) -> None:
        with self._database.writing() as connection:
            connection.execute(insert(calls).values(asdict(call)))

    def tell(self, call: Call, status: str) -> None:
        """It also ends the doubt about earlier attempts at its intent."""
        told = _ITS.id == call.id
        if status != "unknown":
            told |= (_ITS.action_key == call.action_key) & _ITS.told.in_(("unknown", *WAITING))
        with self._database.writing() as connection:
            connection.execute(update(calls).where(told).values(told=status))

    def with_id(self, conversation: str, tool: str, call_id: str) -> Call | None:
        own = _ITS.conversation == conversation, _ITS.tool == tool, _ITS.call_id == call_id
        return self._call(_CALLS.where(*own).order_by(_ITS.made_at))

    def like(self, conversation: str, mark: str) -> Call | None:
        """The latest call with these arguments, of those that were the first to send them under an intent."""
        return self._call(_NEWEST.where(_ITS.conversation == conversation, _ITS.mark == mark, _IS_FIRST))

    def latest(self, action_key: str) -> Call | None:
        return self._call(_NEWEST.where(_ITS.action_key == action_key, _ITS.told != HELD))

    def unended(self, conversation: str, tool: str) -> list[Call]:
        """Oldest first."""
        own = _ITS.conversation == conversation, _ITS.told.in_(_OPEN), _ITS.tool == tool
        with self._database.transaction() as connection:
            return [Call(*row) for row in connection.execute(_CALLS.where(*own).order_by(_ITS.made_at))]

    def began(self, call: Call) -> datetime:
        """When its intent was first tried."""
        with self._database.transaction() as connection:
            first = connection.scalar(
                select(func.min(_ITS.made_at)).where(_ITS.action_key == call.action_key)
            )
        return first or call.made_at

    def stands_as(self, call: Call, *statuses: str) -> bool:
        """Whether any attempt at its intent does, as far as the model has heard."""
        return self._any(_ITS.action_key == call.action_key, _ITS.told.in_(statuses))

    def knows_of_change(self, conversation: str, entity: str, since: datetime) -> bool:
        """Whether it has been told of a change to the entity that was confirmed after that time."""
        return self._any(
            _ITS.conversation == conversation,
            _ITS.told.in_(_DONE),
            intents.c.action_key == _ITS.action_key,
            effects.c.id == intents.c.id,
            effects.c.state == "confirmed",
            effects.c.entity == entity,
            effects.c.settled_at > since,
        )

    def _any(self, *conditions: ColumnElement[bool]) -> bool:
        with self._database.transaction() as connection:
            return bool(connection.scalar(select(exists().where(*conditions))))

    def _call(self, query: Select[*tuple[Any, ...]]) -> Call | None:
        with self._database.transaction() as connection:
            row: Row[*tuple[Any, ...]] | None = connection.execute(query.limit(1)).first()
        return None if row is None else Call(*row)
