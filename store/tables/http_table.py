"""A table behind an HTTP API, which is asked for one row at a time."""

import codecs
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from pathlib import Path
from threading import Event
from typing import Annotated, TypeAlias

from pydantic import Field, field_validator

from fivegate.gates.structure import strict_json
from fivegate.schemas.errors import Unavailable
from fivegate.schemas.json_schema.shape import EACH, find, parse_path
from fivegate.schemas.mistakes import Mistake, at, suggestion, validated
from fivegate.schemas.records.rows import BrokenRow, Row, RowKey, Rows
from fivegate.schemas.settings.tables import TableSettings
from fivegate.schemas.values import Duration, Json, JsonObject
from fivegate.store.remote.client import Client
from fivegate.store.remote.options import ClientOptions, Url
from fivegate.store.remote.request import RequestTemplate
from fivegate.store.remote.templates import Unfit
from fivegate.store.remote.transport import TURNED_AWAY, Failure, Reply
from fivegate.store.tables.columns import Misfit, read_cell
from fivegate.store.tables.rows import RowReader

# The service objects to the key itself. To wait would let one invented key hold up the table for good.
_BAD_KEY = (400, 414, 422)
# A batch may hold more keys than a rate limit lets through at once, and would then never be finished.
_THROTTLED_SECONDS, _USUAL_PAUSE = 60.0, timedelta(seconds=1)

_Answer: TypeAlias = Row | BrokenRow | Failure | None


class HttpTableOptions(ClientOptions):
    url: Url
    headers: dict[str, str] = Field(default={}, repr=False)
    absent: list[Annotated[int, Field(gt=200, lt=500)]] = []
    row: str | None = None
    timeout: Duration = timedelta(seconds=5)
    concurrency: Annotated[int, Field(ge=1, le=128)] = 8

    @field_validator("absent")
    @classmethod
    def _speak_of_the_row(cls, statuses: list[int]) -> list[int]:
        if wrong := TURNED_AWAY.keys() & statuses:
            raise ValueError(f"cannot list {min(wrong)}, which says nothing of the row")
        return statuses


class HttpTable:
    def __init__(self, name: str, settings: TableSettings, written: JsonObject, root: Path) -> None:
        options = validated(HttpTableOptions, written)
        self._name, self._settings, self._absent = name, settings, options.absent
        self._placeholders: set[str] = set()
        self._request = RequestTemplate(self._placeholder, "GET", options.url, options.headers)
        for column in settings.key:
            if column not in self._placeholders:
                raise Mistake(f"must have the key in it, as {{{column}}}", "url")
        with at("row"):
            self._row_path = () if options.row is None else parse_path(options.row)
            if EACH in self._row_path:
                raise Mistake("must name one object")
        self._reader, self._client = RowReader(settings), Client(options, root, options.timeout)
        self._threads = ThreadPoolExecutor(options.concurrency, f"table {name}")
        self._not_before = 0.0

    def fetch(self, keys: Iterable[RowKey]) -> Rows:
        waiting = [key for key in dict.fromkeys(keys) if self._settings.shared or key.tenant is not None]
        deadline = time.monotonic() + _THROTTLED_SECONDS
        if time.monotonic() < self._not_before:
            raise self._unavailable("throttled")
        rows: Rows = {}
        while waiting:
            answers = dict(zip(waiting, self._ask_all(waiting), strict=True))
            rows |= {key: it for key, it in answers.items() if isinstance(it, dict | BrokenRow)}
            failures = {key: it for key, it in answers.items() if isinstance(it, Failure)}
            if waiting := [*failures]:
                self._wait_out([*failures.values()], deadline if len(failures) < len(answers) else 0)
        return rows

    def close(self) -> None:
        self._client.close()

    def _placeholder(self, name: str) -> Callable[[RowKey], Json]:
        self._placeholders.add(name)
        if name in self._settings.key:
            return lambda key: key.key[self._settings.key.index(name)]
        if name == "tenant" and not self._settings.shared:
            return lambda key: key.tenant
        known = [*self._settings.key, *([] if self._settings.shared else ["tenant"])]
        raise Mistake(f"has the unknown placeholder {{{name}}}{suggestion(name, known)}")

    def _ask_all(self, keys: list[RowKey]) -> list[_Answer]:
        """After one failure, the keys that are still in line are not sent."""
        stopped = Event()

        def ask(key: RowKey) -> _Answer:
            if stopped.is_set():
                return Failure("throttled")
            try:
                answer = self._ask(key)
            except Unavailable:
                stopped.set()
                raise
            if isinstance(answer, Failure):
                stopped.set()
            return answer

        return [*self._threads.map(ask, keys)]

    def _wait_out(self, failures: list[Failure], deadline: float) -> None:
        stated = max(filter(None, (each.retry_after for each in failures)), default=timedelta(0))
        pause = (stated or _USUAL_PAUSE).total_seconds()
        if time.monotonic() + pause > deadline:
            self._not_before = time.monotonic() + stated.total_seconds()
            raise self._unavailable("throttled")
        time.sleep(pause)

    def _ask(self, key: RowKey) -> _Answer:
        """A `Failure` is a throttling. Any other raises `Unavailable`."""
        try:
            reply = self._client.request(*self._request.fill(key))
        except (Unfit, UnicodeError):
            return self._broken("the key cannot stand in its request")
        if isinstance(reply, Failure):
            if reply.cause == "bad_reply" and reply.may_have_arrived:
                return self._broken("the reply does not inflate, or is over 'max_reply_bytes'")
            raise self._unavailable(reply.cause)
        if reply.status in self._absent:
            return None
        if reply.status == 429:
            return Failure("throttled", retry_after=reply.retry_after)
        if reply.status in _BAD_KEY:
            return self._broken(f"the key is refused, with the status {reply.status}")
        if reply.status != 200:
            hint = "; if that means no such row, list it under 'absent'" * (reply.status in (204, 404, 410))
            raise self._unavailable(f"the status {reply.status}{hint}")
        try:
            return self._row(key, reply)
        except Misfit as misfit:
            return self._broken(str(misfit))

    def _row(self, key: RowKey, reply: Reply) -> Row | None:
        try:
            document = strict_json.read(reply.body.removeprefix(codecs.BOM_UTF8))
        except strict_json.Flaw:
            # Such as a gateway's page.
            raise self._unavailable("the reply is not JSON") from None
        if document.flaw:
            raise Misfit(f"the reply is not JSON with one reading ({document.flaw.code})")
        ((_, fields),) = find(document.value, self._row_path)
        if not isinstance(fields, dict):
            raise Misfit("the reply has no object for the row")
        if not self._is_tenants(key, fields):
            return None
        for (column, declared), part in zip(self._settings.key_types.items(), key.key, strict=True):
            # A service may ignore letter case, or the key altogether.
            if read_cell(column, declared, fields.setdefault(column, part)) != part:
                raise Misfit(f"the reply is for another '{column}'")
        return self._reader.from_json(fields)

    def _is_tenants(self, key: RowKey, fields: JsonObject) -> bool:
        column = self._settings.tenant_column
        if not self._settings.shared and column in fields:
            return bool(read_cell(column, "string", fields[column]) == key.tenant)
        if self._settings.shared or "tenant" in self._placeholders:
            return True
        raise Misfit(
            f"the reply has no '{column}'; put {{tenant}} in the request, or declare the table shared"
        )

    def _broken(self, words: str) -> BrokenRow:
        return BrokenRow(f"in table '{self._name}', {words}")

    def _unavailable(self, words: str) -> Unavailable:
        return Unavailable(f"table '{self._name}': {words}")
