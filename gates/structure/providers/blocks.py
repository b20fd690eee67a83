"""A message streamed as numbered blocks, the way Anthropic and Bedrock send it."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal, TypeAlias

from fivegate.gates.structure.providers.reading import Reading, joined
from fivegate.gates.structure.providers.response import Embedded

BlockKind: TypeAlias = Literal["text", "call", "fallback", "other"]


@dataclass(slots=True)
class Block:
    kind: BlockKind
    fragments: list[str] = field(default_factory=list)
    name: str = ""
    # What a call's arguments are if no fragment brings any.
    initial: Embedded | None = None
    stopped: bool = False


def read_blocks(blocks: Iterable[Block], reading: Reading) -> None:
    for block in blocks:
        if block.kind == "text":
            reading.pieces += block.fragments
        elif block.kind != "fallback":
            reading.pieces.append(None)
        elif reading.calls:
            # The model that takes over goes on with the text, but its stop reason does not vouch for a call.
            reading.doubt("a call comes from a model that then declined")
        if block.kind == "call":
            # Until its block stops, an empty call may just be cut short.
            reading.add_call(
                block.name, joined(block.fragments) or (block.initial if block.stopped else None)
            )
    reading.end_choice()


class BlockStream:
    """Keeps the blocks, and doubts any event that is out of its place."""

    def __init__(self, reading: Reading) -> None:
        self.blocks: dict[int, Block] = {}
        self._reading = reading
        self._phase: Literal["before", "inside", "after"] = "before"

    def start_message(self) -> None:
        if self._phase != "before":
            self._reading.doubt("the stream starts a second message")
        self._phase = "inside"

    def stop_message(self) -> None:
        self.expect_inside()
        self._phase = "after"

    def expect_inside(self) -> None:
        if self._phase != "inside":
            self._reading.doubt(f"an event comes {self._phase} the message")

    def start_block(self, index: int, block: Block) -> None:
        self.expect_inside()
        if self.blocks.setdefault(index, block) is not block:
            self._reading.doubt("a block starts twice")

    def open_block(self, index: int) -> Block:
        self.expect_inside()
        block = self.blocks.get(index)
        if block is None or block.stopped:
            self._reading.doubt("an event belongs to no open block")
            return Block("other")
        return block

    def extend_block(self, index: int, kind: BlockKind, fragment: str) -> None:
        block = self.open_block(index)
        if block.kind == kind:
            block.fragments.append(fragment)
        # Tools that the server runs stream their arguments too.
        elif (block.kind, kind) != ("other", "call"):
            self._reading.doubt("a delta does not suit its block")

    def finish(self) -> None:
        if self._phase != "after":
            self._reading.doubt("the stream ends before the message stops")
        read_blocks((block for _, block in sorted(self.blocks.items())), self._reading)
