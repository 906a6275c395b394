import functools
import re
import tomllib

import kubernetes_validate
import pytest
import yaml

from tickcast.daemon.config import loader

from .tools import DEPLOY, run_tool

CUSTOM_KINDS = {"PodMonitor", "PrometheusRule", "ScaledObject"}  # their schemas come with their operators


@functools.cache
def build_overlay(overlay):
    return list(yaml.safe_load_all(run_tool("kustomize", "build", DEPLOY / "kubernetes" / overlay).stdout))


def get_resource(kind, overlay="production"):
    (resource,) = (item for item in build_overlay(overlay) if item["kind"] == kind)
    return resource


def get_pod_spec(overlay="production"):
    return get_resource("StatefulSet", overlay)["spec"]["template"]["spec"]


def load_shipped_config(tmp_path):
    mounted = next(volume["configMap"]["name"] for volume in get_pod_spec()["volumes"] if "configMap" in volume)
    (files,) = (item["data"] for item in build_overlay("production") if item["metadata"]["name"] == mounted)
    return loader.parse_config(tomllib.loads(files["tickcast.toml"]), tmp_path)


@pytest.mark.parametrize("version", ["1.31", "1.37"])
@pytest.mark.parametrize("overlay", ["base", "production", "gpu"])
def test_resources_match_the_strict_schemas(overlay, version):
    standard = [item for item in build_overlay(overlay) if item["kind"] not in CUSTOM_KINDS]
    assert len(standard) >= 5
    for resource in standard:
        assert kubernetes_validate.validate(resource, version, strict=True) == version


def test_the_schemas_reject_a_misspelt_field():
    budget = get_resource("PodDisruptionBudget") | {"spec": {"maxUnavailible": 1}}
    with pytest.raises(kubernetes_validate.ValidationError):
        kubernetes_validate.validate(budget, "1.37", strict=True)


def test_all_selectors_match_the_pods():
    labels = get_resource("StatefulSet")["spec"]["template"]["metadata"]["labels"]
    assert get_resource("Service")["spec"]["selector"] == labels
    for kind in ("StatefulSet", "PodDisruptionBudget", "PodMonitor"):
        assert get_resource(kind)["spec"]["selector"]["matchLabels"] == labels


def test_probes_and_scrapes_reach_the_daemon_with_its_token(tmp_path):
    (container,), (endpoint,) = get_pod_spec()["containers"], get_resource("PodMonitor")["spec"]["podMetricsEndpoints"]
    (port,) = container["ports"]
    assert load_shipped_config(tmp_path).listen == ("0.0.0.0", port["containerPort"])
    probes = [container[f"{name}Probe"]["httpGet"] for name in ("startup", "liveness", "readiness")]
    assert [probe["path"] for probe in probes] == ["/healthz", "/healthz", "/readyz"]
    assert {probe["port"] for probe in (*probes, endpoint)} == {port["name"]}
    (token,) = (
        variable["valueFrom"]["secretKeyRef"] for variable in container["env"] if variable["name"] == "TICKCAST_TOKEN"
    )
    assert endpoint["authorization"]["credentials"] == token


def test_the_pod_mounts_what_the_image_writes_to():
    image = (DEPLOY / "container/Dockerfile").read_text()
    mounts = {mount["mountPath"]: mount["name"] for mount in get_pod_spec()["containers"][0]["volumeMounts"]}
    assert mounts[re.search(r"TICKCAST_STATE=(\S+)", image)[1]] == "state"
    assert mounts[re.search(r"NUMBA_CACHE_DIR=(\S+)", image)[1]] == "kernels"
    assert get_resource("PersistentVolumeClaim")["spec"]["accessModes"] == ["ReadWriteMany"]
    assert "\nUSER {runAsUser}:{runAsGroup}\n".format(**get_pod_spec()["securityContext"]) in image


def test_scaling_follows_the_lag_of_each_streams_group(tmp_path):
    shipped = load_shipped_config(tmp_path)
    triggers = [trigger["metadata"] for trigger in get_resource("ScaledObject")["spec"]["triggers"]]
    assert [(trigger["bootstrapServers"], trigger["consumerGroup"], trigger["topic"]) for trigger in triggers] == [
        (shipped.kafka.bootstrap_servers, f"{shipped.kafka.group}.{stream.name}", stream.source.target)
        for stream in shipped.streams
    ]
    assert "replicas" not in get_resource("StatefulSet")["spec"]


def test_the_gpu_overlay_uses_the_cuda_image_and_a_gpu():
    (container,) = get_pod_spec("gpu")["containers"]
    assert container["image"] == "tickcast:cuda"
    assert container["resources"]["limits"]["nvidia.com/gpu"] == 1


def test_the_operators_rules_are_the_tested_ones():
    tested = yaml.safe_load((DEPLOY / "prometheus/rules.yaml").read_text())
    assert get_resource("PrometheusRule")["spec"] == tested, "run make deploy/kubernetes/monitoring/rules.yaml"


@pytest.mark.parametrize("kind", ["PodMonitor", "PrometheusRule"])
def test_kube_prometheus_stack_selects_the_monitoring_resources(kind):
    assert get_resource(kind)["metadata"]["labels"]["release"] == "kube-prometheus-stack"
