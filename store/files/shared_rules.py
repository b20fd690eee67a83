"""The files in `rules/`, which contracts include. What is published is one whole contract."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from fivegate.schemas.contracts.contract import ContractTerms, SharedTerms
from fivegate.schemas.mistakes import Mistake, Place, suggestion, validated
from fivegate.schemas.values import JsonObject
from fivegate.schemas.yaml_text import Parsed
from fivegate.store.files.text import placed, read_yaml, yaml_files

_SECTIONS = ("lookups", "let", "each", "rules")


class _Merged:
    def __init__(self, folder: Path) -> None:
        self._folder, self._included = folder, set[str]()
        self.sections: dict[str, JsonObject] = {}
        # By section and name.
        self.origins: dict[Place, tuple[Path, Parsed]] = {}

    def add(self, path: Path, parsed: Parsed, includes: list[str]) -> None:
        """What a file includes comes before its own, and only once."""
        with placed(path, parsed):
            for number, name in enumerate(includes):
                if name not in self._included:
                    self._included.add(name)
                    self._include(self._file(name, number))
            for section in _SECTIONS:
                for name, terms in (parsed.value or {}).get(section, {}).items():
                    if earlier := self.origins.get((section, name)):
                        raise Mistake(
                            f"is also in {earlier[0]}, and neither replaces the other", section, name
                        )
                    self.origins[section, name] = path, parsed
                    self.sections.setdefault(section, {})[name] = terms

    def _include(self, path: Path) -> None:
        parsed = read_yaml(path)
        with placed(path, parsed):
            terms = validated(SharedTerms, parsed.value or {})
        self.add(path, parsed, terms.include)

    def _file(self, name: str, number: int) -> Path:
        known = yaml_files(self._folder)
        found = [path for path in known if path.stem == name]
        if not found:
            hint = suggestion(name, [path.stem for path in known])
            raise Mistake(f"there is no rules/{name}.yaml{hint}", "include", number)
        if len(found) > 1:
            raise Mistake(f"{found[0]} and {found[1]} have one name; keep one", "include", number)
        return found[0]


@contextmanager
def with_includes(path: Path, parsed: Parsed, folder: Path) -> Iterator[JsonObject]:
    """A contract's document. A mistake that lies in a file that it includes is reported there."""
    if not (isinstance(parsed.value, dict) and "include" in parsed.value):
        yield parsed.value
        return
    terms, merged = validated(ContractTerms, parsed.value), _Merged(folder)
    merged.add(path, parsed, terms.include)
    try:
        yield {key: value for key, value in parsed.value.items() if key != "include"} | merged.sections
    except Mistake as mistake:
        origin = merged.origins.get(mistake.place[:2], (path, parsed))
        with placed(*origin, "" if origin[0] == path else f" (for {terms.name})"):
            raise
