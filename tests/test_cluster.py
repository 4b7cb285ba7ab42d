"""`ray-serve.yaml` on a real local Ray cluster."""

import os
import signal
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import pytest
from ruamel.yaml import YAML

import trine
from tests.servers import eventually

os.environ |= {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}  # loopback
ray = pytest.importorskip("ray")


@pytest.fixture
def cluster(tmp_path):
    from ray import serve
    from ray.serve.context import _get_global_client
    from ray.serve.schema import ServeDeploySchema

    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    config = YAML(typ="safe").load(Path(__file__).parents[1] / "ray-serve.yaml")
    config["http_options"]["port"] = port
    config["applications"][0]["runtime_env"]["env_vars"]["TRINE_MODELS"] = str(tmp_path)
    ray.init("local", num_cpus=2, include_dashboard=False, object_store_memory=100 * 2**20)
    try:
        serve.start(http_options=config["http_options"])
        _get_global_client().deploy_apps(ServeDeploySchema(**config))
        yield f"http://127.0.0.1:{port}"
    finally:
        ray.shutdown()


def replicas():
    from ray.serve.context import _get_global_client

    app = _get_global_client().get_serve_details()["applications"].get("trine", {})
    assert app.get("status") != "DEPLOY_FAILED", app["message"]
    found = app.get("deployments", {}).get("trine", {}).get("replicas", [])
    return {each["pid"] for each in found if each["state"] == "RUNNING"}


def test_a_replica_dies_under_load_and_is_replaced(cluster):
    eventually(lambda: len(replicas()) == 2, 180)
    eventually(lambda: httpx.get(f"{cluster}/health/ready").is_success)
    victim, done, answers = min(replicas()), threading.Event(), []

    def traffic():
        with trine.Client(cluster) as client:
            while not done.wait(0.05):
                answers.append(
                    client.translate("The house is small.", "en", "de").translations[0].text
                )

    with ThreadPoolExecutor() as pool:
        users = [pool.submit(traffic) for _ in range(4)]
        try:
            eventually(lambda: len(answers) > 20)
            os.kill(victim, signal.SIGKILL)
            before = len(answers)
            eventually(lambda: len(replicas() - {victim}) == 2, 180)
        finally:
            done.set()
    assert [each.exception() for each in users] == [None] * 4
    assert len(answers) > before + 20 and set(answers) == {"Das Haus ist klein."}
