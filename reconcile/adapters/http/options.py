"""The options of the `http` adapter. `docs/reference/systems.md` explains each key."""

from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from fivegate.reconcile.adapters.receipts import Idempotency, Pointer, ReceiptOptions
from fivegate.schemas.values import Duration, Json, JsonObject, Model
from fivegate.store.remote.options import ClientOptions, Url
from fivegate.store.remote.transport import TURNED_AWAY

_NEVER_REJECT = (401, 429)

Pointers = Annotated[
    list[Pointer], BeforeValidator(lambda given: [given] if isinstance(given, str) else given)
]


class Statuses(Model):
    done: list[Annotated[int, Field(ge=200, lt=500)]] = []
    refused: list[Annotated[int, Field(ge=400, lt=500)]] = []
    superseded: list[Annotated[int, Field(ge=400, lt=500)]] = []
    wait: list[Annotated[int, Field(ge=300, lt=600)]] = []
    unknown: list[Annotated[int, Field(ge=200, lt=600)]] = []

    @model_validator(mode="after")
    def _keep_the_promise(self) -> Self:
        listed = [status for _, statuses in self for status in statuses]
        for status in listed:
            if listed.count(status) > 1:
                raise ValueError(f"lists {status} twice")
            if status in _NEVER_REJECT and status not in self.wait + self.unknown:
                raise ValueError(
                    f"{status} says nothing of the command, so it can only be 'wait' or 'unknown'"
                )
            if status >= 500 and status != 503 and status in self.wait:
                raise ValueError(f"{status} can follow an effect, so it cannot be 'wait'; only 503 can")
        if 403 in self.done:
            raise ValueError("403 cannot be 'done'")
        return self


class BodyStatus(Model):
    """Where a reply or an item says how the effect stands, and what each word means."""

    at: Pointer = "/status"
    done: Annotated[list[str | int | bool], Field(min_length=1)]
    refused: list[str | int | bool] = []
    pending: list[str | int | bool] = []

    @model_validator(mode="after")
    def _has_one_meaning_each(self) -> Self:
        words = [*map(repr, self.done + self.refused + self.pending)]
        if twice := [word for word in words if words.count(word) > 1]:
            raise ValueError(f"lists {twice[0]} twice")
        return self


class Refusal(Model):
    message: Pointers = []
    code: Pointer | None = None
    unknown: list[str | int] = []

    @model_validator(mode="after")
    def _can_find_its_codes(self) -> Self:
        if (self.code is None) != (not self.unknown):
            raise ValueError("takes 'code' and 'unknown' together")
        return self


class KeyHeader(Idempotency):
    # None, where the key goes in the URL or the body.
    header: str | None = "Idempotency-Key"


class Pages(Model):
    """With no key, the `Link` header names the next page, if there is one."""

    next: Pointer | None = None
    parameter: Annotated[str, Field(min_length=1)] | None = None
    more: Pointer | None = None

    @model_validator(mode="after")
    def _can_end(self) -> Self:
        if self.parameter and self.next is None and self.more is None:
            raise ValueError("has 'parameter', which needs 'next' or 'more'")
        return self


class Question(Model):
    url: Url
    method: Literal["GET", "POST"] = "GET"
    headers: dict[str, str] = Field(default={}, repr=False)
    body: Json = None
    items: Pointer = Field(default="", alias="list")
    key: Pointer | None = None
    receipt: ReceiptOptions | None = None
    status: BodyStatus | None = None
    absent: list[Annotated[int, Field(gt=200, lt=500)]] | None = None
    pages: Pages | None = None
    conclusive_after: Duration | None = None

    @field_validator("absent")
    @classmethod
    def _speak_of_the_record(cls, statuses: list[int] | None) -> list[int] | None:
        if wrong := TURNED_AWAY.keys() & {*(statuses or ())}:
            raise ValueError(f"cannot list {min(wrong)}, which says nothing of what the system holds")
        return statuses

    @model_validator(mode="after")
    def _posts_its_body(self) -> Self:
        if self.body is not None and self.method != "POST":
            raise ValueError("has a 'body', which needs 'method: POST'")
        return self


class HttpAskingOptions(ClientOptions, Question):
    """For a system that is only asked."""


class HttpOptions(ClientOptions):
    url: Url
    method: Literal["POST", "PUT", "PATCH", "DELETE"] = "POST"
    headers: dict[str, str] = Field(default={}, repr=False)
    body: Json = "{command}"
    add: JsonObject = {}
    receipt: ReceiptOptions = ReceiptOptions()
    statuses: Statuses = Statuses()
    status: BodyStatus | None = None
    refusal: Refusal = Refusal()
    idempotency: KeyHeader | None = None
    ask: Question | None = None

    @model_validator(mode="after")
    def _is_coherent(self) -> Self:
        if self.add and self.body is None:
            raise ValueError("has 'add', but no body to add to")
        if self.idempotency and "{idempotency_key}" not in self.sent:
            raise ValueError("has 'idempotency' with no header, so the request needs {idempotency_key}")
        return self

    @property
    def all_headers(self) -> dict[str, str]:
        header = self.idempotency and self.idempotency.header
        return self.headers | ({header: "{idempotency_key}"} if header else {})

    @property
    def sent(self) -> str:
        """Every template of the request, to be searched for a placeholder."""
        return str([self.url, self.all_headers, self.body, self.add])
