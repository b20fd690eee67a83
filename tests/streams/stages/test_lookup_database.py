"""Running gates, with a table in a real PostgreSQL. They trim their topics all the while."""

import csv
import os
from unittest import mock

from fivegate.doctor.topics import TopicChecks
from fivegate.schemas.records.record import GATES
from fivegate.store import files
from fivegate.streams.kafka.cluster import PASSED, Cluster
from fivegate.streams.kafka.reader import Reader
from fivegate.streams.metering.backlog import Backlog
from fivegate.streams.telemetry.commit import LoopInput
from fivegate.streams.telemetry.metrics import Metrics

from support import sabotage
from support.deployment import plain_submissions
from support.postgres import PASSWORD
from support.projects import submission, write_project
from support.waits import eventually


def measured(cluster):
    """What the metrics say of the table: how many records wait, and for how long."""
    metrics, labels = Metrics(), {"gate": "semantics", "table": "sites"}
    with Reader(cluster) as reader:
        backlog = Backlog(metrics, cluster, reader)
        backlog.sources.append(LoopInput("semantics", "semantics", cluster.name("passed.structure"), ()))
        backlog.measure()
    sample = metrics.registry.get_sample_value
    return [sample(f"fivegate_table_waiting_{unit}", labels) for unit in ("records", "seconds")]


def test_only_its_own_records_wait_for_a_database_and_a_key_that_breaks_the_query_fails_alone(
    deployment, postgres_server
):
    with (deployment.root / "tables/sites.csv").open() as file:
        rows = ", ".join(str(tuple(row)) for row in list(csv.reader(file))[1:])
    postgres_server.start()
    postgres_server.execute(f"""
        CREATE TABLE sites (tenant text, id text, timezone text, opens text, closes text, currency text);
        INSERT INTO sites VALUES {rows}, ('north', 'ruined', 'UTC', 'dawn', 'dusk', 'IRR')""")
    query = "SELECT *, opens::int AS opens_hour, closes::int AS closes_hour FROM sites"
    columns = {"id": "string", "timezone": "string", "currency": "string"}
    columns |= {"opens_hour": "integer", "closes_hour": "integer"}
    deployment.environment["SITES_URL"] = postgres_server.url
    deployment.configure(
        tables={"sites": {"query": query, "database": "${SITES_URL}", "key": "id", "columns": columns}}
    )
    write_project(deployment.root)
    deployment.command("publish")
    with mock.patch.dict(os.environ, deployment.environment):
        cluster = Cluster(deployment.servers, files.read_settings(deployment.root))
    workers = {gate: deployment.worker(gate, sabotage.trim_at_once) for gate in GATES}
    first, poisoned, *rest = plain_submissions(60, seed=31)
    assert deployment.judged([first])[0]["outcome"] == "accepted"

    postgres_server.stop()
    poisoned |= {"tenant": "north", "context": {"site": "ruined"}}
    deployment.send([*rest[:30], poisoned, *rest[30:]])
    eventually(lambda: "Waiting: table 'sites'" in deployment.log)
    eventually(lambda: deployment.status()["gates"]["semantics"] == {"workers": 1, "lag": 59, "waiting": 59})
    assert "59 wait at semantics for the table 'sites'" in deployment.command("status").stdout
    records, seconds = measured(cluster)
    assert (records, seconds > 0) == (59, True)
    workers["semantics"].kill()
    workers["semantics"].wait()
    retries = [each | {"id": each["id"] + "-retry"} for each in rest[:10]]
    deployment.send([*retries, submission({"title": "no lookup"}, id="healthy")])
    eventually(lambda: len(deployment.records("passed.structure")) >= 11)
    deployment.worker("semantics", sabotage.trim_at_once)
    assert [each["id"] for each in deployment.wait_for(2)] == [first["id"], "healthy"]
    eventually(lambda: not deployment.records("passed.structure"))
    audit = deployment.audit()
    assert (audit.counts["waiting"], audit.violations) == (69, [])

    postgres_server.start()
    deployment.wait_for(71)
    stopped = {o["id"]: o["reasons"][0]["code"] for o in deployment.settle() if o["outcome"] != "accepted"}
    assert stopped == {poisoned["id"]: "rule_error"} | {each["id"]: "already_seen" for each in retries}
    assert len(deployment.outcomes) == 71
    eventually(lambda: not any(map(deployment.records, ["waiting.semantics", *PASSED.values()])))
    audit = deployment.audit()
    assert (audit.counts["records"], audit.counts["in_flight"], audit.violations) == (71, 0, [])
    assert measured(cluster) == [0, 0]
    checks = TopicChecks(cluster)
    assert [each.status for each in (*checks.offsets(), *checks.trimming())] == ["ok", "ok"]
    assert PASSWORD not in deployment.log
    assert "dawn" not in deployment.log
