"""The sales-cards example, its generator of cases and its CRM."""

import importlib.util
import sys

from support import ROOT

EXAMPLE = ROOT / "examples/sales-cards"


def _load(name):
    spec = importlib.util.spec_from_file_location(f"sales_cards_{name}", EXAMPLE / f"{name}.py")
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


cases, services = _load("cases"), _load("services")
