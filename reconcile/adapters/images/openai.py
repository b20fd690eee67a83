"""The adapter `openai-images`: the OpenAI Images API. A command with an upload is an edit of it."""

from base64 import b64decode
from datetime import timedelta
from typing import Annotated

import httpx
import orjson
from pydantic import Field

from fivegate.reconcile.adapters.http_client import ClientOptions, HttpClient, Url, turned_away
from fivegate.reconcile.adapters.http_transport import Reply
from fivegate.reconcile.adapters.images.generator import (
    SIZES,
    AspectRatio,
    Generated,
    ImageAdapter,
    ImageCommand,
)
from fivegate.reconcile.adapters.interface import NotSent, Refused, Surroundings, Unknown
from fivegate.reconcile.adapters.receipts import ReceiptOptions
from fivegate.schemas.mistakes import Mistake, validated
from fivegate.schemas.settings.project import MIB
from fivegate.schemas.values import JsonObject, find
from fivegate.schemas.words import Positive
from fivegate.store.objects.media import UnfitImage, media_type

_OPENAI = "https://api.openai.com/v1"
_SLOWEST_IMAGE = timedelta(minutes=2)

_USAGE = ReceiptOptions(
    usage={
        "text_tokens": "/usage/input_tokens_details/text_tokens",
        "image_tokens": "/usage/input_tokens_details/image_tokens",
        "output_tokens": "/usage/output_tokens",
    }
)
_MODERATION_CODES = ("moderation_blocked", "content_policy_violation")
_BILLING_CODES = ("billing_hard_limit_reached", "billing_not_active", "insufficient_quota")
# The settings choose these, so the command is not to blame for them.
_OUR_PARAMETERS = ("model", "size", "n", "output_format")


class _Options(ClientOptions):
    url: Url = _OPENAI
    model: Annotated[str, Field(min_length=1)] = "gpt-image-2.6-flare"
    sizes: dict[AspectRatio, Annotated[str, Field(pattern=r"^[1-9][0-9]*x[1-9][0-9]*$")]] = {}
    max_reply_bytes: Positive = 48 * MIB


class OpenAiImages(ImageAdapter):
    """The API documents no idempotency key and keeps no image, so a lost reply is never sent again."""

    def __init__(self, options: JsonObject, surroundings: Surroundings) -> None:
        given = validated(_Options, options)
        if given.token is None and given.oauth is None:
            raise Mistake("is missing; it is the API key", "token")
        self._url, self._model = given.url.rstrip("/"), given.model
        if self._url == _OPENAI and surroundings.timeout < _SLOWEST_IMAGE:
            raise Mistake("must be 2m or more: a call that is cut short is paid for and lost", "timeout")
        super().__init__(surroundings)
        self._sizes = {ratio: f"{width}x{height}" for ratio, (width, height) in SIZES.items()} | given.sizes
        self._client = HttpClient(given, surroundings)

    def generate(
        self, command: ImageCommand, upload: bytes | None
    ) -> Generated | Refused | NotSent | Unknown:
        try:
            path, content_type, body = self._request(command, upload)
        except UnfitImage:
            return Refused("invalid_command")
        reply = self._client.request("POST", self._url + path, {"content-type": content_type}, body)
        if not isinstance(reply, Reply):
            return reply
        return _image(reply) if reply.status == 200 else _failure(reply)

    def close(self) -> None:
        self._client.close()

    def _request(self, command: ImageCommand, upload: bytes | None) -> tuple[str, str, bytes]:
        fields = {
            "model": self._model,
            "prompt": command.prompt,
            "size": self._sizes[command.aspect_ratio],
            "quality": command.quality,
            "output_format": "png",
            "n": 1,
        }
        if upload is None:
            return "/images/generations", "application/json", orjson.dumps(fields)
        kind = media_type(upload)
        file = (kind.replace("/", "."), upload, kind)
        form = httpx.Request("POST", self._url, data=fields, files={"image": file})
        return "/images/edits", form.headers["content-type"], form.read()


def _image(reply: Reply) -> Generated | Unknown:
    """A URL in place of the bytes is never fetched: only the settings name hosts."""
    document = reply.json()
    try:
        data = b64decode(find(document, "/data/0/b64_json"), validate=True)
    except (TypeError, ValueError):
        return Unknown("bad_reply")
    usage = _USAGE.read(document).usage
    return Generated(data, None if usage is None else dict(usage)) if data else Unknown("bad_reply")


def _failure(reply: Reply) -> Refused | NotSent | Unknown:
    if refusal := turned_away(reply):
        return refusal
    if reply.status in (404, 405):
        return NotSent("misconfigured")
    if reply.status not in (400, 413, 415, 422):
        return Unknown("server_error" if reply.status >= 500 else "bad_reply")
    error = find(reply.json(), "/error")
    if find(error, "/code") in _MODERATION_CODES:
        return Refused("content_policy")
    if find(error, "/code") in _BILLING_CODES:
        return NotSent("throttled")
    if find(error, "/param") in _OUR_PARAMETERS:
        return NotSent("misconfigured")
    return Refused("invalid_command")
