"""What a team would build with Quix Streams: one of five exactly-once steps, with the example's rules.

It keeps no trail, reads whole bodies only, and drops what fails. Usage: quix_step.py STATE SERVERS FROM TO
"""

import csv
import hashlib
import json
import sys
import unicodedata
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

from jsonschema import Draft202012Validator
from quixstreams import Application, State

Json = dict[str, Any]
EXAMPLE = Path(__file__).parents[1] / "examples/maintenance"
VALIDATOR = Draft202012Validator(
    json.loads((EXAMPLE / "contracts/maintenance-triage/1.0.0/schema.json").read_text()),
    format_checker=Draft202012Validator.FORMAT_CHECKER,
)
SEEN = ("note", "photo")
CLASSES = {
    **dict.fromkeys(("asset_ref", "finding", "severity", "proposed_action"), SEEN),
    "procedure_ref": ("manual",),
    "requested_window": ("schedule",),
    "estimated_cost": ("quotation",),
}
OPTIONAL, LITERAL = ("requested_window", "estimated_cost"), ("asset_ref", "procedure_ref")
VARIANTS = str.maketrans("يك۰۱۲۳۴۵۶۷۸۹", "یک0123456789")


def table(name: str, *key: str) -> dict[tuple[str, ...], Json]:
    rows = csv.DictReader((EXAMPLE / f"tables/{name}.csv").read_text().splitlines())
    return {tuple(row[column] for column in ("tenant", *key)): row for row in rows}


SITES, ASSETS, PROCEDURES, ACTORS = (
    table(name, "id") for name in ("sites", "assets", "procedures", "actors")
)
DELEGATIONS = table("delegations", "actor", "subject")


def finished_text(format: str, output: str) -> str | None:
    match format, None if format == "text" else json.loads(output):
        case "text", _:
            return output
        case (
            ("openai-chat", {"choices": [{"finish_reason": "stop", "message": {"content": text}}]})
            | ("openai-responses", {"status": "completed", "output": [{"content": [{"text": text}]}]})
            | ("anthropic-messages", {"stop_reason": "end_turn", "content": [{"text": text}]})
            | ("gemini", {"candidates": [{"finishReason": "STOP", "content": {"parts": [{"text": text}]}}]})
            | (
                "bedrock-converse",
                {"stopReason": "end_turn", "output": {"message": {"content": [{"text": text}]}}},
            )
        ):
            return text
    return None


def structure(record: Json) -> bool:
    text = finished_text(record.get("format", "text"), record["output"])
    record["payload"] = text and json.loads(text)
    return VALIDATOR.is_valid(record["payload"])


def semantics(record: Json) -> bool:
    payload, tenant = record["payload"], record["tenant"]
    for name in CLASSES:
        status, has_value = payload[name]["status"], payload[name]["value"] is not None
        if (status, has_value) != ("supported", True) and (status, has_value, name in OPTIONAL) != (
            "absent",
            False,
            True,
        ):
            return False
    value = {name: payload[name]["value"] for name in CLASSES}
    site = SITES.get((tenant, record["context"]["site"]))
    asset, procedure = (
        ASSETS.get((tenant, value["asset_ref"])),
        PROCEDURES.get((tenant, value["procedure_ref"])),
    )
    if not (site and asset and procedure):
        return False
    window, cost, shutdown = (
        value["requested_window"],
        value["estimated_cost"],
        value["proposed_action"] == "shutdown",
    )
    if window:
        start, end = (
            datetime.fromisoformat(window[edge]).astimezone(ZoneInfo(site["timezone"]))
            for edge in ("start", "end")
        )
        in_hours = (
            start.date() == end.date()
            and int(site["opens_hour"]) <= start.hour
            and end.hour <= int(site["closes_hour"])
        )
        if not datetime.now(UTC) < start < end or (shutdown and not in_hours):
            return False
    record["command"] = {
        "tenant": tenant,
        "site": site["id"],
        "asset": asset["id"],
        "procedure": procedure["id"],
        "action": value["proposed_action"],
        "severity": value["severity"],
        "window": window,
        "cost": cost,
    }
    return (
        (asset["status"], asset["site"], asset["kind"]) == ("active", site["id"], procedure["kind"])
        and int(procedure["min_revision"]) <= int(asset["revision"]) <= int(procedure["max_revision"])
        and not (shutdown and (window is None or value["severity"] == "observation"))
        and (cost is None or cost["currency"] == site["currency"])
    )


def fold(text: str) -> str:
    return " ".join(unicodedata.normalize("NFC", text).translate(VARIANTS).split())


def evidence(record: Json) -> bool:
    person, oldest = record.get("on_behalf_of") or record["actor"], datetime.now(UTC) - timedelta(days=7)
    usable = {
        source["id"]: (source["class"], fold(source.get("text", "")))
        for source in record["sources"]
        if source.get("tenant", record["tenant"]) == record["tenant"]
        and person in source.get("readers", [person])
        and datetime.fromisoformat(source["retrieved_at"]) >= oldest
    }
    for name, classes in CLASSES.items():
        claim = record["payload"][name]
        if claim["status"] != "supported":
            continue
        cited = [usable.get(reference, ("", "")) for reference in claim["evidence_refs"]]
        if not cited or any(kind not in classes for kind, _ in cited):
            return False
        for words in filter(None, (claim["quote"], name in LITERAL and claim["value"])):
            if not any(fold(words) in text for _, text in cited):
                return False
    return True


def policy(record: Json) -> bool:
    tenant, subject, command = record["tenant"], record.get("on_behalf_of"), record["command"]
    staff = ACTORS.get((tenant, subject or record["actor"]))
    if staff is None or (subject and (tenant, record["actor"], subject) not in DELEGATIONS):
        return False
    grave = command["action"] == "shutdown" or command["severity"] == "critical"
    return (
        staff["site"] == command["site"]
        and staff["role"] in (("supervisor",) if grave else ("technician", "supervisor"))
        and (command["cost"] is None or command["cost"]["amount_minor"] <= int(staff["approval_limit_minor"]))
    )


def effect(record: Json, state: State) -> bool:
    """The state is that of the record's key, its intent."""
    if state.exists(record["tenant"]):
        return False
    command = json.dumps(record["command"], sort_keys=True)
    state.set(record["tenant"], hashlib.sha256(command.encode()).hexdigest())
    return True


def main(state_folder: str, servers: str, source: str, target: str) -> None:
    step = (structure, semantics, evidence, policy, effect)[int(source[-1])]
    app = Application(
        servers,
        consumer_group=source,
        auto_offset_reset="earliest",
        processing_guarantee="exactly-once",
        commit_interval=0.05,
        # It commits only between polls.
        consumer_poll_timeout=0.05,
        state_dir=state_folder,
        consumer_extra_config={"fetch.queue.backoff.ms": 10},
        producer_extra_config={"compression.type": "lz4", "linger.ms": 100, "retry.backoff.ms": 2},
    )
    app.dataframe(app.topic(source)).filter(step, stateful=step is effect).to_topic(app.topic(target))
    app.run()


if __name__ == "__main__":
    main(*sys.argv[1:])
