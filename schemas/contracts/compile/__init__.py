"""From a contract's schema to the subset that a provider's structured output takes."""

from fivegate.schemas.contracts.compile.compiler import Compiled, compile_schema
from fivegate.schemas.contracts.compile.profile import PROFILES, Profile

__all__ = ["PROFILES", "Compiled", "Profile", "compile_schema"]
