"""The options of the `http` adapter. `docs/reference/systems.md` explains each key."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from fivegate.reconcile.adapters.http_client import ClientOptions, Url
from fivegate.reconcile.adapters.receipts import Idempotency, Pointer, ReceiptOptions
from fivegate.schemas.values import Json, JsonObject, Model

_NEVER_REJECT = (401, 403, 429)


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
        return self


class KeyHeader(Idempotency):
    # None, where the key goes in the URL or the body.
    header: str | None = "Idempotency-Key"


class Question(Model):
    url: Url
    method: Literal["GET", "POST"] = "GET"
    headers: dict[str, str] = Field(default={}, repr=False)
    body: Json = None
    items: Pointer = Field(default="", alias="list")
    key: Pointer | None = None
    receipt: ReceiptOptions | None = None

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
    idempotency: KeyHeader | None = None
    ask: Question | None = None

    @model_validator(mode="after")
    def _is_coherent(self) -> Self:
        if self.add and self.body is None:
            raise ValueError("has 'add', but no body to add to")
        sent = str([self.url, self.headers, self.body, self.add])
        if self.idempotency and self.idempotency.header is None and "{idempotency_key}" not in sent:
            raise ValueError("has 'idempotency' with no header, so the request needs {idempotency_key}")
        return self
