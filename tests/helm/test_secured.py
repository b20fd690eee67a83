"""The chart's containers as local processes, on a broker with TLS, SCRAM and just the printed ACLs."""

import json
import re
from contextlib import ExitStack, closing
from datetime import UTC, datetime
from types import SimpleNamespace

import httpx
import pytest
import yaml
from confluent_kafka import KafkaError, KafkaException, Producer
from confluent_kafka.admin import NewTopic

from fivegate import clients
from fivegate.doctor import brokers
from fivegate.runtime.roles import ROLES
from fivegate.schemas.records.outcome import OUTCOMES
from fivegate.schemas.records.record import GATES
from fivegate.schemas.settings.project import KafkaSettings, Settings
from fivegate.streams.admin import acls
from fivegate.streams.kafka.cluster import INPUT, JOURNAL, Cluster

from support import ROOT, free_port
from support.cmms import FaultyCmms
from support.console import provider
from support.deployment import Deployment
from support.kubernetes import Pod, answers, render
from support.maintenance import cases, drafted
from support.monitoring import Scrape, http
from support.secured import password, secured_kafka, token_endpoint, variables
from support.waits import PATIENCE_SECONDS, eventually

OWN_INPUT = "answers"
USERS = [f"fivegate-{role}" for role in (*ROLES, "setup", "operator")]


@pytest.fixture(scope="module")
def site(tmp_path_factory, postgres_server):
    folder = tmp_path_factory.mktemp("secured")
    values = yaml.safe_load((ROOT / "tests/helm/values.yaml").read_text())
    with ExitStack() as stack:
        kafka = stack.enter_context(secured_kafka(folder))
        kafka.add_users([*USERS, "orders", "planner", "billing"])
        values["kafka"]["servers"] = kafka.address
        values["console"]["port"] = port = free_port()
        values["api"] = {"port": free_port()}
        rendered = render(values | {"metrics": {"host": "127.0.0.1"}})
        deployment = Deployment(
            folder / "project", kafka.address, effects=True, client=kafka.client("admin"), own_broker=True
        )
        stack.enter_context(closing(deployment))
        deployment.producer = Producer(kafka.config("orders"))
        deployment.environment |= variables(kafka.client("admin"))
        deployment.configure(inputs={OWN_INPUT: {"start": "earliest"}})
        oidc = {"issuer": stack.enter_context(provider({})), "client_id": "fivegate"}
        console = {"port": port, "url": f"http://127.0.0.1:{port}"} | {
            "oidc": oidc | {"client_secret": "${SECRET}", "cookie_secret": "${SECRET}"},
            "grants": [{"name": "viewer-1", "role": "viewer", "tenants": "all"}],
        }
        clients = {"planner": {"token": "${API_TOKEN}", "tenants": "all"}}
        deployment.configure(console=console, api=values["api"] | {"clients": clients})
        deployment.admin.create(OWN_INPUT, 1)
        applications = ["--producer", "User:orders", "--waiting-producer", "User:planner"]
        applications += ["--subscriber", "maintenance-triage/plans=User:billing"]
        deployment.command("topics", "acls", *applications, "--apply")

        stack.callback((cmms := FaultyCmms()).go_down)
        postgres_server.start()
        postgres_server.execute("CREATE SCHEMA secured")
        database = f"{postgres_server.url}?options=-csearch_path%3Dsecured"
        deployment.environment |= variables(kafka.client("fivegate-operator")) | {
            "FIVEGATE_DATABASE": database,
            "CMMS_URL": cmms.url,
        }
        secrets = {f"kafka-{user}": {"password": password(user)} for user in USERS} | {
            "kafka-ca": {"ca.crt": kafka.certificate},
            "fivegate-database": {"url": database},
            "fivegate-console": {"SECRET": "PASSWORD" * 4},
            "fivegate-api": {"API_TOKEN": "PASSWORD" * 3},
            "fivegate-systems": {"CMMS_URL": cmms.url},
        }

        def pod(kind, name, suffix=""):
            spec = rendered[kind, name]["spec"]
            return Pod(
                name + suffix, spec.get("template", {}).get("spec", spec), deployment.root, secrets, folder
            )

        setup = pod("Job", "fivegate-setup")
        assert setup.run_to_its_end() == 0, setup.log
        workers = {role: pod("StatefulSet", f"fivegate-{role}", "-0") for role in ROLES}
        oauth = {
            "sasl.mechanism": "OAUTHBEARER",
            "sasl.oauthbearer.method": "oidc",
            "sasl.oauthbearer.token.endpoint.url": stack.enter_context(token_endpoint()),
            "sasl.oauthbearer.client.id": "fivegate-evidence",
            "sasl.oauthbearer.client.secret": password("fivegate-evidence"),
            "sasl.password": "",
        }
        processes = []
        for role, worker in workers.items():
            process = worker.start(
                *worker.spec["containers"], **variables(oauth if role == "evidence" else {})
            )
            processes.append(process)
            stack.callback(process.wait, PATIENCE_SECONDS)
        stack.callback(lambda: [process.terminate() for process in processes])
        for worker, process in zip(workers.values(), processes, strict=True):
            eventually(
                lambda it=worker, its=process: (
                    re.search("Reading|The API is at", it.log) or its.poll() is not None
                ),
                worker.name,
            )
            assert process.poll() is None, worker.log
        yield SimpleNamespace(
            kafka=kafka,
            deployment=deployment,
            cmms=cmms,
            workers=workers,
            pod=pod,
            console=console["url"],
            api=f"http://127.0.0.1:{values['api']['port']}",
        )


def cluster_as(site, user, **changes):
    kafka = KafkaSettings(prefix=site.deployment.prefix, client=site.kafka.client(user) | changes)
    return Cluster(site.kafka.address, Settings(kafka=kafka))


def writable(site, user, topics):
    """Those of the topics that take this user's write."""
    producer, reports = Producer(site.kafka.config(user)), {}
    for topic in topics:
        name = site.deployment.prefix + topic
        producer.produce(
            name, b"{}", b"key", on_delivery=lambda error, _, it=topic: reports.update({it: error})
        )
    assert producer.flush(PATIENCE_SECONDS) == 0
    assert {error.code() for error in reports.values() if error} <= {KafkaError.TOPIC_AUTHORIZATION_FAILED}
    return {topic for topic in topics if reports[topic] is None}


def test_every_case_of_the_example_gets_its_outcome(site):
    generated = list(cases.generate(len(cases.CASES), 1, datetime.now(UTC), 1.0, cases.CASES))
    site.deployment.send(submission for submission, _ in generated)
    outcomes = site.deployment.wait_for(len(generated))
    assert sorted(each["outcome"] for each in outcomes) == sorted(it["outcome"] for _, it in generated)
    assert {each["outcome"] for each in outcomes} == set(OUTCOMES) - {"indeterminate_effect"}
    accepted = [each["receipt"]["id"] for each in outcomes if each["outcome"] == "accepted"]
    assert sorted(accepted) == sorted(order["id"] for order in site.cmms.orders)


def test_the_reconciler_can_release_a_key_and_replay_what_an_operator_approves(site):
    deployment = site.deployment
    site.cmms.fault = lambda _: 422
    assert deployment.judged([drafted("refused")])[0]["outcome"] == "rejected_effect"
    site.cmms.fault = lambda _: None
    assert deployment.judged([drafted("refused")])[0]["outcome"] == "accepted"

    assert (
        deployment.judged([drafted("held", lambda it: it.shutdown("technician"))])[0]["outcome"] == "review"
    )

    def request():
        waiting = map(json.loads, deployment.command("review", "list", "--json").stdout.splitlines())
        return next((each["id"] for each in waiting if each["intent"] == "held"), None)

    before = len(deployment.outcomes)
    deployment.command("review", "approve", eventually(request), "--as", "super-1", "--reason", "agreed")
    assert deployment.wait_for(before + 1)[before]["outcome"] == "accepted"


def test_a_topic_of_the_users_own_is_read(site):
    before, producer = len(site.deployment.poll()), Producer(site.kafka.config("admin"))
    producer.produce(OWN_INPUT, json.dumps(drafted("own")))
    producer.flush(PATIENCE_SECONDS)
    outcome = site.deployment.wait_for(before + 1)[before]
    assert (outcome["outcome"], outcome["origin"]["topic"]) == ("accepted", OWN_INPUT)
    assert site.deployment.status()["inputs"][OWN_INPUT] == {"workers": 1, "lag": 0}


def test_the_clients_work_with_their_acls(site):
    def settings(user):
        kafka = {"servers": site.kafka.address, "prefix": site.deployment.prefix}
        return {"kafka": kafka | {"client": site.kafka.client(user)}}

    def submit(producer, intent):
        fields = drafted(intent)
        return producer.submit(fields.pop("output"), **fields)

    with clients.Producer(settings("orders"), outcomes=False) as producer:
        submit(producer, "unheard")
    with clients.Producer(settings("planner")) as producer:
        assert submit(producer, "heard").outcome(PATIENCE_SECONDS).outcome == "accepted"
    wanted = {"heard", "unheard"}
    with clients.Subscriber(
        "maintenance-triage", ">=1,<2", dict, group="plans", deployment=settings("billing")
    ) as subscriber:
        while wanted:
            wanted.discard(subscriber.poll(PATIENCE_SECONDS).outcome.intent)


def test_the_api_works_with_its_acls_and_can_write_only_raw(site):
    headers = {"Authorization": f"Bearer {'PASSWORD' * 3}", "Prefer": "wait=100"}
    with httpx.Client(
        base_url=site.api, headers=headers, trust_env=False, timeout=PATIENCE_SECONDS
    ) as client:
        assert client.post("/v1/check", json=drafted("by-http")).json()["outcome"] == "accepted"
        sent = client.post("/v1/submissions", json=drafted("by-http"))
        assert sent.json()["outcome"] == "accepted"
        assert client.get(sent.headers["Location"]).json() == sent.json()
    scrape = Scrape(http.get(f"http://127.0.0.1:{site.workers['api'].ports['metrics']}/metrics").text)
    assert scrape.values("fivegate_api_requests_total", route="submit", status="200") == [1]
    assert not writable(site, "fivegate-api", ["resubmissions", "passed.policy", "commands", "accepted"])


def test_the_operator_can_erase_and_audit(site):
    assert "Erased, as" in site.deployment.command("erase", "--person", "tech-1", "--yes").stdout
    assert "No violations" in site.deployment.command("audit").stdout


def test_a_producer_can_write_only_raw(site):
    others = [
        *list(INPUT.values())[1:],
        "resubmissions",
        "commands",
        "contracts",
        "keys",
        "cursor",
        "erasures",
        *OUTCOMES,
    ]
    assert "passed.policy" in others
    before = len(site.deployment.poll())
    assert writable(site, "orders", ["raw", *others]) == {"raw"}
    assert site.deployment.wait_for(before + 1)[before]["outcome"] == "rejected_structure"


@pytest.mark.parametrize("gate", GATES[:-1])
def test_a_gate_cannot_skip_the_next_or_change_the_rules(site, gate):
    beyond = [INPUT[later] for later in GATES[GATES.index(gate) + 2 :]]
    assert not writable(site, f"fivegate-{gate}", [*beyond, "commands", "accepted", "contracts", "keys"])


def test_a_worker_cannot_create_topics_or_fence_another_role(site):
    cluster = cluster_as(site, "fivegate-structure")
    with pytest.raises(KafkaException, match="AUTHORIZATION_FAILED"):
        cluster.admin.create_topics([NewTopic(cluster.name("new"), 1)])[cluster.name("new")].result()
    producer = cluster.producer(transactional_id=cluster.name("effect-0.fivegate-effect-0.gates"))
    with pytest.raises(KafkaException, match="TRANSACTIONAL_ID_AUTHORIZATION_FAILED"):
        producer.init_transactions(PATIENCE_SECONDS)


def test_the_probes_answer(site):
    for worker in site.workers.values():
        for probe in ("startupProbe", "livenessProbe", "readinessProbe"):
            asked = worker.spec["containers"][0][probe]["httpGet"]
            url = f"http://127.0.0.1:{worker.ports[asked['port']]}{asked['path']}"
            eventually(lambda url=url: answers(http, url), url)


def test_each_role_measures_its_lag_with_its_own_acls(site):
    for role, worker in site.workers.items():
        url = f"http://127.0.0.1:{worker.ports['metrics']}/metrics"

        def is_idle(url=url, role=role):
            scrape = Scrape(http.get(url).text)
            assert "PASSWORD" not in scrape.text
            if role == "api":
                return scrape.values("fivegate_api_open_requests") == [0]
            return scrape.values("fivegate_lag_records", gate=JOURNAL if role == "console" else role) == [0]

        eventually(is_idle, f"the lag of {role}")


def test_the_console_shows_the_journal_and_the_lag_and_can_write_no_topic(site):
    with httpx.Client(trust_env=False, follow_redirects=True, timeout=PATIENCE_SECONDS) as browser:
        browser.post(browser.get(site.console).url, data={"sub": "viewer-1"}).raise_for_status()
        wanted = (
            "schema_violation",
            *(f'"dot good"></i>{group}<' for group in (*GATES, "reconcile", JOURNAL)),
        )
        eventually(lambda: all(map(browser.get(site.console).text.__contains__, wanted)), "the overview")
    assert not writable(site, "fivegate-console", [*INPUT.values(), "resubmissions", "commands", "accepted"])


def test_the_charts_test_passes_and_skips_nothing(site):
    doctor = site.pod("Pod", "fivegate-doctor")
    assert doctor.run_to_its_end() == 0, doctor.log
    findings = [line.split()[:2] for line in doctor.log.splitlines()[:-1] if line[:1].isalpha()]
    # There is only one broker.
    assert {check for status, check in findings if status != "ok"} == {"brokers", "replication"}, doctor.log
    assert {"access", "encryption", "transactions", "database", "system"} < {check for _, check in findings}


def test_the_doctor_names_what_is_wrong_with_credentials_and_acls(site):
    (finding,) = brokers.reach(cluster_as(site, "fivegate-operator", **{"sasl.password": "WRONG"}))
    assert (finding.status, "sasl.*" in finding.remedy, "WRONG" in str(finding)) == ("failed", True, False)
    (finding,) = brokers.reach(cluster_as(site, "fivegate-operator", **{"ssl.ca.pem": ""}))
    assert (finding.status, "ssl.ca.location" in finding.remedy) == ("failed", True)

    admin = cluster_as(site, "admin")
    acls.create(
        admin, [("User:stranger", acls.Acl("Write", "topic", admin.name("passed.pol"), prefixed=True))]
    )
    (finding,) = eventually(lambda: [each for each in brokers.access(admin) if each.status == "warning"])
    assert f"User:stranger may write {admin.name('passed.policy')}" in finding.detail


def test_workers_leave_the_project_alone_and_log_no_trouble_or_password(site):
    assert not (site.deployment.root / ".fivegate").exists()
    assert (site.workers["effect"].folder / "state/workers/effect-0/keys.db").exists()
    logs = "".join(worker.log for worker in site.workers.values())
    assert not [word for word in ("PASSWORD", "uthoriz") if word in logs], logs
    assert "error" not in {json.loads(line)["level"] for line in logs.splitlines()}, logs
