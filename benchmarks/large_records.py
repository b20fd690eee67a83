"""Submissions with large sources, by turns with another release on one broker: speed, and bytes on disk."""

import argparse
import json
import random
import statistics
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing
from pathlib import Path
from pydoc_data.topics import topics

from rig import FIVEGATE, SEEDS, Line, cpu_seconds, publish, running, workers_of

from fivegate.schemas.records.record import GATES
from fivegate.streams.local import LocalBroker

# Kilobytes of sources, and records a round.
SIZES = {20: 1500, 200: 300}
ROUNDS = 9
# Words of Python's manual in no order, so that they compress no better than prose.
TEXT = " ".join(random.Random(1).choices(" ".join(topics.values()).split(), k=2_000_000))
SOURCE_CHARACTERS = 1800


def closed(**properties: object) -> dict[str, object]:
    return {
        "type": "object",
        "additionalProperties": False,
        "required": [*properties],
        "properties": properties,
    }


STRING = {"type": "string"}
CLAIM = closed(status=STRING, value=STRING, evidence_refs={"type": "array", "items": STRING}, quote=STRING)
CONTRACT = {
    "id": "answer",
    "version": "1.0.0",
    "owner": "support",
    "waive": ["tenant", "actor"],
    "policy": "allow-everyone",
    "structure": {"schema": closed(part=CLAIM)},
    "claims": {"part": {"value_in_source": True}},
}


def submissions(count: int, kilobytes: int) -> Iterator[tuple[bytes, bytes]]:
    """As from retrieval: a fragment for each 2 KB, of which the model cites one."""
    seed = next(SEEDS)
    rng = random.Random(seed)
    claim = {"status": "supported", "value": "P-101", "evidence_refs": ["s0"], "quote": "Replace P-101"}
    labels = {"class": "manual", "document": "d", "version": "1", "retrieved_at": "2026-01-01T00:00:00Z"}
    for number in range(count):
        starts = (rng.randrange(len(TEXT) - SOURCE_CHARACTERS) for _ in range(kilobytes // 2))
        texts = [TEXT[start : start + SOURCE_CHARACTERS] for start in starts]
        texts[0] += " Replace P-101 today."
        sources = [{"id": f"s{index}", **labels, "text": text} for index, text in enumerate(texts)]
        intent, output = f"{seed}-{number}", json.dumps({"part": claim})
        fields = {"contract": "answer@1.0.0", "intent": intent, "sources": sources, "output": output}
        yield intent.encode(), json.dumps(fields).encode()


class Release:
    def __init__(self, stack: ExitStack, servers: str, folder: Path, name: str, program: Path) -> None:
        self._folder, self._name, project = folder, name, folder / name
        (contract := project / "contracts/answer/1.0.0/contract.yaml").parent.mkdir(parents=True)
        contract.write_text(json.dumps(CONTRACT))
        (project / "fivegate.yaml").write_text(f"kafka: {{prefix: {name}.}}\n")
        publish(project, program, FIVEGATE_KAFKA=servers)
        command = program, "--project", project, "run", *GATES
        self._supervisor = stack.enter_context(running(*command, FIVEGATE_KAFKA=servers))
        self._line = stack.enter_context(closing(Line(servers, f"{name}.raw", f"{name}.accepted")))
        self._sizes: dict[Path, int] = {}

    def round(self, count: int, kilobytes: int) -> tuple[float, float, float]:
        """Records a second, the gates' CPU ms a record, and the new bytes of all topics over raw's."""
        workers = workers_of(self._supervisor).values()
        spent, began = cpu_seconds(*workers), self._line.release(submissions(count, kilobytes))
        self._line.receive(count)
        rate, spent = count / (time.perf_counter() - began), cpu_seconds(*workers) - spent
        # Segment by segment, so that one which has been trimmed away takes nothing off.
        sizes = {it: it.stat().st_size for it in self._folder.glob(f"broker/**/{self._name}.*/*.log")}
        added = {it: size - self._sizes.get(it, 0) for it, size in sizes.items()}
        self._sizes = sizes
        raw = sum(size for it, size in added.items() if it.parent.name.startswith(f"{self._name}.raw-"))
        return rate, spent / count * 1000, sum(added.values()) / raw


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("other", type=Path, help="the other release's checkout, with its .venv")
    programs = {"ours": FIVEGATE, "other": parser.parse_args().other / ".venv/bin/fivegate"}
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        servers = stack.enter_context(LocalBroker(folder / "broker")).address
        releases = [Release(stack, servers, folder, *each) for each in programs.items()]
        for kilobytes, count in SIZES.items():
            _warming, *rounds = ([it.round(count, kilobytes) for it in releases] for _ in range(1 + ROUNDS))
            print(f"{f'{kilobytes} KB of sources':<28}{'ours':>8}{'other':>8}{'ratio':>8}  by round")
            for index, name in enumerate(
                ("records a second", "CPU ms a record", "all topics' bytes over raw's")
            ):
                pairs = [(ours[index], other[index]) for ours, other in rounds]
                ratios = [ours / other for ours, other in pairs]
                medians = map(statistics.median, (*zip(*pairs, strict=True), ratios))
                columns = "".join(f"{it:8.2f}" for it in medians)
                print(f"{name:<28}{columns}  {min(ratios):.2f} to {max(ratios):.2f}")


if __name__ == "__main__":
    main()
