"""Lint's findings for a project, each with its file and line."""

from dataclasses import dataclass
from pathlib import Path

from fivegate.authoring.folders import (
    Folder,
    find_folders,
    names_a_file,
    read_model,
    read_valid_schema,
    schema_lines,
)
from fivegate.authoring.unclaimed import unclaimed_values
from fivegate.schemas.contracts.lint import Finding, LintTerms, lint_schema

LINT_FILE = "lint.yaml"


@dataclass(frozen=True, slots=True, order=True)
class Problem:
    file: str
    line: int
    code: str
    field: str
    message: str


def lint_all(root: Path, names: list[str] | None) -> tuple[list[str], list[Problem]]:
    """Returns what it checked, and what it found."""
    files = [name for name in names or () if names_a_file(name)]
    contracts = [name for name in names or () if not names_a_file(name)]
    folders = find_folders(root, contracts) if contracts or not files else []
    problems = [problem for folder in folders for problem in _of_contract(folder)]
    for file in map(Path, files):
        findings = lint_schema(read_valid_schema(file), [])
        lines = schema_lines(file, [finding.place for finding in findings])
        problems += placed(findings, [(file, line) for line in lines])
    return [*(folder.name for folder in folders), *files], sorted(set(problems))


def _of_contract(folder: Folder) -> list[Problem]:
    findings = lint_schema(folder.schema(), folder.terms().structure.intended)
    if folder.terms().follows:
        # Its payload comes from the ledger, not from a model.
        findings = [each for each in findings if each.code not in ("trusted_name", "unbounded_string")]
    # With an open object the contract does not load, so it has no command yet, and nothing can excuse that.
    if not any(finding.code == "open_object" for finding in findings):
        findings += unclaimed_values(folder.load() if folder.is_retired else folder.load_strictly())
    if (path := folder.beside(LINT_FILE)).exists():
        terms = read_model(path, LintTerms)
        findings = [each for each in findings if each.code == "open_object" or not terms.ignores(each)]
    return placed(findings, folder.locate([finding.place for finding in findings]))


def placed(findings: list[Finding], lines: list[tuple[Path, int]]) -> list[Problem]:
    return [
        Problem(str(file), line, finding.code, finding.field, finding.message)
        for finding, (file, line) in zip(findings, lines, strict=True)
    ]
