"""Stored objects: where they live, what names them, and what is known of each.

See `docs/reference/images.md`.
"""

import re
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from fivegate.schemas.values import Json, Model, digest_json
from fivegate.schemas.words import Name

REFERENCE = re.compile(r"(upload|asset)-[0-9a-f]{40}")
_S3_URL = re.compile(r"s3://[a-z0-9][a-z0-9.-]{1,62}(/[\w.-]+)*/?", re.ASCII)

Digest = Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]


class S3Settings(Model):
    """What is left out comes from the usual AWS configuration."""

    endpoint: Annotated[str, Field(pattern=r"^https?://\S+$")] | None = None
    region: str | None = None
    key: str | None = Field(default=None, repr=False)
    secret: str | None = Field(default=None, repr=False)

    @model_validator(mode="after")
    def _has_both_halves(self) -> Self:
        if bool(self.key) != bool(self.secret):
            raise ValueError("needs both 'key' and 'secret', or neither")
        return self


class ObjectSettings(Model):
    location: Annotated[str, Field(min_length=1)] | None = None
    s3: S3Settings | None = None
    max_bytes: Annotated[int, Field(gt=0, le=2**28)] = 20 * 2**20
    max_pixels: Annotated[int, Field(gt=0, le=80_000_000)] = 25_000_000
    content_policy: Name | None = None

    @model_validator(mode="after")
    def _is_a_known_place(self) -> Self:
        if "://" in (self.location or "") and not self.on_s3:
            raise ValueError("needs a 'location' that is a folder, or of the form s3://bucket/prefix")
        if self.s3 is not None and not self.on_s3:
            raise ValueError("has 's3', which needs a 'location' such as s3://bucket/prefix")
        return self

    @property
    def on_s3(self) -> bool:
        return _S3_URL.fullmatch(self.location or "") is not None


class Label(Model):
    """What was noted when an object was stored. An upload has no intent, command or usage."""

    tenant: str
    digest: Digest
    size: int
    intent: str | None = None
    command: Json = None
    usage: dict[str, int] | None = None


def reference_to(kind: Literal["upload", "asset"], tenant: str, identity: str) -> str:
    """An upload's identity is its digest, and an asset's is its action key."""
    return f"{kind}-{digest_json([tenant, identity])[:40]}"
