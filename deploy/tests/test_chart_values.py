"""What the chart makes of its values, with no server."""

import re

import pytest
import tomllib
import yaml
from chart import CHART, decoded, helm, render
from rig.processes import REPOSITORY

REGIONS = yaml.safe_load((CHART / "examples/regions.yaml").read_text())


def test_it_lints():
    assert "0 chart(s) failed" in helm("lint", "--strict", CHART, values={})


def test_its_versions_are_godwits():
    cargo = tomllib.loads((REPOSITORY / "Cargo.toml").read_text())
    version = cargo["workspace"]["package"]["version"]
    chart = yaml.safe_load((CHART / "Chart.yaml").read_text())
    assert (chart["version"], chart["appVersion"]) == (version, version)
    for file in ("deploy/compose/compose.yaml", "docs/deployment.md"):
        named = re.findall(r"godwit[:-](\d+\.\d+\.\d+)", (REPOSITORY / file).read_text())
        assert set(named) == {version}, file


@pytest.mark.parametrize(
    ("values", "words"),
    [
        ({"coordinators": {"replicas": 3}}, "coordinators"),
        ({"coordinator": {"replicas": 2}}, "coordinator.replicas"),
        ({"store": {"url": "/mnt/shared"}}, "store.url"),
        ({"access": {"tenants": ["a.b"]}}, "access.tenants"),
        ({"access": {"admins": []}}, "access.admins"),
        ({"access": {"admins": ["kubernetes"]}}, "the bridge's own name"),
        ({"credentials": {"seed": "hunter2"}}, "credentials.seed"),
        ({"credentials": {"caKey": "key"}}, "give both or neither"),
        ({"coordinator": {"settings": {"data_dir": "/tmp"}}}, "the chart sets it"),
        ({"jobs": {"namespace": "godwit"}}, "jobs.namespace: choose one other"),
        ({"store": {"existingSecret": "absent"}}, "create it first"),
        (REGIONS, "region: set it to this release's, one of east, north, west"),
        ({**REGIONS, "region": "east"}, "the same seed"),
    ],
)
def test_a_bad_value_is_refused_by_name(values, words):
    with pytest.raises(RuntimeError, match=words):
        render(values)


def test_names_that_a_secret_cannot_have_stay_apart():
    names = ["ml_ops", "ml-ops", "ML-ops", "123"]
    objects = render({"access": {"tenants": names}}).items()
    files = [decoded(it)["client.toml"] for (_, name), it in objects if "-tenant-" in name]
    logins = [re.search(r"//tenant\.(.*?):", file)[1] for file in files]
    assert sorted(logins) == sorted(names)


def test_settings_keep_their_types():
    settings = {"feed_events": 2000000, "allow_chaos": False, "log_level": 'a="b"'}
    secret = render({"coordinator": {"settings": settings}})["Secret", "godwit-coordinator"]
    file = tomllib.loads(decoded(secret)["coordinator.toml"])
    assert repr({key: file[key] for key in settings}) == repr(settings)
    assert file["node_timeout"] == "30s"


def test_the_service_monitor_finds_every_daemon():
    objects = render({"serviceMonitor": {"enabled": True}})
    monitor = objects["ServiceMonitor", "godwit"]["spec"]
    scraped = {
        it["spec"]["selector"]["app.kubernetes.io/component"]
        for (kind, _), it in objects.items()
        if kind == "Service"
        and monitor["selector"]["matchLabels"].items() <= it["metadata"]["labels"].items()
        and monitor["endpoints"][0]["port"]
        in [port["name"] for port in it["spec"].get("ports", [])]
    }
    assert scraped == {"coordinator", "bridge"}
