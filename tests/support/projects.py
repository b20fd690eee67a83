"""Small projects, written from dicts or text."""

import json
from datetime import UTC, datetime, timedelta

import yaml

from fivegate import Project

NOW = datetime(2027, 3, 1, 12, tzinfo=UTC)
STRING = {"type": "string"}


def closed(**properties):
    return {"type": "object", "additionalProperties": False, "properties": properties}


def claim_of(value):
    return closed(
        status=STRING,
        value={"anyOf": [value, {"type": "null"}]},
        evidence_refs={"type": "array", "items": STRING},
        quote={"type": ["string", "null"]},
    )


def supported(value, *references, **more):
    return {"status": "supported", "value": value, "evidence_refs": list(references), **more}


def source(text, id="note", age=timedelta(0), **more):
    time = (NOW - age).isoformat()
    return {
        "id": id,
        "class": "note",
        "document": "d",
        "version": "1",
        "retrieved_at": time,
        "text": text,
        **more,
    }


def submission(output, **envelope):
    return {
        "contract": "ticket@1.0.0",
        "tenant": "north",
        "actor": "tech-1",
        "intent": "t-1",
        "output": output,
        **envelope,
    }


def write_files(root, files):
    """A file's content is bytes, text, or a value to be written as JSON or YAML."""
    for name, content in files.items():
        if not isinstance(content, str | bytes):
            content = (
                json.dumps(content, indent=1)
                if name.endswith(".json")
                else yaml.dump(content, sort_keys=False)
            )
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return root


def write_project(root, schema=None, *, files=None, structure=None, version="1.0.0", **terms):
    """The contract `ticket`, which allows everyone unless `terms` say otherwise. `files` are written last."""
    folder = f"contracts/ticket/{version}"
    contract = {
        "id": "ticket",
        "version": version,
        "owner": "support",
        "structure": {"schema": "schema.json", **(structure or {})},
        "policy": "allow-everyone",
        **terms,
    }
    schema = closed(title=STRING) if schema is None else schema
    return write_files(
        root, {f"{folder}/contract.yaml": contract, f"{folder}/schema.json": schema, **(files or {})}
    )


def load_project(root, schema=None, **terms):
    return Project.load(write_project(root, schema, **terms))


def judge(project, output, **envelope):
    return project.check(submission(output, **envelope), now=NOW)


def codes(outcome):
    return [reason.code for reason in outcome.reasons]


def places(outcome):
    return [(reason.code, reason.path) for reason in outcome.reasons]
