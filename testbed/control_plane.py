"""A real Kubernetes control plane on loopback. It has no kubelet, so nothing ever runs."""

import itertools
import secrets
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Self

import urllib3
import yaml

from testbed import binaries
from testbed.api import Api
from testbed.child import Child
from testbed.etcd import Etcd
from testbed.loopback_tls import LoopbackTls, write_private_key
from testbed.rest import ApiError
from testbed.waiting import free_port

SERVICE_CIDR = "10.96.0.0/12"

_CONTROLLERS = (
    "cronjob",
    "daemonset",
    "deployment",
    "garbagecollector",
    "job",
    "namespace",
    "replicaset",
    "replicationcontroller",
    "statefulset",
)


class ControlPlane:
    """etcd and kube-apiserver, for the length of a `with` block.

    `controllers` adds the workload controllers and the garbage collector, which deletes objects
    with dangling references. `state` is a folder from `save_state` to start from.
    """

    def __init__(
        self,
        *,
        controllers: bool = False,
        state: Path | None = None,
        api_server_flags: Sequence[str] = (),
    ) -> None:
        self.port = free_port()
        self.url = f"https://127.0.0.1:{self.port}"
        self.admin_token = secrets.token_hex(16)
        self._wants_controllers = controllers
        self._initial_state = state
        self._api_server_flags = api_server_flags
        self._serial_numbers = itertools.count()

    def __enter__(self) -> Self:
        with ExitStack() as cleanup:
            self.folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="plane-")))
            self.tls = LoopbackTls(self.folder)
            self.api = Api(self.url, self.tls.ca, self.admin_token)
            cleanup.callback(self.api.close)
            self.etcd = Etcd(self.folder)
            self.api_server = self._new_api_server()
            self._controllers = self._new_controller_manager() if self._wants_controllers else None
            cleanup.callback(self._kill_all)
            self._start_all(self._initial_state)
            self._cleanup = cleanup.pop_all()
        return self

    def __exit__(self, *exception: object) -> None:
        self._cleanup.close()

    def kill_api_server(self) -> None:
        """End it as a crash would, with no goodbye to its watchers."""
        self.api_server.kill()
        self.api.close()

    def start_api_server(self) -> None:
        """Start it on the same port, and wait until it is ready."""
        self.api_server.start(self._api_server_is_ready)

    def restart_api_server(self) -> None:
        self.kill_api_server()
        self.start_api_server()

    def save_state(self, destination: Path | None = None) -> Path:
        """Copy etcd's data to a new folder, without disturbing any client."""
        destination = destination or self._new_path("state")
        self.etcd.save(destination)
        return destination

    def restore_state(self, state: Path) -> None:
        """Restart everything from a saved state, so that resource versions go backwards."""
        self._kill_all()
        self._start_all(state)

    def context(
        self,
        *,
        token: str | None = None,
        user: Mapping[str, Any] | None = None,
        server: str | None = None,
        namespace: str | None = None,
    ) -> dict[str, Any]:
        """Describe one context for `write_kubeconfig`: by default the admin, on this server."""
        cluster = {"server": server or self.url}
        if cluster["server"].startswith("https:"):
            cluster["certificate-authority"] = str(self.tls.ca)
        credentials = {"token": token or self.admin_token} if user is None else dict(user)
        return {"cluster": cluster, "user": credentials, "namespace": namespace}

    def kubeconfig(self, **context: Any) -> Path:
        """Write a kubeconfig with one context. Takes the arguments of `context`."""
        return self.write_kubeconfig({"test": self.context(**context)})

    def write_kubeconfig(self, contexts: Mapping[str, Mapping[str, Any]]) -> Path:
        """Write contexts, of this plane or others, by name. The first is the current one."""
        config: dict[str, Any] = {"apiVersion": "v1", "kind": "Config"}
        config |= {"current-context": next(iter(contexts)), "clusters": [], "users": []}
        config["contexts"] = []
        for name, context in contexts.items():
            links = {"cluster": name, "user": name}
            if context["namespace"]:
                links["namespace"] = context["namespace"]
            config["clusters"].append({"name": name, "cluster": context["cluster"]})
            config["users"].append({"name": name, "user": context["user"]})
            config["contexts"].append({"name": name, "context": links})
        path = self._new_path("kubeconfig")
        path.write_text(yaml.safe_dump(config))
        return path

    def _new_path(self, stem: str) -> Path:
        return self.folder / f"{stem}-{next(self._serial_numbers)}"

    def _start_all(self, state: Path | None) -> None:
        self.etcd.start(state)
        self.start_api_server()
        if self._controllers:
            # It has no port to ask, and catches up with whatever is created meanwhile.
            self._controllers.start(is_ready=lambda: True)

    def _kill_all(self) -> None:
        if self._controllers:
            self._controllers.kill()
        self.kill_api_server()
        self.etcd.process.kill()

    def _api_server_is_ready(self) -> bool:
        try:
            self.api.request("GET", "/readyz", timeout=5)
            # Once this exists, so do the default namespace and the range for ClusterIPs.
            self.api.request("GET", "/api/v1/namespaces/default/services/kubernetes", timeout=5)
        except (ApiError, urllib3.exceptions.HTTPError):
            return False
        return True

    def _new_api_server(self) -> Child:
        tokens = self.folder / "tokens.csv"
        tokens.write_text(f"{self.admin_token},admin,admin,system:masters\n")
        signing_key = self.folder / "service-accounts.key"
        write_private_key(signing_key)
        command = [
            binaries.find("kube-apiserver"),
            f"--etcd-servers={self.etcd.url}",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            f"--secure-port={self.port}",
            f"--tls-cert-file={self.tls.cert}",
            f"--tls-private-key-file={self.tls.key}",
            f"--client-ca-file={self.tls.ca}",
            f"--token-auth-file={tokens}",
            "--authorization-mode=RBAC",
            f"--service-account-issuer={self.url}",
            f"--service-account-key-file={signing_key}",
            f"--service-account-signing-key-file={signing_key}",
            f"--service-cluster-ip-range={SERVICE_CIDR}",
            # The reconciler refuses a loopback address.
            "--endpoint-reconciler-type=none",
            # Nothing here creates default service accounts or lifts a new node's taint.
            "--disable-admission-plugins=ServiceAccount,TaintNodesByCondition",
            *self._api_server_flags,
        ]
        return Child(command, self.folder / "kube-apiserver.log")

    def _new_controller_manager(self) -> Child:
        command = [
            binaries.find("kube-controller-manager"),
            f"--kubeconfig={self.kubeconfig()}",
            f"--controllers={','.join(_CONTROLLERS)}",
            "--secure-port=0",
            "--leader-elect=false",
            "--kube-api-qps=500",
            "--kube-api-burst=500",
        ]
        return Child(command, self.folder / "kube-controller-manager.log")
