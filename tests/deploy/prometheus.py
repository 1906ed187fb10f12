"""Runs a real Prometheus with the chart's alert rules."""

import json
from urllib.parse import urlencode

import urllib3

from testbed.binaries import require
from testbed.child import Child
from testbed.waiting import free_port
from tests.deploy.chart import CHART

ALERTS = CHART / "files" / "alerts.yaml"


class Prometheus:
    """Scrapes each server as a job of its own."""

    def __init__(self, folder, jobs, rules=ALERTS):
        scrapes = [
            {"job_name": job, "static_configs": [{"targets": [server.admin]}]}
            for job, server in jobs.items()
        ]
        config = {"global": {"scrape_interval": "1s", "evaluation_interval": "1s"}}
        config |= {"rule_files": [str(rules)], "scrape_configs": scrapes}
        (folder / "prometheus.yaml").write_text(json.dumps(config))
        self._address = f"127.0.0.1:{free_port()}"
        command = [
            require("prometheus"),
            f"--config.file={folder / 'prometheus.yaml'}",
            f"--storage.tsdb.path={folder / 'data'}",
            f"--web.listen-address={self._address}",
        ]
        self.process = Child(command, folder / "prometheus.log")
        self.process.start(is_ready=lambda: True)

    def get(self, path, **query):
        reply = urllib3.request("GET", f"http://{self._address}/api/v1/{path}?{urlencode(query)}")
        assert reply.status == 200, self.process.log.read_text()
        return reply.json()["data"]
