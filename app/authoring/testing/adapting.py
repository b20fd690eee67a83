"""Tries a contract's adapters on the accepted cases of the versions that they join."""

from collections.abc import Iterator

from fivegate.authoring.folders import Folder, find_folders
from fivegate.authoring.testing.cases import read_cases
from fivegate.gates.versions import Unconvertible, VersionAdapter, Versions
from fivegate.project import Project
from fivegate.schemas.contracts.diff import version_numbers
from fivegate.schemas.json_schema.keywords import spelt
from fivegate.schemas.values import Json


def try_adapters(project: Project, folder: Folder) -> Iterator[tuple[str, str | None]]:
    """Each trial's name, and why it failed, if it did. An adapter that no case tries has failed."""
    own = folder.terms()
    folders = {each.name: each for each in find_folders(folder.root)}
    for version in own.adapters:
        if (other := folders.get(f"{own.id}@{version}")) is None:
            yield version, f"the project has no {own.id}@{version} to try the adapter with"
            continue
        versions = Versions([folder.load().terms, other.load().terms])
        for (source, target), adapter in versions.adapters.items():
            # A newer payload may hold more than the older version can, but never the other way round.
            is_upgrade = version_numbers(source) < version_numbers(target)
            back = versions.adapters.get((target, source)) if is_upgrade else None
            payloads = dict(_accepted(project, folders[adapter.source.name], adapter))
            if not payloads:
                yield adapter.name, f"{adapter.source.name} has no accepted case to try the adapter on"
            for name, payload in payloads.items():
                yield f"{adapter.name}, {name}", _failure(payload, adapter, back)


def _accepted(project: Project, folder: Folder, adapter: VersionAdapter) -> Iterator[tuple[str, Json]]:
    for case in read_cases(folder).values():
        outcome = project.check(case.submission, now=case.time(adapter.source))
        if outcome.outcome in ("accepted", "review"):
            yield case.name, outcome.payload


def _failure(payload: Json, adapter: VersionAdapter, back: VersionAdapter | None) -> str | None:
    try:
        converted = adapter.convert(payload)
        if back and (returned := back.convert(converted)) != payload:
            return f"converted there and back, {spelt(payload)} became {spelt(returned)}"
    except Unconvertible as error:
        return str(error)
    return None
