"""Which clusters to watch, going by the options. Light to import, so credentials load early."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from resolver.core.errors import InputError
from resolver.core.time.history import DEFAULT_MAX_HISTORY, DEFAULT_RETENTION
from resolver.sources.kube.credentials import Credentials, default_kubeconfig

_NAMESPACE = re.compile(r"[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?")


@dataclass(frozen=True)
class Targets:
    """The clusters to watch, and what to keep of each."""

    credentials: dict[str, Credentials]
    """By cluster name. An empty name stands for that of the kubeconfig's current context."""
    folder: Path | None = None
    """Each file in it is the kubeconfig of one more cluster."""
    namespaces: tuple[str, ...] = ()
    retention: float = DEFAULT_RETENTION
    max_history: int = DEFAULT_MAX_HISTORY

    def close(self) -> None:
        for credentials in self.credentials.values():
            credentials.close()


def find_targets(
    kubeconfig: str = "",
    contexts: tuple[str, ...] = (),
    namespaces: tuple[str, ...] = (),
    cluster_name: str = "",
    retention: float = DEFAULT_RETENTION,
    max_history: int = DEFAULT_MAX_HISTORY,
) -> Targets:
    for namespace in namespaces:
        if not _NAMESPACE.fullmatch(namespace):
            raise InputError(f"--namespace {namespace!r} is not a valid namespace name")
    contexts = tuple(dict.fromkeys(contexts))
    folder = Path(kubeconfig) if os.path.isdir(kubeconfig) else None
    if folder and contexts:
        raise InputError("--context does not go with a folder: each file's current one is used")
    if cluster_name and (folder or len(contexts) > 1):
        raise InputError("--cluster-name is for one cluster; several take their contexts' names")
    paths = kubeconfig or default_kubeconfig(for_context=bool(contexts))
    credentials = {
        cluster_name or context: Credentials(paths, context)
        for context in (() if folder else contexts or ("",))
    }
    return Targets(credentials, folder, namespaces, retention, max_history)
