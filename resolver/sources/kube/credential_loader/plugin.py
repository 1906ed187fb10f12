"""Runs a kubeconfig's credential plugin."""

import base64
from datetime import datetime
from typing import Any

import msgspec
from kubernetes.config import ConfigException
from kubernetes.config.exec_provider import ExecProvider
from kubernetes.config.kube_config import ConfigNode

from resolver.sources.kube.credential_loader.kubeconfig import ClusterEntry, Plugin
from resolver.sources.kube.credential_loader.messages import PLUGIN_FAILED, CredentialError

_PLUGIN_EXTENSION = "client.authentication.k8s.io/exec"
_MAX_MESSAGE_LENGTH = 2000


class PluginOutput(msgspec.Struct, rename="camel"):
    """A token, a certificate with its key, or both. Plugins write null or "" for the rest."""

    token: str | None = None
    client_certificate_data: str | None = None
    client_key_data: str | None = None
    expiration_timestamp: datetime | None = None

    @property
    def identity(self) -> str:
        if not self.client_certificate_data:
            return ""
        return f"{self.client_certificate_data}\n{self.client_key_data}\n"

    @property
    def expiry(self) -> float | None:
        # Go writes a time that was never set as the year 1.
        moment = self.expiration_timestamp
        return moment.timestamp() if moment and moment.year > 1 else None


def run_plugin(plugin: Plugin, cluster: ClusterEntry, authority: str) -> PluginOutput:
    """Raises `CredentialError` unless the plugin gives credentials."""
    settings = msgspec.to_builtins(plugin)
    settings["env"] = [
        {"name": each.get("name"), "value": each.get("value") or ""} for each in plugin.env or []
    ]
    cluster_info = ConfigNode("cluster", _cluster_info(cluster, authority))
    try:
        status = ExecProvider(ConfigNode("exec", settings), None, cluster_info).run()
        output = msgspec.convert(status, PluginOutput)
    except FileNotFoundError:
        raise _failure(f"{plugin.command} was not found. {plugin.install_hint or ''}") from None
    except (ConfigException, OSError, TypeError, ValueError) as error:
        raise _failure(str(error)) from None
    if bool(output.client_certificate_data) != bool(output.client_key_data):
        raise _failure("it gave only one of a certificate and its key")
    if not (output.token or output.identity):
        raise _failure("it gave neither a token nor a certificate")
    return output


def _cluster_info(cluster: ClusterEntry, authority: str) -> dict[str, Any]:
    """What `provideClusterInfo` shows the plugin. The authority is always given as data."""
    info: dict[str, Any] = msgspec.to_builtins(cluster)
    info.pop("certificate-authority", None)
    if authority:
        info["certificate-authority-data"] = base64.b64encode(authority.encode()).decode()
    for extension in info.pop("extensions", []):
        if extension.get("name") == _PLUGIN_EXTENSION:
            info["config"] = extension.get("extension")
    return info


def _failure(cause: str) -> CredentialError:
    return CredentialError(f"{PLUGIN_FAILED}: {cause[:_MAX_MESSAGE_LENGTH]}")
