"""Finds one context's cluster and user in kubeconfig files, by kubectl's rules for merging."""

import os
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import msgspec
import yaml

from resolver.sources.kube.credential_loader.messages import CredentialError

T = TypeVar("T")


class ClusterEntry(msgspec.Struct, rename="kebab", omit_defaults=True):
    """An item of a kubeconfig's `clusters`."""

    server: str = ""
    tls_server_name: str = ""
    insecure_skip_tls_verify: bool = False
    certificate_authority: str = ""
    certificate_authority_data: str = ""
    proxy_url: str = ""
    disable_compression: bool = False
    extensions: list[dict[str, Any]] = []


class Plugin(msgspec.Struct, rename="camel"):
    """A user's `exec`: a program that prints credentials."""

    command: str
    api_version: str
    args: list[str] | None = None
    env: list[dict[str, str | None]] | None = None
    install_hint: str | None = None
    provide_cluster_info: bool | None = None


class AuthProvider(msgspec.Struct, omit_defaults=True):
    """A user's `auth-provider`."""

    name: str
    config: dict[str, str | None] | None = None


class User(msgspec.Struct, rename="kebab", omit_defaults=True):
    """An item of a kubeconfig's `users`."""

    token: str = ""
    token_file: str = msgspec.field(default="", name="tokenFile")
    username: str = ""
    password: str = ""
    client_certificate: str = ""
    client_certificate_data: str = ""
    client_key: str = ""
    client_key_data: str = ""
    exec: Plugin | None = None
    auth_provider: AuthProvider | None = None
    as_user: str = msgspec.field(default="", name="as")
    as_uid: str = ""
    as_groups: list[str] = []
    as_user_extra: dict[str, list[str] | None] = {}


class Context(NamedTuple):
    """A context with its cluster and its user. The paths in them are absolute."""

    name: str
    cluster: ClusterEntry
    user: User
    user_name: str
    user_file: Path
    """The file that defines the user."""


class _Links(msgspec.Struct):
    cluster: str = ""
    user: str = ""


class _Loader(yaml.CSafeLoader):
    """For kubectl, a value that looks like a date is text."""


yaml.add_constructor("tag:yaml.org,2002:timestamp", lambda _, node: node.value, _Loader)


def parse(content: bytes) -> dict[str, Any]:
    """Like kubectl, reads only the first document, and takes an empty file for an empty config."""
    document = next(iter(yaml.load_all(content, _Loader)), None) or {}
    if not isinstance(document, dict):
        raise CredentialError("not a kubeconfig", permanent=True)
    return document


def entries(document: dict[str, Any], kind: str) -> dict[str, Any]:
    """The items of a file's `clusters`, `users` or `contexts`, by name. `kind` is singular."""
    found: dict[str, Any] = {}
    for item in document.get(f"{kind}s") or []:
        found.setdefault(str(item.get("name") or ""), item)
    return found


def read_context(paths: str, name: str) -> Context:
    """The first file that defines a name, or the current context, decides it."""
    files = _read_files(paths)
    current = (document.get("current-context") for document in files.values())
    name = name or str(next(filter(None, current), ""))
    known = [each for document in files.values() for each in entries(document, "context")]
    if name not in known:
        problem = f"no context {name!r}" if name else "no current context"
        choices = ", ".join(dict.fromkeys(known)) or "nothing"
        raise CredentialError(f"{problem}; --context can be: {choices}", permanent=True)

    links, _ = _find(files, "context", name, _Links)
    cluster, cluster_file = _find(files, "cluster", links.cluster, ClusterEntry)
    if not cluster.server.lower().startswith(("https://", "http://")):
        problem = f"the cluster of context {name!r} has no server that starts with https://"
        raise CredentialError(problem, permanent=True)
    # A server without TLS, such as `kubectl proxy`, needs no user.
    needs_user = bool(links.user) and cluster.server.lower().startswith("https://")
    user, user_file = _find(files, "user", links.user, User, required=needs_user)

    cluster.certificate_authority = _beside(cluster_file, cluster.certificate_authority)
    user.token_file = _beside(user_file, user.token_file)
    user.client_certificate = _beside(user_file, user.client_certificate)
    user.client_key = _beside(user_file, user.client_key)
    # A bare command is looked for on PATH.
    if user.exec and os.sep in user.exec.command:
        user.exec.command = _beside(user_file, user.exec.command)
    return Context(name, cluster, user, links.user, user_file)


def _read_files(paths: str) -> dict[Path, dict[str, Any]]:
    named = [Path(each).expanduser().absolute() for each in paths.split(os.pathsep) if each]
    files = {path: parse(path.read_bytes()) for path in named if path.exists()}
    if not files:
        problem = "no such file; give --kubeconfig, --snapshot or --demo"
        raise CredentialError(problem, permanent=True)
    return files


def _find(
    files: dict[Path, Any], kind: str, name: str, shape: type[T], required: bool = True
) -> tuple[T, Path]:
    """An entry and its file. One that is not defined, and not required, is empty."""
    for path, document in files.items():
        if (item := entries(document, kind).get(name)) is not None:
            # A slip in the indentation must not turn a user into an anonymous one.
            if kind not in item and len(item) > 1:
                problem = f"{kind} {name!r}: its settings must be under `{kind}:`"
                raise CredentialError(problem, permanent=True)
            present = {
                key: value for key, value in (item.get(kind) or {}).items() if value is not None
            }
            try:
                return msgspec.convert(present, shape), path
            except msgspec.ValidationError as error:
                raise CredentialError(f"{kind} {name!r}: {error}", permanent=True) from None
    if required:
        raise CredentialError(f"no {kind} is named {name!r}", permanent=True)
    return shape(), Path()


def _beside(kubeconfig: Path, path: str) -> str:
    """A relative path starts from the folder of the file in which it is written."""
    return os.path.normpath(kubeconfig.parent / path) if path else ""
