"""One deployment, with every kind of record, watched by Prometheus and a collector. Tests run in order."""

import json
import re
import signal
from collections import Counter
from contextlib import ExitStack, closing
from datetime import UTC, datetime
from types import SimpleNamespace

import psutil
import pytest
import yaml
from confluent_kafka import Producer

from fivegate.schemas.records.record import GATES
from fivegate.streams.telemetry.instruments import MAX_VALUES

from support import free_port
from support.cmms import FaultyCmms, FaultyHandler
from support.deployment import FIVEGATE, Deployment
from support.maintenance import cases, drafted
from support.monitoring import ALERTS, DASHBOARD, Collector, Scrape, http, prometheus
from support.waits import eventually

MARKER = "MARKER7f3a"
TRACE, QUIET_TRACE = "4bf92f3577b34da6a3ce929d0e0e4736", "5bf92f3577b34da6a3ce929d0e0e4736"
SPAN = "00f067aa0ba902b7"
CONTRACT = {"contract": "maintenance-triage", "version": "1.0.0"}


class TracedHandler(FaultyHandler):
    def reply(self, status, value):
        self.server.heard.append((self.command, self.headers["traceparent"], self.headers["authorization"]))
        super().reply(status, value)


@pytest.fixture(scope="module")
def watched(kafka, tmp_path_factory):
    folder = tmp_path_factory.mktemp("watched")
    with ExitStack() as stack:
        cmms, collector = FaultyCmms(), stack.enter_context(Collector())
        cmms.RequestHandlerClass, cmms.heard = TracedHandler, []
        stack.callback(cmms.go_down)
        deployment = stack.enter_context(closing(Deployment(folder / "project", kafka.address, effects=True)))
        system = yaml.safe_load((deployment.root / "fivegate.yaml").read_text())["systems"]["cmms"]
        deployment.configure(systems={"cmms": system | {"token": "${CMMS_TOKEN}"}})
        api = {"port": free_port(), "clients": {"app": {"token": f"{MARKER}-app", "tenants": "all"}}}
        deployment.configure(api=api)
        deployment.edit(
            "contracts/maintenance-triage/1.0.0/contract.yaml",
            "  system: cmms\n",
            "  system: cmms\n  budgets: {orders: {amount: 1, limit: 1000, period: lifetime}}\n",
        )
        deployment.environment |= {
            "CMMS_URL": cmms.url,
            "CMMS_TOKEN": f"{MARKER}-token",
            "OTEL_EXPORTER_OTLP_ENDPOINT": collector.url,
            # Malformed, which the library complains of by quoting it.
            "OTEL_EXPORTER_OTLP_HEADERS": f"authorization {MARKER}-password",
            "OTEL_TRACES_SAMPLER": "parentbased_always_on",
            "OTEL_SERVICE_NAME": "gates",
            "OTEL_BSP_SCHEDULE_DELAY": "100",
        }
        options = ["--metrics-port", "0", "--log-format", "json", "--log-level", "debug"]
        run = deployment.spawn(FIVEGATE, "run", *options)
        address = eventually(lambda: re.search(r"Serving http://(127.0.0.1:\d+)", deployment.log))[1]

        def get(path):
            return http.get(f"http://{address}{path}")

        assert get("/healthz").status_code == 200
        assert get("/readyz").status_code == 503
        query = stack.enter_context(prometheus(folder, address))
        eventually(lambda: get("/readyz").status_code == 200 or run.poll(), "readiness")
        assert run.poll() is None, deployment.log
        yield SimpleNamespace(
            deployment=deployment,
            run=run,
            cmms=cmms,
            collector=collector,
            query=query,
            get=get,
            api=f"http://127.0.0.1:{api['port']}",
            scrape=lambda: Scrape(get("/metrics").text),
        )


def until(watched, condition):
    return eventually(lambda: condition(scrape := watched.scrape()) and scrape, "the metrics")


def every_case(seed):
    generated = cases.generate(len(cases.CASES), seed, datetime.now(UTC), 1, cases.CASES)
    return [submission | {"release": f"r{seed}"} for submission, _ in generated]


def judge(deployment, submissions):
    before = len(deployment.poll())
    deployment.send(submissions)
    deployment.wait_for(before + len(submissions))


def first_reason(outcome):
    return outcome["reasons"][0]["code"] if outcome["reasons"] else ""


def test_the_counts_are_those_of_the_outcome_topics(watched):
    deployment = watched.deployment
    judge(deployment, [*every_case(1), drafted("future", contract="maintenance-triage@9.0.0")])
    watched.cmms.fault = lambda _: "alters"
    judge(deployment, [drafted("altered")])
    watched.cmms.fault = lambda _: None
    outcomes = deployment.outcomes
    told = Counter((each["outcome"], first_reason(each)) for each in outcomes)
    accepted = sum(each["outcome"] == "accepted" for each in outcomes)
    reviews = sum(each["outcome"] in ("review", "abstained") for each in outcomes)
    scrape = until(
        watched,
        lambda it: (
            it.total("fivegate_outcomes_total") >= len(outcomes)
            and it.values("fivegate_indeterminate_effects", system="cmms") == [1]
            and it.values("fivegate_open_reviews") == [reviews]
            and it.values("fivegate_budget_used_ratio", tenant="north")
            == [sum(order["tenant"] == "north" for order in watched.cmms.orders) / 1000]
        ),
    )
    total = scrape.total
    assert {key: total("fivegate_outcomes_total", outcome=key[0], reason=key[1]) for key in told} == told
    assert total("fivegate_outcomes_total", outcome="accepted", **CONTRACT) == accepted > 0
    assert total("fivegate_end_to_end_seconds_count") == len(outcomes)
    assert 0 < total("fivegate_end_to_end_seconds_sum", outcome="accepted") / accepted < 120
    assert total("fivegate_gate_seconds_count", gate="structure") == len(outcomes)
    for slice in ("release", "language", "tenant", "channel"):
        for value, count in Counter(each[slice] or "(none)" for each in outcomes).items():
            assert total("fivegate_sliced_outcomes_total", slice=slice, value=value) == count
    assert total("fivegate_sliced_outcomes_total", slice="risk", value="high", outcome="accepted") == accepted
    assert total("fivegate_confirmations_total", system="cmms") == accepted
    for stage in ("dispatched", "confirmed"):
        assert total("fivegate_effect_stage_seconds_count", stage=stage) == accepted
    assert total("fivegate_calls_total", call="send", answer="done") == len(watched.cmms.orders)
    truncated, violations = (told["rejected_structure", code] for code in ("truncated", "schema_violation"))
    assert total("fivegate_terminal_states_total", state="truncated") == truncated > 0
    assert total("fivegate_payloads_total", result="violates") == violations > 0
    repaired = sum(bool(each["repairs"]) and each["gate"] != "structure" for each in outcomes)
    assert total("fivegate_repairs_total", repair="fence", result="passed") == repaired > 0
    assert total("fivegate_version_mismatches_total", kind="unknown_version") >= 1
    assert total("fivegate_second_opinions_total", result="agreed") > 0
    assert scrape.values("fivegate_second_opinions_total", result="disagreed") == [0]


def test_one_trace_leads_from_the_producer_to_the_system_of_record(watched):
    deployment, spans = watched.deployment, watched.collector.spans
    before, quiet = len(deployment.poll()), f"00-{QUIET_TRACE}-{SPAN}-00"
    for name, header in {"traced": f"00-{TRACE}-{SPAN}-01", "quiet": quiet, "orphan": "none"}.items():
        deployment.produce(json.dumps(drafted(name)), headers={"traceparent": header})
    deployment.producer.flush()
    deployment.wait_for(before + 3)

    def trace_of(name):
        found = [span for span in spans if span["fivegate.id"] == name]
        steps = {span.get("fivegate.gate") or span["name"]: span for span in found}
        return steps if steps.keys() == {*GATES, "send cmms", "ask cmms"} else None

    traced, orphan = (eventually(lambda name=name: trace_of(name), name) for name in ("traced", "orphan"))
    assert {(span["trace"], span["parent"], span["service.name"]) for span in traced.values()} == {
        (TRACE, SPAN, "gates")
    }
    heard = [each[:2] for each in watched.cmms.heard]
    assert ("POST", f"00-{TRACE}-{traced['send cmms']['id']}-01") in heard
    assert ("GET", f"00-{TRACE}-{traced['ask cmms']['id']}-01") in heard

    root = orphan.pop("structure")
    assert root["parent"] == ""
    assert {(span["trace"], span["parent"]) for span in orphan.values()} == {(root["trace"], root["id"])}

    assert ("POST", quiet) in heard
    assert not [span for span in spans if span["fivegate.id"] == "quiet"]


def test_lag_is_zero_when_idle_and_shows_an_open_transaction_until_it_is_aborted(watched):
    def is_idle(scrape):
        names = ("lag_records", "oldest_waiting_seconds", "open_transaction_seconds")
        return all(scrape.values(f"fivegate_{name}", gate=gate) == [0] for name in names for gate in GATES)

    deployment = watched.deployment
    producer = Producer({"bootstrap.servers": deployment.servers, "transactional.id": deployment.prefix})
    producer.init_transactions()
    producer.begin_transaction()
    producer.produce(deployment.prefix + "raw", b"never committed")
    producer.flush()
    scrape = until(watched, lambda it: it.total("fivegate_open_transaction_seconds", gate="structure") > 1)
    assert scrape.values("fivegate_lag_records", gate="structure") == [1]
    producer.abort_transaction()
    until(watched, is_idle)


def test_producers_cannot_multiply_series(watched):
    def flood(numbers):
        names = ("release", "language", "channel", "tenant")
        labels = ({name: f'{name}"\\\n{n}' for name in names} | {"contract": f"c{n}@{n}"} for n in numbers)
        judge(watched.deployment, [{"output": "{}"} | each for each in labels])
        count = len(watched.deployment.outcomes)
        until(watched, lambda it: it.total("fivegate_outcomes_total") == count)
        # A batch's other series are counted after its outcomes.
        scrape = until(watched, lambda it: it.total("fivegate_version_mismatches_total"))
        return {(each.name, *each.labels.values()) for each in scrape.samples}

    assert flood(range(2 * MAX_VALUES)) == flood(range(2 * MAX_VALUES, 4 * MAX_VALUES))


def test_a_reported_defect_is_counted(watched):
    deployment = watched.deployment
    until(watched, lambda it: it.values("fivegate_lag_records", gate="journal") == [0])
    assert watched.scrape().values("fivegate_escaped_defects") == []
    deployment.command("defect", "report", "traced", "--as", "planning", "--reason", "the wrong pump")
    until(watched, lambda it: it.values("fivegate_escaped_defects", **CONTRACT) == [1])


def test_every_query_of_the_dashboard_and_the_alerts_returns_data(watched):
    """An alert's conditions are asked one by one, as true or false, and of the present."""
    queries = [
        target["expr"].replace("$__rate_interval", "5m").replace("$slice", "release")
        for panel in json.loads(DASHBOARD.read_text())["panels"]
        for target in panel.get("targets", ())
    ]
    queries = [query.replace("$job", "fivegate").replace("$namespace", ".*") for query in queries]
    for rule in (rule for group in yaml.safe_load(ALERTS.read_text())["groups"] for rule in group["rules"]):
        conditions = re.split(r"^(?:and|unless) ", re.sub(r" offset \w+", "", rule["expr"]), flags=re.M)
        queries += [re.sub(r" (>=?|==) ", r" \1 bool ", condition) for condition in conditions]
    assert len(queries) > 50

    # A rate needs a sample on each side of a change.
    count = str(len(watched.deployment.outcomes))
    eventually(
        lambda: [each["value"][1] for each in watched.query("sum(fivegate_outcomes_total)")] == [count]
    )
    judge(watched.deployment, [each | {"release": "r1"} for each in every_case(2)])

    def answered():
        http.get(f"{watched.api}/v1/submissions/none")
        queries[:] = [q for q in queries if all(each["value"][1] == "NaN" for each in watched.query(q))]
        return not queries

    eventually(answered, queries)


def test_a_frozen_worker_is_not_ready_and_a_dead_one_is_replaced(watched):
    (worker,) = (each for each in psutil.Process(watched.run.pid).children() if "policy" in each.cmdline())
    worker.send_signal(signal.SIGSTOP)
    reply = watched.get("/readyz")
    assert (reply.status_code, "policy-0" in reply.text) == (503, True)
    worker.kill()
    scrape = until(watched, lambda it: it.values("fivegate_worker_restarts_total", worker="policy-0") == [1])
    assert scrape.total("fivegate_worker_restarts_total") == 1
    assert "The policy worker ended with status -9" in watched.deployment.log
    eventually(lambda: watched.get("/readyz").status_code == 200, "readiness")


def test_no_payload_source_or_password_reaches_a_log_a_metric_or_a_span(watched):
    def in_source(draft):
        draft.source(draft.envelope["sources"][0]["id"])["text"] += f" {MARKER}"

    changes = {
        "source": in_source,
        "value": lambda draft: draft.output["asset_ref"].update(value=MARKER),
        "quote": lambda draft: draft.output["finding"].update(quote=MARKER),
        "field": lambda draft: draft.output.update({MARKER: MARKER}),
        "text": lambda draft: setattr(draft, "edit", lambda text: MARKER + text),
    }
    deployment = watched.deployment
    outcomes = deployment.judged([drafted(f"marked-{name}", change) for name, change in changes.items()])
    assert sum(MARKER in json.dumps(each["reasons"]) for each in outcomes) >= 2
    assert watched.cmms.heard[-1][2] == f"Bearer {MARKER}-token"
    metrics = watched.scrape().text
    deployment.stop(watched.run)

    lines = [json.loads(line) for line in deployment.log.splitlines()]
    ids = {each["id"] for each in outcomes}
    assert ids <= {line.get("id") for line in lines}
    assert ids <= {span["fivegate.id"] for span in watched.collector.spans}
    assert not [line for line in lines if line["level"] == "error"]
    spans = b"".join(watched.collector.bodies).decode(errors="replace")
    for text in (deployment.log, metrics, spans):
        assert MARKER.lower() not in text.lower()
