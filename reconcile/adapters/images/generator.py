"""What image generators share: the command that they take, and the asset that they store by action key."""

import time
from abc import ABC, abstractmethod
from collections.abc import Sequence
from datetime import timedelta
from typing import Annotated, Literal, NamedTuple, TypeAlias

from pydantic import ConfigDict, Field, ValidationError

from fivegate.reconcile.adapters.interface import (
    Answer,
    Call,
    Done,
    Held,
    NotSent,
    Receipt,
    Refused,
    Surroundings,
    Unknown,
)
from fivegate.schemas.errors import Unavailable
from fivegate.schemas.settings.objects import Digest, Label, reference_to
from fivegate.schemas.values import Model, digest
from fivegate.store.objects.storage import DamagedObject, Objects

AspectRatio: TypeAlias = Literal["1:1", "4:3", "16:9"]

# Exact ratios, in the multiples of 16 that the OpenAI Images API asks for.
SIZES: dict[AspectRatio, tuple[int, int]] = {"1:1": (1024, 1024), "4:3": (1280, 960), "16:9": (1536, 864)}

_FIRST_PAUSE_SECONDS = 0.05


class UploadInUse(Model):
    model_config = ConfigDict(extra="ignore")

    reference: str
    digest: Digest


class ImageCommand(Model):
    """A command's other fields are kept with the asset, and never reach the generator."""

    model_config = ConfigDict(extra="ignore")

    prompt: Annotated[str, Field(min_length=1, max_length=32_000)]
    aspect_ratio: AspectRatio
    quality: Literal["low", "medium", "high"]
    upload: UploadInUse | None = None


class Generated(NamedTuple):
    data: bytes
    usage: dict[str, int] | None


class ImageAdapter(ABC):
    """The effect is an asset in the object store, so the store is what can be asked."""

    honours_key_for: timedelta | None = None
    can_be_asked = True

    def __init__(self, surroundings: Surroundings) -> None:
        self._objects = Objects(surroundings.settings.objects, surroundings.root)
        self._timeout = surroundings.timeout.total_seconds()

    @abstractmethod
    def generate(
        self, command: ImageCommand, upload: bytes | None
    ) -> Generated | Refused | NotSent | Unknown:
        """One attempt. The result is untrusted, and is stored as it came."""

    @abstractmethod
    def close(self) -> None: ...

    def send(self, call: Call) -> Answer:
        deadline = time.monotonic() + self._timeout
        try:
            command = ImageCommand.model_validate(call.command)
        except ValidationError:
            return Refused("invalid_command")
        if (tenant := call.tenant) is None:
            return Refused("invalid_command")
        reference, upload = reference_to("asset", tenant, call.action_key), None
        try:
            if earlier := self._objects.label(tenant, reference):
                return Done(_receipt(reference, earlier))
            if command.upload is not None:
                upload = self._objects.verified(tenant, command.upload.reference, command.upload.digest)
                if upload is None:
                    return Refused("invalid_command")
            # Find out that the store takes no writes now, while that costs nothing.
            self._objects.prepare(tenant, reference)
        except Unavailable:
            return NotSent("unreachable")
        except DamagedObject:
            return Unknown("bad_reply")

        result = self.generate(command, upload)
        if not isinstance(result, Generated):
            return result
        data, usage = result
        label = Label(
            tenant=tenant,
            digest=digest(data),
            size=len(data),
            intent=call.intent,
            command=call.command,
            usage=usage,
        )
        return self._keep(reference, label, data, deadline)

    def ask(self, call: Call) -> Sequence[Held] | Unknown:
        if call.tenant is None:
            return []
        reference = reference_to("asset", call.tenant, call.action_key)
        try:
            if (label := self._objects.label(call.tenant, reference)) is None:
                return []
            data = self._objects.read(call.tenant, reference, label).data
        except Unavailable:
            return Unknown("unreachable")
        except DamagedObject:
            return Unknown("bad_reply")
        if data is not None and digest(data) != label.digest:
            return Unknown("bad_reply")
        return [Held(_receipt(reference, label), label.command)]

    def _keep(self, reference: str, label: Label, data: bytes, deadline: float) -> Done | Unknown:
        """The image is paid for and exists only here, so keep trying for as long as the call may last.

        After that only `Unknown` is true. `NotSent` would pay again, `Refused` would free money that is
        spent, and `Done` would name an asset that may not exist. The last write may also have landed.
        """
        pause = _FIRST_PAUSE_SECONDS
        while True:
            try:
                return Done(_receipt(reference, self._objects.put(reference, label, data)))
            except DamagedObject:
                return Unknown("bad_reply")
            except Unavailable:
                if time.monotonic() + pause >= deadline:
                    return Unknown("reply_lost")
            time.sleep(pause)
            pause = min(2 * pause, 2)


def _receipt(reference: str, label: Label) -> Receipt:
    return Receipt(
        reference, {"reference": reference, "digest": label.digest, "size": label.size}, label.usage
    )
