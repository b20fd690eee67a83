"""What a caller can learn of an intent from its action key."""

from dataclasses import dataclass

from fivegate.schemas.values import Json, JsonObject


@dataclass(frozen=True)
class Standing:
    action_key: str
    # The `id` of the attempt that this is about.
    attempt: str
    # "confirmed": done. "void": never done, and free to be tried again. Any other is still open.
    state: str
    system: str
    command: Json
    receipt: JsonObject | None
