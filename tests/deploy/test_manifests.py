"""Compose and kustomize accept the files, and what they render is what the daemon accepts."""

import json
import re
import tomllib
from pathlib import Path, PurePosixPath

import pytest
from msgspec.structs import fields

from streamnb.config import Config, parse_config
from tests.deploy.support import DEPLOY, read_yaml, run_tool
from tests.support import ROOT, run_cli


@pytest.fixture(scope="module")
def services():
    rendered = run_tool("docker-compose", "-f", DEPLOY / "compose.yaml", "config", "--format", "json")
    return json.loads(rendered)["services"]


@pytest.fixture(scope="module")
def known_variables():
    flags = re.findall(r"^  --([a-z-]+)", run_cli("run", "--help").stdout, re.MULTILINE)
    tables = [table for table in fields(Config) if table.name != "fields"]
    keys = [f"{table.name}_{key.name}" for table in tables for key in fields(table.type)]
    return {f"STREAMNB_{name}".upper().replace("-", "_") for name in flags + keys}


def test_compose_publishes_ports_on_loopback_only(services):
    ports = [port for service in services.values() for port in service.get("ports", ())]
    assert {port["host_ip"] for port in ports} == {"127.0.0.1"}


def test_compose_mounts_what_exists_and_only_to_read(services):
    binds = [
        each for service in services.values() for each in service.get("volumes", ()) if each["type"] == "bind"
    ]
    assert binds
    assert all(Path(bind["source"]).is_dir() and bind["read_only"] for bind in binds)


def test_compose_sets_only_variables_that_the_daemon_reads(services, known_variables):
    assert set(services["streamnb"]["environment"]) <= known_variables


def test_composes_cache_is_a_volume_on_a_folder_of_the_images_user(services):
    (path,) = [each["target"] for each in services["streamnb"]["volumes"] if each["type"] == "volume"]
    assert services["streamnb"]["environment"]["STREAMNB_CACHE"] == path
    dockerfile = (ROOT / "Dockerfile").read_text()
    user = re.search(r"^USER (\d+)", dockerfile, re.MULTILINE)[1]
    assert re.search(rf"install -d -o {user} .* {path}\n", dockerfile)


def test_compose_creates_the_topics_that_the_daemon_uses(services):
    used = re.findall(r"kafka://\S+/(\S+)", " ".join(services["streamnb"]["environment"].values()))
    created = re.search(r"for topic in (.*);", services["topics"]["command"][-1])[1].split()
    assert sorted(used) == sorted(created)


def test_prometheus_and_grafana_are_pointed_at_what_compose_runs(services):
    addresses = {
        f"{name}:{port['target']}" for name, each in services.items() for port in each.get("ports", ())
    }
    (scrape,) = read_yaml("prometheus/prometheus.yml")["scrape_configs"]
    (source,) = read_yaml("grafana/provisioning/datasources/prometheus.yaml")["datasources"]
    (provider,) = read_yaml("grafana/provisioning/dashboards/streamnb.yaml")["providers"]
    mounts = {volume["target"]: volume["source"] for volume in services["grafana"]["volumes"]}
    assert {*scrape["static_configs"][0]["targets"], source["url"].removeprefix("http://")} <= addresses
    assert Path(mounts[provider["options"]["path"]], "streamnb.json").exists()


def test_a_pod_has_a_lasting_name_and_only_known_variables(objects, pod, known_variables):
    (container,) = pod["containers"]
    own = {entry["name"]: entry for entry in container["env"]}
    shared = objects["ConfigMap", container["envFrom"][0]["configMapRef"]["name"]]["data"]
    assert own["STREAMNB_INSTANCE"]["valueFrom"] == {"fieldRef": {"fieldPath": "metadata.name"}}
    assert {*own, *shared} <= known_variables
    assert pod["enableServiceLinks"] is False


def test_a_pods_config_is_valid_and_finds_its_secrets(objects, pod):
    (container,) = pod["containers"]
    paths = {each["name"]: PurePosixPath(each["mountPath"]) for each in container["volumeMounts"]}
    mounted = {paths[volume["name"]]: volume for volume in pod["volumes"]}
    path = next(
        PurePosixPath(entry["value"]) for entry in container["env"] if entry["name"] == "STREAMNB_CONFIG"
    )
    text = objects["ConfigMap", mounted[path.parent]["configMap"]["name"]]["data"][path.name]
    config = parse_config(tomllib.loads(text))
    guide = (ROOT / "docs/deploy.md").read_text()
    for secret in map(
        PurePosixPath, (config.kafka.sasl_password_file, config.kafka.ssl_cafile, config.http.token_file)
    ):
        assert "secret" in mounted[secret.parent]
        assert f"--from-file={secret.name}" in guide


def test_a_pod_runs_as_the_images_user_and_may_write_only_its_caches(pod):
    dockerfile, (container,) = (ROOT / "Dockerfile").read_text(), pod["containers"]
    kernels, cache = [each["mountPath"] for each in container["volumeMounts"] if not each.get("readOnly")]
    assert "USER {runAsUser}:{runAsGroup}\n".format(**pod["securityContext"]) in dockerfile
    assert f"NUMBA_CACHE_DIR={kernels}/" in dockerfile
    assert {"name": "STREAMNB_CACHE", "value": cache} in container["env"]
    assert pod["securityContext"]["fsGroup"] == pod["securityContext"]["runAsGroup"]
    assert container["securityContext"]["readOnlyRootFilesystem"]


def test_the_images_lock_with_embed_has_all_of_the_plain_one():
    plain, embed = (
        set(re.findall(r"^[\w.-]+==\S+", (ROOT / name).read_text(), re.MULTILINE))
        for name in ("requirements.lock", "requirements-embed.lock")
    )
    assert plain < embed, "run `make lock`"
    assert {"onnxruntime", "tokenizers", "huggingface-hub"} <= {pin.split("==")[0] for pin in embed - plain}


def test_a_pods_cache_is_a_claim_with_room_for_the_limit(objects, pod):
    (claim,) = objects["StatefulSet", "streamnb"]["spec"]["volumeClaimTemplates"]
    (container,) = pod["containers"]
    (path,) = [
        each["mountPath"] for each in container["volumeMounts"] if each["name"] == claim["metadata"]["name"]
    ]
    assert {"name": "STREAMNB_CACHE", "value": path} in container["env"]
    limits = parse_config(tomllib.loads((DEPLOY / "kubernetes/streamnb.toml").read_text())).limits
    size_bytes = int(claim["spec"]["resources"]["requests"]["storage"].removesuffix("Gi")) * 2**30
    assert 1.1 < size_bytes / limits.remembered_disk_bytes < 1.5
