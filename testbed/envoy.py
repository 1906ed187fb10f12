"""Runs the shipped Envoy recipes, with only their ports changed."""

import http.client
import json
import re
import uuid
from contextlib import closing
from pathlib import Path

import yaml
from prometheus_client.parser import text_string_to_metric_families

from testbed.child import Child
from testbed.waiting import eventually, free_port

EXAMPLES = Path(__file__).parents[1] / "examples" / "envoy"
RECIPES = ("per-connection", "per-request", "upstream")
OLDEST_ENVOY = "1.36.2"
"""The first release on PyPI of the oldest version that the recipes support."""
FRONTEND, GATEWAY, BACKEND, STRANGER = (f"127.0.0.{n}" for n in (11, 12, 13, 99))


def example(name, ports):
    text = (EXAMPLES / f"{name}.yaml").read_text()
    return re.sub(r"(?<=: )\d{4,5}\b", lambda port: str(ports.get(int(port[0]), port[0])), text)


def listener(config):
    return config["static_resources"]["listeners"][0]


def network_filters(config):
    return listener(config)["filter_chains"][0]["filters"]


def http_filters(config):
    return network_filters(config)[-1]["typed_config"]["http_filters"]


def add_counter(recipe, config):
    access_log = network_filters(config)[-1]["typed_config"]["access_log"]
    access_log += yaml.safe_load(example("counter", {}))[recipe]


class Proxy:
    """Runs a recipe in the Envoy at `program`. `edit` may change the parsed configuration."""

    def __init__(self, program, recipe, folder, resolver_port, backend_port, edit=None):
        self.port, self._admin = free_port(), free_port()
        ports = {10000: self.port, 9901: self._admin, 50051: resolver_port, 8080: backend_port}
        text = example(recipe, ports)
        if edit:
            edit(config := yaml.safe_load(text))
            text = yaml.safe_dump(config)
        path = folder / f"{uuid.uuid4().hex}.yaml"
        path.write_text(text)
        options = "--concurrency 1 --disable-hot-restart --file-flush-interval-msec 10 -l error"
        command = [program, "-c", path, *options.split()]
        self._child = Child(command, path.with_suffix(".log"))
        self._lines_read = 0

    def __enter__(self):
        self._child.start(self._is_live, timeout=30)
        return self

    def __exit__(self, *_):
        self._child.kill()
        print(self._child.log.read_text())

    def connect(self, source=FRONTEND):
        return closing(http.client.HTTPConnection(GATEWAY, self.port, 20, (source, 0)))

    def get(self, source=FRONTEND, headers=None):
        """The access log's line for one request on a new connection, without its empty fields."""
        with self.connect(source) as connection:
            connection.request("GET", "/", headers=headers or {})
            connection.getresponse().read()
        return self.next_line()

    def next_line(self):
        def lines():
            complete = self._child.log.read_text().split("\n")[:-1]
            return [line for line in complete if line.startswith("{")][self._lines_read :]

        line = json.loads(eventually(lines)[0])
        self._lines_read += 1
        return {key: value for key, value in line.items() if value}

    def metric(self, name, **labels):
        return sum(
            sample.value
            for family in text_string_to_metric_families(self.admin("/stats/prometheus?usedonly"))
            for sample in family.samples
            if sample.name == name and labels.items() <= sample.labels.items()
        )

    def await_resolver(self, healthy):
        name, cluster = "envoy_cluster_membership_healthy", "workload-resolver"
        eventually(lambda: self.metric(name, envoy_cluster_name=cluster) == healthy, 30)

    def admin(self, path):
        with closing(http.client.HTTPConnection("127.0.0.1", self._admin, 10)) as connection:
            connection.request("GET", path)
            return connection.getresponse().read().decode()

    def _is_live(self):
        try:
            return self.admin("/ready") == "LIVE\n"
        except OSError:
            return False
