"""The chart, as Helm and a real API server judge it. No pod runs here."""

from importlib.metadata import version

import pytest
import yaml

from fivegate.runtime.roles import ROLES
from fivegate.schemas.settings.api import ApiSettings
from fivegate.schemas.settings.console import ConsoleSettings

from support import ROOT
from support.kubernetes import CHART, api_server, helm, render
from support.monitoring import ALERTS, DASHBOARD
from support.waits import eventually

VALUES = yaml.safe_load((ROOT / "tests/helm/values.yaml").read_text())
EVERYTHING = VALUES | {
    "projectVolume": {"configMap": {"name": "project"}},
    "defaults": {
        "env": [{"name": "OTEL_SERVICE_NAME", "value": "gates"}],
        "podLabels": {"team": "sre"},
        "podAnnotations": {"note": "a: b"},
        "nodeSelector": {"disk": "ssd"},
        "tolerations": [{"key": "gates", "operator": "Exists"}],
        "serviceAccountName": "default",
    },
    "roles": VALUES["roles"] | {"policy": {"maxReplicas": 4, "env": [{"name": "HR_DATABASE", "value": "x"}]}},
    "autoscaling": {"prometheus": "http://prometheus.monitoring:9090"},
    "serviceMonitor": {"enabled": True, "labels": {"release": "prometheus"}},
    "prometheusRule": {"enabled": True},
    "dashboard": {"enabled": True},
    "networkPolicy": {
        "enabled": True,
        "metricsFrom": [{"namespaceSelector": {"matchLabels": {"name": "monitoring"}}}],
        "consoleFrom": [{"namespaceSelector": {"matchLabels": {"name": "ingress"}}}],
        "egress": [{"ports": [{"port": 9093}]}],
    },
}
OPERATORS_KINDS = {
    "ServiceMonitor": "monitoring.coreos.com/v1",
    "PrometheusRule": "monitoring.coreos.com/v1",
    "ScaledObject": "keda.sh/v1alpha1",
}
PODS, SETS = "/api/v1/namespaces/gates/pods", "/apis/apps/v1/namespaces/gates/statefulsets"


def pod_of(workload):
    return workload["spec"].get("template", workload)


def variables(workload):
    return {each["name"]: each.get("value") for each in pod_of(workload)["spec"]["containers"][0]["env"]}


def create(api, path, **document):
    api.post(path, json=document).raise_for_status()


def define(api, kind, api_version):
    """By name only: the operators' own schemas are not at hand."""
    (group, its_version), plural = api_version.split("/"), kind.lower() + "s"
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    spec = {
        "group": group,
        "scope": "Namespaced",
        "names": {"kind": kind, "plural": plural},
        "versions": [{"name": its_version, "served": True, "storage": True, "schema": schema}],
    }
    path = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
    create(api, path, metadata={"name": f"{plural}.{group}"}, spec=spec)
    eventually(lambda: api.get(f"/apis/{api_version}/{plural}").is_success)


@pytest.fixture
def api(services, tmp_path):
    with api_server(tmp_path) as client:
        yield client


def test_it_installs_and_upgrades_under_the_restricted_level(api, tmp_path):
    helm("lint", "--strict", CHART, values=EVERYTHING)
    levels = {f"pod-security.kubernetes.io/{mode}": "restricted" for mode in ("enforce", "warn")}
    create(api, "/api/v1/namespaces", metadata={"name": "gates", "labels": levels})
    create(api, "/api/v1/namespaces/gates/serviceaccounts", metadata={"name": "default"})
    for kind, api_version in OPERATORS_KINDS.items():
        define(api, kind, api_version)
    release = "fivegate", CHART, "--namespace", "gates", "--no-hooks", "--kubeconfig", tmp_path / "kubeconfig"

    assert "Warning" not in helm("install", *release, values=VALUES).stderr
    changed = EVERYTHING | {"image": VALUES["image"] | {"tag": "2"}}
    assert "Warning" not in helm("upgrade", *release, values=changed).stderr
    sets = api.get(SETS).json()["items"]
    assert {each["metadata"]["name"] for each in sets} == {f"fivegate-{role}" for role in ROLES}
    assert {each["spec"]["template"]["spec"]["containers"][0]["image"][-2:] for each in sets} == {":2"}

    # The level is enforced only on pods, and no controller is here to make them. Hooks would never end.
    rendered, strictly = render(EVERYTHING), "?dryRun=All&fieldValidation=Strict"
    job, doctor = rendered["Job", "fivegate-setup"], rendered["Pod", "fivegate-doctor"]
    create(api, f"/apis/batch/v1/namespaces/gates/jobs{strictly}", **job)
    for workload in (*sets, job, doctor):
        spec = pod_of(workload)["spec"]
        for claim in workload["spec"].get("volumeClaimTemplates", ()):
            spec["volumes"].append({**claim["metadata"], "persistentVolumeClaim": {"claimName": "it"}})
        create(api, PODS + strictly, metadata={"name": "it"}, spec=spec)
    doctor["spec"]["containers"][0]["securityContext"]["allowPrivilegeEscalation"] = True
    assert "violates PodSecurity" in api.post(PODS + strictly, json=doctor).text


@pytest.mark.parametrize(("values", "id"), [({}, 10001), ({"clusterChoosesIds": True}, None)])
def test_the_ids_can_be_left_to_the_cluster(values, id):
    workloads = [
        each for (kind, _), each in render(VALUES | values).items() if kind in ("StatefulSet", "Job", "Pod")
    ]
    contexts = [pod_of(each)["spec"]["securityContext"] for each in workloads]
    assert {it.get(name) for it in contexts for name in ("runAsUser", "runAsGroup", "fsGroup")} == {id}
    assert all(it["runAsNonRoot"] for it in contexts)


def test_each_role_gets_only_its_own_settings_and_secrets():
    client = {"client": {"metadata.max.age.ms": 3_000_000, "socket.keepalive.enable": True}}
    rendered = render(EVERYTHING | {"kafka": VALUES["kafka"] | client})
    sets = {role: rendered["StatefulSet", f"fivegate-{role}"] for role in ROLES}
    assert {role for role in ROLES if "fivegate-systems" in str(sets[role])} == {"reconcile"}
    assert {role for role in ROLES if "fivegate-database" not in str(sets[role])} == {"structure", "effect"}
    assert {role for role in ROLES if "'secretRef': {'name': 'fivegate-console'}" in str(sets[role])} == {
        "console"
    }
    assert {role for role in ROLES if "'secretRef': {'name': 'fivegate-api'}" in str(sets[role])} == {"api"}
    assert {role for role in ROLES if "HR_DATABASE" in variables(sets[role])} == {"policy"}
    assert {role for role in ROLES if "volumeClaimTemplates" in sets[role]["spec"]} == {"effect"}
    # KEDA owns this number.
    assert {role for role in ROLES if "replicas" not in sets[role]["spec"]} == {"policy"}
    assert variables(sets["policy"]).items() >= {
        ("OTEL_SERVICE_NAME", "gates"),
        ("FIVEGATE_KAFKA_CLIENT_METADATA_MAX_AGE_MS", "3000000"),
        ("FIVEGATE_KAFKA_CLIENT_SOCKET_KEEPALIVE_ENABLE", "true"),
    }


@pytest.mark.parametrize(("role", "port"), [("console", ConsoleSettings().port), ("api", ApiSettings().port)])
def test_an_ingress_leads_to_its_role_alone_which_is_off_by_default(role, port):
    rendered = render(VALUES | {"api": {"ingress": {"enabled": True, "host": "api.example.com"}}})
    (rule,) = rendered["Ingress", f"fivegate-{role}"]["spec"]["rules"]
    backend = rule["http"]["paths"][0]["backend"]["service"]
    service = rendered["Service", backend["name"]]["spec"]
    pods = [pod_of(each) for (kind, _), each in rendered.items() if kind == "StatefulSet"]
    (pod,) = (each for each in pods if service["selector"].items() <= each["metadata"]["labels"].items())
    (target,) = (each["targetPort"] for each in service["ports"] if each["name"] == backend["port"]["name"])
    assert {"name": target, "containerPort": port} in pod["spec"]["containers"][0]["ports"]
    assert not [name for _, name in render(VALUES | {"roles": {}, "console": {}}) if role in name]


def test_it_carries_the_rules_and_the_dashboard_unchanged():
    rendered = render(EVERYTHING)
    assert rendered["PrometheusRule", "fivegate"]["spec"] == yaml.safe_load(ALERTS.read_text())
    assert rendered["ConfigMap", "fivegate-dashboard"]["data"] == {"fivegate.json": DASHBOARD.read_text()}


def test_long_release_names_stay_apart_and_short_enough():
    names = [{name for _, name in render(VALUES, "a" * 52 + last)} for last in "xy"]
    assert not names[0] & names[1]
    assert max(map(len, names[0])) <= 52


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"kafka": {}}, "/kafka/servers"),
        ({"roles": {"polcy": {}}}, "polcy"),
        ({"roles": {"policy": {"replica": 2}}}, "replica"),
        ({"roles": {"api": {"replicas": 1, "maxReplicas": 2}}, "console": {}}, "no lag to scale on"),
        ({"database": {}}, "set database.secret"),
        ({"roles": {"policy": {"maxReplicas": 2}}, "console": {}}, "autoscaling.prometheus"),
        ({"roles": {}}, "console.ingress needs roles.console.replicas"),
        ({"console": {"ingress": {"enabled": True}}}, "console.ingress needs a host"),
        ({"kafka": {"servers": "k:1", "client": {"sasl.password": "x"}}}, "kafka.clientFromSecret"),
    ],
)
def test_a_mistake_in_the_values_is_named(change, message):
    assert message in helm("template", CHART, values=VALUES | change, status=1).stderr


def test_the_chart_is_of_this_release():
    assert yaml.safe_load((CHART / "Chart.yaml").read_text())["appVersion"] == version("fivegate")


def test_the_docs_show_these_values():
    example = (ROOT / "tests/helm/values.yaml").read_text().partition("\n")[2]
    assert example in (ROOT / "docs/guides/deployment.md").read_text()
