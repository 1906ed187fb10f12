import subprocess

import pytest
import yaml

from testbed.binaries import require
from testbed.server import environment, run_cli

IP = "10.1.0.1"
_PROXY_VARIABLES = ("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY")


class Readers:
    """Reads one pod with the real kubectl and with `resolver lookup`, from one kubeconfig."""

    def __init__(self, plane, namespace, folder):
        self._plane, self._namespace, self._folder = plane, namespace, folder
        self._kubectl = require("kubectl")

    def write(self, user=None, name="config", **cluster):
        """Writes a kubeconfig. Underscores in the cluster's settings stand for hyphens."""
        config = yaml.safe_load(self._plane.kubeconfig(user=user).read_text())
        settings = {key.replace("_", "-"): value for key, value in cluster.items()}
        config["clusters"][0]["cluster"].update(settings)
        (self._folder / name).write_text(yaml.safe_dump(config))
        return self._folder / name

    def kubectl(self, kubeconfig, **env):
        """Empty if it got the pod, and otherwise its complaint."""
        path = f"/api/v1/namespaces/{self._namespace}/pods"
        done = subprocess.run(
            [self._kubectl, "--cache-dir", self._folder / ".cache", "get", "--raw", path],
            env=environment({"KUBECONFIG": str(kubeconfig), **env}),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=60,
        )
        return "" if IP in done.stdout else done.stderr or "no pod"

    def resolver(self, kubeconfig, **env):
        done = run_cli("lookup", IP, "-n", self._namespace, "--kubeconfig", kubeconfig, env=env)
        return "" if "Pod/a" in done.stdout else done.stderr or "no pod"

    def assert_both_read(self, kubeconfig, **env):
        assert (self.kubectl(kubeconfig, **env), self.resolver(kubeconfig, **env)) == ("", "")


@pytest.fixture(autouse=True)
def no_inherited_proxy(monkeypatch):
    for name in _PROXY_VARIABLES:
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.lower(), raising=False)


@pytest.fixture
def readers(plane, pods, tmp_path):
    pods.create("a", IP)
    return Readers(plane, pods.namespace, tmp_path)
