"""The maintenance example, and its generator of cases."""

import importlib.util
import sys

from support import ROOT

EXAMPLE = ROOT / "examples/maintenance"

_spec = importlib.util.spec_from_file_location("maintenance_cases", EXAMPLE / "cases.py")
cases = sys.modules[_spec.name] = importlib.util.module_from_spec(_spec)
_spec.loader.exec_module(cases)
