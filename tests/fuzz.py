"""Coverage-guided fuzzing: uv run --with atheris python tests/fuzz.py -max_total_time=120 [FOLDER]

The options are libFuzzer's. With a folder, what it has learnt is kept there for the next run.
"""

import json
import sys
import tempfile
from functools import partial
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["fivegate.gates", "fivegate.schemas"]):
    import fivegate.gates.pipeline  # noqa: F401

from support import fuzzing
from support.maintenance import cases

# The first byte of an input chooses its target.
TARGETS = [
    (fuzzing.envelope, [json.dumps(fuzzing.RIGHT | {"output": json.loads(fuzzing.PAYLOAD)})]),
    (
        fuzzing.values,
        [
            "Total -1,250.00 EUR, (1.250,00), 1 250,00 or ۱٬۲۵۰٫۰۰",
            "two million on March 5th at half past 4 pm",
        ],
    ),
    *((partial(fuzzing.output, format), fuzzing.samples(format)) for format in cases.FORMATS),
]


def one_input(data):
    if data:
        TARGETS[data[0] % len(TARGETS)][0](data[1:])


if __name__ == "__main__":
    seeds = Path(tempfile.mkdtemp(prefix="fivegate-fuzz-"))
    for target, (_, samples) in enumerate(TARGETS):
        for number, sample in enumerate(samples):
            (seeds / f"{target}-{number}").write_bytes(bytes([target]) + sample.encode())
    atheris.Setup(
        [sys.argv[0], "-timeout=10", f"-artifact_prefix={seeds}/", *sys.argv[1:], str(seeds)], one_input
    )
    atheris.Fuzz()
