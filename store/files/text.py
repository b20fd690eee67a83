"""Reading the files that people write. Every mistake is given its file and line."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import orjson

from fivegate.gates.structure import strict_json
from fivegate.schemas.errors import SetupError
from fivegate.schemas.mistakes import Mistake, Place, Untrusted
from fivegate.schemas.values import Json
from fivegate.schemas.yaml_text import Parsed, YamlError, parse_yaml


class UntrustedFile(SetupError):
    """An `Untrusted`, with its file and line."""


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise SetupError(f"{path}:{line}: not UTF-8; save the file as UTF-8") from None
    except OSError as error:
        raise SetupError(f"{path}: {error.strerror}") from None


def read_yaml(path: Path) -> Parsed:
    try:
        return parse_yaml(read_text(path))
    except YamlError as error:
        raise SetupError(f"{path}:{error.line}: {error}") from None


@contextmanager
def placed(path: Path, parsed: Parsed, note: str = "") -> Iterator[None]:
    try:
        yield
    except Mistake as mistake:
        error = UntrustedFile if isinstance(mistake, Untrusted) else SetupError
        raise error(f"{path}:{parsed.line(mistake.place)}: {mistake}{note}") from None


def read_schema(path: Path) -> Json:
    text = read_text(path)
    try:
        schema = orjson.loads(text)
        # Only to refuse what has two readings, since its fractions are not floats.
        strict_json.parse(text)
    except orjson.JSONDecodeError as error:
        raise SetupError(f"{path}:{error.lineno}: not valid JSON: {error.msg}") from None
    except strict_json.Flaw as error:
        line = re.search(r"at line (\d+)", error.message)
        raise SetupError(f"{path}:{line[1] if line else 1}: {error.message}") from None
    return schema


@contextmanager
def placed_in_schema(path: Path, prefix: Place) -> Iterator[None]:
    """Report the mistakes that lie under `prefix` against the schema's own file."""
    try:
        yield
    except Mistake as mistake:
        if mistake.place[: len(prefix)] != prefix:
            raise
        mistake.place = mistake.place[len(prefix) :]
        try:
            # JSON is YAML, apart from tabs, and only the YAML parser knows lines.
            lines = parse_yaml(read_text(path).replace("\t", " "))
        except YamlError:
            lines = Parsed(None, {})
        with placed(path, lines):
            raise


def folders(folder: Path) -> list[Path]:
    return [path for path in _visible(folder) if path.is_dir()]


def yaml_files(folder: Path) -> list[Path]:
    return [path for path in _visible(folder) if path.suffix.lower() in (".yaml", ".yml")]


def _visible(folder: Path) -> list[Path]:
    return sorted(folder.glob("[!.]*"))
