"""The child's program: takes a `Request`, and prints a `Loaded` or a `CredentialError` as JSON."""

import json
import os
import re
import signal
from dataclasses import asdict
from pathlib import Path
from typing import Any

import msgspec
from kubernetes.client import Configuration
from kubernetes.config import ConfigException, load_incluster_config
from kubernetes.config.kube_config import KubeConfigLoader

from resolver.sources.kube.credential_loader.headers import identity_headers
from resolver.sources.kube.credential_loader.kubeconfig import Context, User, read_context
from resolver.sources.kube.credential_loader.messages import CredentialError, Loaded, Request
from resolver.sources.kube.credential_loader.network import proxy_for
from resolver.sources.kube.credential_loader.plugin import run_plugin


def main(request: str) -> None:
    # The parent gave us a process group of our own, which holds the plugin too.
    signal.signal(signal.SIGTERM, lambda *_: os.killpg(os.getpid(), signal.SIGKILL))
    reply: dict[str, Any]
    try:
        reply = {"loaded": asdict(load(Request(**json.loads(request))))}
    except CredentialError as error:
        reply = {"error": str(error), "permanent": error.permanent, "moved": error.moved}
    except Exception as error:  # A malformed kubeconfig can raise nearly anything.
        reply = {"error": _describe(error), "permanent": True, "moved": False}
    print(json.dumps(reply), flush=True)
    # The parent removes the temporary files, and is waiting.
    os._exit(0)


def load(request: Request) -> Loaded:
    if not request.kubeconfig:
        return _load_service_account()
    context = read_context(request.kubeconfig, request.context)
    cluster_id = _cluster_id(context)
    # This comes first, so that a failing plugin cannot hide the change.
    if request.pinned not in ("", cluster_id):
        raise CredentialError("it now names another server; restart to watch that one", moved=True)

    cluster, user = context.cluster, context.user
    configuration = _read_static_credentials(context, request.scratch)
    authority = _read(configuration.ssl_ca_cert)
    identity = f"{_read(configuration.cert_file)}\n{_read(configuration.key_file)}".strip()
    authorization = configuration.api_key.get("BearerToken", "").strip()
    expiry = None
    # As in kubectl, credentials that are written down win over those that must be fetched.
    if user.exec and not (authorization or identity):
        output = run_plugin(user.exec, cluster, authority)
        authorization = f"Bearer {output.token.strip()}" if output.token else ""
        identity, expiry = output.identity, output.expiry
    elif user.auth_provider and not authorization:
        token, expiry = _ask_auth_provider(context)
        authorization = f"Bearer {token}"
    return Loaded(
        context=context.name,
        cluster_id=cluster_id,
        host=configuration.host,
        proxy=proxy_for(configuration.host, cluster.proxy_url),
        server_name=cluster.tls_server_name,
        verify=not cluster.insecure_skip_tls_verify,
        authority=authority,
        identity=identity,
        headers=identity_headers(authorization, user),
        expiry=expiry,
    )


def _load_service_account() -> Loaded:
    configuration = Configuration()
    load_incluster_config(configuration)
    return Loaded(
        context="",
        cluster_id=configuration.host,
        host=configuration.host,
        proxy=proxy_for(configuration.host),
        server_name="",
        verify=True,
        authority=_read(configuration.ssl_ca_cert),
        identity="",
        headers=identity_headers(configuration.api_key["BearerToken"].strip(), User()),
        expiry=None,
    )


def _cluster_id(context: Context) -> str:
    """One address can serve many clusters, told apart by the proxy, the TLS name or the user."""
    cluster = context.cluster
    # Passwords may change, and must stay off the child's command line.
    server, proxy = (
        re.sub(r"//[^/]*@", "//", url).rstrip("/") for url in (cluster.server, cluster.proxy_url)
    )
    return json.dumps([context.name, server, proxy, cluster.tls_server_name])


def _read_static_credentials(context: Context, scratch: str) -> Any:
    """Has the package read the certificates, the token or the password."""
    user = context.user
    provider = user.auth_provider
    static = msgspec.structs.replace(
        user,
        token=_static_token(user),
        token_file="",
        exec=None,
        # The package can still serve the gcp provider, which kubectl has dropped.
        auth_provider=provider if provider and provider.name == "gcp" else None,
    )
    config = {
        "contexts": [{"name": "only", "context": {"cluster": "only", "user": "only"}}],
        "clusters": [{"name": "only", "cluster": msgspec.to_builtins(context.cluster)}],
        "users": [{"name": "only", "user": msgspec.to_builtins(static)}],
    }
    configuration = Configuration()
    KubeConfigLoader(config, "only", temp_file_path=scratch).load_and_set(configuration)
    return configuration


def _static_token(user: User) -> str:
    """`tokenFile` wins over `token`, which serves only while the file is missing or empty."""
    if not user.token_file:
        return user.token
    try:
        token = Path(user.token_file).read_text().strip()
    except OSError:
        if not user.token:
            raise
        token = ""
    if not (token or user.token):
        raise CredentialError(f"{user.token_file} is empty", permanent=True)
    return token or user.token


def _ask_auth_provider(context: Context) -> tuple[str, float]:
    # Few kubeconfigs need this, and the others should not wait for its imports.
    from resolver.sources.kube.credential_loader.oidc import id_token

    provider = context.user.auth_provider
    assert provider is not None
    if provider.name != "oidc":
        problem = f"auth-provider {provider.name!r} is not supported; use a credential plugin"
        raise CredentialError(problem, permanent=True)
    return id_token(context, provider.config or {})


def _read(path: str | None) -> str:
    return Path(path).read_text(encoding="ascii", errors="ignore") if path else ""


def _describe(error: Exception) -> str:
    # A YAML error quotes the line at fault, which may hold a token.
    if (mark := getattr(error, "problem_mark", None)) is not None:
        return f"line {mark.line + 1}: not valid YAML"
    # So may the entry that the package prints when it lacks a key.
    text = re.sub(r"\{.*\}", "...", str(error), flags=re.DOTALL)
    return text if isinstance(error, ConfigException | OSError) else f"malformed ({text})"
