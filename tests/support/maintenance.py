"""The maintenance example, and its generator of cases."""

import importlib.util
import random
import sys
from datetime import UTC, datetime
from itertools import count

from support import ROOT

EXAMPLE = ROOT / "examples/maintenance"


def _script(name):
    spec = importlib.util.spec_from_file_location(f"maintenance_{name}", EXAMPLE / f"{name}.py")
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


cases, services = _script("cases"), _script("services")


def drafted(name, change=None, **envelope):
    """A right submission of the intent `name`, from tech-1 at tehran-1, after `change` to its draft."""
    drafts = (cases.draft(random.Random(seed), datetime.now(UTC), name) for seed in count())
    draft = next(each for each in drafts if each.envelope["actor"] == "tech-1")
    draft.output["severity"]["value"] = "minor"
    if change:
        change(draft)
    return draft.submission() | {"id": name, "intent": name} | envelope
