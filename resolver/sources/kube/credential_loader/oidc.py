"""`auth-provider: oidc`: an ID token, renewed with a refresh token when it has expired.

Many providers accept a refresh token only once, and give a new one. So the new one is saved for
kubectl, and none is spent unless its successor can be saved.
"""

import base64
import contextlib
import http.client
import json
import signal
import time
import urllib.error
import urllib.request
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any
from urllib.parse import quote_plus, urlencode

from resolver.sources.kube.credential_loader.kubeconfig import Context
from resolver.sources.kube.credential_loader.messages import CredentialError
from resolver.sources.kube.credential_loader.network import proxy_for, trusting
from resolver.sources.kube.credential_loader.token_store import TokenStore

# kubectl too renews a token that has less than this many seconds left.
_EXPIRY_MARGIN = 10.0
_REQUEST_TIMEOUT = 10.0
_MAX_REPLY_BYTES = 1 << 20

_Settings = Mapping[str, Any]


def id_token(context: Context, settings: _Settings) -> tuple[str, float]:
    """A valid ID token and its expiry in Unix seconds. Raises `CredentialError`."""
    if not _is_fresh(settings):
        with TokenStore(context.user_file, context.user_name) as store:
            # Another process may have renewed the tokens while we waited for the file.
            settings = store.read()
            if not _is_fresh(settings):
                settings = _renew(settings, store)
    return settings["id-token"], _expiry(settings["id-token"])


def _is_fresh(settings: _Settings) -> bool:
    return _expiry(settings.get("id-token") or "") > time.time() + _EXPIRY_MARGIN


def _expiry(token: str) -> float:
    """Zero for a token that does not say. The signature is the API server's to check."""
    try:
        _, claims, _ = token.split(".")
        return float(json.loads(base64.urlsafe_b64decode(claims + "=="))["exp"])
    except (ValueError, KeyError, TypeError):
        return 0


def _renew(settings: _Settings, store: TokenStore) -> _Settings:
    for name in ("idp-issuer-url", "client-id", "refresh-token"):
        if not settings.get(name):
            raise CredentialError(f"the OIDC id-token has expired, and there is no {name}")
    provider = _Provider(settings)
    endpoint = provider.token_endpoint()
    with _uninterrupted():
        store.check_lock()
        reply = provider.refresh(endpoint)
        tokens = {"id-token": reply.get("id_token"), "refresh-token": reply.get("refresh_token")}
        tokens = {name: value for name, value in tokens.items() if value and isinstance(value, str)}
        store.save(tokens)
    if "id-token" not in tokens:
        raise CredentialError("the OIDC provider gave no id_token; log in with the scope openid")
    return tokens


@contextlib.contextmanager
def _uninterrupted() -> Iterator[None]:
    """Makes the parent's request to stop wait until the end of the block."""
    before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGTERM})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


class _RefusedError(CredentialError):
    """The provider answered, with an error."""


class _Provider:
    """The identity provider. Its certificate is always verified."""

    def __init__(self, settings: _Settings) -> None:
        self._settings = settings
        self._issuer: str = settings["idp-issuer-url"].removesuffix("/")
        authority = base64.b64decode(settings.get("idp-certificate-authority-data") or "")
        if not authority and (path := settings.get("idp-certificate-authority")):
            authority = Path(path).read_bytes()
        self._tls = trusting(authority.decode("ascii", errors="ignore"))

    def token_endpoint(self) -> str:
        request = urllib.request.Request(f"{self._issuer}/.well-known/openid-configuration")
        endpoint = str(self._send(request).get("token_endpoint"))
        # Only a provider that is itself without TLS may have us send the token without it.
        if not endpoint.startswith(("https://", f"{request.type}://")):
            raise CredentialError("the OIDC provider names no token_endpoint that uses https")
        return endpoint

    def refresh(self, endpoint: str) -> dict[str, Any]:
        """Providers want the client's name and secret in a header or in the form: tries both."""
        client, secret = self._settings["client-id"], self._settings.get("client-secret") or ""
        form = {"grant_type": "refresh_token", "refresh_token": self._settings["refresh-token"]}
        request = urllib.request.Request(endpoint, urlencode(form).encode())
        basic = base64.b64encode(f"{quote_plus(client)}:{quote_plus(secret)}".encode()).decode()
        request.add_unredirected_header("Authorization", f"Basic {basic}")
        try:
            return self._send(request)
        except _RefusedError as error:
            first_refusal = str(error)
        form["client_id"] = client
        if secret:
            form["client_secret"] = secret
        try:
            return self._send(urllib.request.Request(endpoint, urlencode(form).encode()))
        except _RefusedError as error:
            # Either refusal may be the one that names the cause.
            raise CredentialError("; ".join(dict.fromkeys([first_refusal, str(error)]))) from None

    def _send(self, request: urllib.request.Request) -> dict[str, Any]:
        proxy = proxy_for(request.full_url)
        opener = urllib.request.build_opener(
            urllib.request.ProxyHandler({request.type: proxy} if proxy else {}),
            urllib.request.HTTPSHandler(context=self._tls),
        )
        try:
            try:
                with opener.open(request, timeout=_REQUEST_TIMEOUT) as response:
                    return _json_object(response.read(_MAX_REPLY_BYTES))
            except urllib.error.HTTPError as refusal:
                # Only the error's code is shown, as its description may quote the token.
                code = _json_object(refusal.read(_MAX_REPLY_BYTES)).get("error", "")
                problem = f"the OIDC provider said {refusal.code} {code!s:.50}".strip()
                raise _RefusedError(problem) from None
        except (OSError, http.client.HTTPException) as error:
            cause = getattr(error, "reason", error)
            raise CredentialError(f"cannot reach the OIDC provider: {cause}") from None


def _json_object(body: bytes) -> dict[str, Any]:
    """Empty for anything but a JSON object."""
    with contextlib.suppress(ValueError):
        if isinstance(value := json.loads(body), dict):
            return value
    return {}
