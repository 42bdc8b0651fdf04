"""The files of docs/deployment.md agree with the real service. monitoring/check.sh has the rest."""

import itertools
import json
import re
import subprocess
from pathlib import Path

import pytest
import yaml
from prometheus_client.parser import text_string_to_metric_families

from manyleaf.api.settings import Settings
from tests.api.serving import seed, serving
from tests.store.samples import fit

ROOT = Path(__file__).parents[1]


def read(path):
    return yaml.safe_load((ROOT / path).read_text())


COMPOSE = read("docker-compose.yml")
RULES = [r for group in read("monitoring/prometheus/alerts.yml")["groups"] for r in group["rules"]]
PANELS = json.loads((ROOT / "monitoring/grafana/dashboards/manyleaf.json").read_text())["panels"]
QUERIES = {rule["alert"]: rule["expr"] for rule in RULES} | {
    f"{panel['title']} {target['refId']}": target["expr"]
    for panel in PANELS
    for target in panel["targets"]
}


@pytest.fixture(scope="module")
def series(tmp_path_factory):
    """What Prometheus's key reads from a server whose model has a categorical feature."""
    models = tmp_path_factory.mktemp("monitored")
    rows = [["ab"[row % 2], row % 2 + row / 100] for row in range(100)]
    seed(models, sales=[fit({"columns": ["shop", "ices"], "rows": rows}, ["ices"])])
    with serving(models, api_key="full-key", predict_key="predict-key") as server:
        server.predict("sales", [["a"]] * 200).raise_for_status()
        answer = server.get("/metrics", headers={"Authorization": "Bearer predict-key"})
    families = text_string_to_metric_families(answer.raise_for_status().text)
    return [sample for family in families for sample in family.samples]


@pytest.mark.parametrize("title", [name for name, query in QUERIES.items() if "manyleaf_" in query])
def test_a_query_names_only_metrics_and_labels_that_the_server_exposes(series, title):
    query, labels = QUERIES[title], set()
    for name, matchers in re.findall(r"(manyleaf_\w+)(?:\{(.*?)\})?", query):
        samples = [sample for sample in series if sample.name == name]
        assert samples, name
        labels |= samples[0].labels.keys()
        for label, patterns in re.findall(r'(\w+)[=!~]+"(.*?)"', matchers):
            for pattern in patterns.split("|"):
                assert any(re.fullmatch(pattern, s.labels[label]) for s in samples), (name, pattern)
    for grouping in re.findall(r"\b(?:by|without|ignoring) \((.*?)\)", query):
        assert set(grouping.split(", ")) <= labels


def test_every_alert_has_a_rule_test_and_a_line_in_the_docs():
    cases = read("monitoring/prometheus/alerts.test.yml")["tests"]
    fired = {c["alertname"] for case in cases for c in case["alert_rule_test"] if c["exp_alerts"]}
    documented = re.findall(r"^\| `(Manyleaf\w+)`", (ROOT / "docs/deployment.md").read_text(), re.M)
    assert {rule["alert"] for rule in RULES} == fired == set(documented)


def test_panels_fill_their_rows_once_and_use_the_provisioned_source():
    cells = [
        cell
        for at in (panel["gridPos"] for panel in PANELS)
        for cell in itertools.product(
            range(at["y"], at["y"] + at["h"]), range(at["x"], at["x"] + at["w"])
        )
    ]
    assert sorted(cells) == list(itertools.product(range(len(cells) // 24), range(24)))
    [source] = read("monitoring/grafana/datasources/prometheus.yml")["datasources"]
    assert {panel["datasource"]["uid"] for panel in PANELS} == {source["uid"]}


def test_compose_sets_only_real_settings():
    settings = {f"MANYLEAF_{name.upper()}" for name in Settings.model_fields}
    for service in "manyleaf", "replica", "worker":
        names = COMPOSE["services"][service]["environment"]
        assert {name for name in names if not name.startswith("AWS_")} <= settings


def test_every_port_is_published_on_loopback():
    ports = [port for service in COMPOSE["services"].values() for port in service.get("ports", ())]
    assert {port.split(":")[0] for port in ports} == {"127.0.0.1"}


def test_prometheus_gets_the_predict_key_and_only_the_server_the_full_one():
    [scrape] = read("monitoring/prometheus/prometheus.yml")["scrape_configs"]
    [secret] = COMPOSE["services"]["prometheus"]["secrets"]
    assert scrape["authorization"] == {"credentials_file": f"/run/secrets/{secret}"}
    assert COMPOSE["secrets"] == {secret: {"environment": "MANYLEAF_PREDICT_KEY"}}
    holders = [name for name, service in COMPOSE["services"].items() if "API_KEY" in str(service)]
    assert holders == ["manyleaf", "replica"]


@pytest.mark.parametrize(("password", "output"), [("", ""), ("a $ecret", "started\n")])
def test_grafana_starts_only_with_a_password(password, output):
    *shell, script = COMPOSE["services"]["grafana"]["entrypoint"]
    script = script.replace("$$", "$").replace("exec /run.sh", "echo started")
    variables = {"GF_SECURITY_ADMIN_PASSWORD": password}
    result = subprocess.run([*shell, script], env=variables, capture_output=True, text=True)
    assert result.stdout == output
    assert ("GRAFANA_ADMIN_PASSWORD" in result.stderr) == (not password)
