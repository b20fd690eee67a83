"""What the evidence gate costs as a source grows."""

import random
import statistics
import tempfile
import time
from pathlib import Path

import orjson

from fivegate import Project

CLAIMS, ROUNDS = 50, 7
KINDS = {
    "total": ({"type": "integer"}, {"amount": {"scale": 2}, "labels": ["total"]}),
    "count": ({"type": "integer"}, {}),
    "day": ({"type": "string", "format": "date"}, {}),
    "order": ({"type": "string"}, {}),
    "name": ({"type": "string"}, {"as": "name"}),
}


def paragraph(number: int) -> tuple[str, dict[str, object]]:
    day = number % 28 + 1
    text = (
        f"Order ORD-{number} from DEPOT {number} LTD, of {day} March 2027, was for {number + 2} crates.\n"
        f"They came by road, and two were checked at the gate. Total: £{number + 1:,}.50\n\n"
    )
    values = [number * 100 + 150, number + 2, f"2027-03-{day:02}", f"ORD-{number}", f"Depot {number} Ltd"]
    return text, dict(zip(KINDS, values, strict=True))


def growth(folder: Path) -> None:
    fields = {
        f"{kind}{index}": terms for index in range(CLAIMS // len(KINDS)) for kind, terms in KINDS.items()
    }
    schema = {
        "type": "object",
        "additionalProperties": False,
        "properties": {name: it for name, (it, _) in fields.items()},
    }
    contract = {
        "id": "c",
        "version": "1.0.0",
        "owner": "o",
        "waive": ["tenant", "actor", "intent"],
        "policy": "allow-everyone",
    }
    contract |= {
        "structure": {"schema": schema},
        "locales": ["en-GB"],
        "claims": {name: it for name, (_, it) in fields.items()},
    }
    (path := folder / "contracts/c/1.0.0/contract.yaml").parent.mkdir(parents=True)
    path.write_bytes(orjson.dumps(contract))
    project, seconds = Project.load(folder), {20_000: [], 200_000: []}
    for _ in range(ROUNDS):
        for size, taken in seconds.items():
            paragraphs = [paragraph(number) for number in range(size // len(paragraph(500)[0]))]
            chosen = enumerate(random.Random(1).sample(paragraphs, CLAIMS // len(KINDS)))
            output = {
                f"{kind}{index}": value for index, (_, values) in chosen for kind, value in values.items()
            }
            source = {"id": "s", "class": "note", "text": "".join(text for text, _ in paragraphs)}
            began = time.process_time()
            outcome = project.check({"contract": "c@1.0.0", "output": output, "sources": [source]})
            taken.append(time.process_time() - began)
            if outcome.reasons:
                raise SystemExit(outcome.reasons)
    small, large = (1000 * statistics.median(each) for each in seconds.values())
    print(f"{CLAIMS} claims: {small:.0f} ms on 20 KB, {large:.0f} ms on 200 KB, {large / small:.1f}x")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        growth(Path(scratch))
