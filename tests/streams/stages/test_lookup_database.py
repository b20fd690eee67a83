"""Running gates, with a table in a real PostgreSQL."""

import csv

from support.deployment import eventually, plain_submissions
from support.postgres import PASSWORD


def test_records_wait_for_the_database_and_a_key_that_breaks_the_query_fails_alone(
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
    deployment.start()
    first, poisoned, *rest = plain_submissions(60, seed=31)
    assert deployment.judged([first])[0]["outcome"] == "accepted"

    postgres_server.stop()
    poisoned |= {"tenant": "north", "context": {"site": "ruined"}}
    deployment.send([*rest[:30], poisoned, *rest[30:]])
    eventually(lambda: "Waiting: " in deployment.log)
    eventually(lambda: deployment.status()["gates"]["semantics"]["lag"] == 59)
    assert len(deployment.poll()) == 1

    postgres_server.start()
    deployment.wait_for(60)
    stopped = [o for o in deployment.settle() if o["outcome"] != "accepted"]
    assert [(o["id"], o["reasons"][0]["code"]) for o in stopped] == [(poisoned["id"], "rule_error")]
    assert len(deployment.outcomes) == 60
    assert PASSWORD not in deployment.log
    assert "dawn" not in deployment.log
