"""The fragments that a model is shown, numbered once for both the prompt and the submission."""

import json
from collections.abc import Iterator, Sequence
from datetime import UTC, date, datetime

from fivegate.schemas.mistakes import validated
from fivegate.schemas.records.submission import Source
from fivegate.schemas.values import JsonObject


class Sources:
    def __init__(self) -> None:
        self._sources: list[JsonObject] = []

    def add(
        self,
        text: str | None = None,
        *,
        kind: str,
        document: str | None = None,
        version: str | None = None,
        retrieved_at: datetime | None = None,
        written_at: date | None = None,
        digest: str | None = None,
        tenant: str | None = None,
        readers: Sequence[str] | None = None,
    ) -> str:
        """Returns the id to cite: s1, s2 and so on. `kind` is the source's class."""
        if isinstance(readers, str):
            raise TypeError("readers must be a list of ids")
        id = f"s{len(self._sources) + 1}"
        fields = {
            "id": id,
            "class": kind,
            "document": document,
            "version": version,
            "retrieved_at": (retrieved_at or datetime.now(UTC)).isoformat(),
            "written_at": written_at and written_at.isoformat(),
            "text": text,
            "digest": digest,
            "tenant": tenant,
            "readers": None if readers is None else list(readers),
        }
        source = {name: value for name, value in fields.items() if value is not None}
        validated(Source, source)
        self._sources.append(source)
        return id

    def prompt(self) -> str:
        """A line of JSON for each, so that no source's text can pass for the start of another."""
        shown = ({key: each[key] for key in ("id", "class", "text") if key in each} for each in self)
        return "\n".join(json.dumps(each, ensure_ascii=False) for each in shown)

    def __iter__(self) -> Iterator[JsonObject]:
        return iter(self._sources)
