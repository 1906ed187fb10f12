"""`auth-provider: oidc`, against a provider that accepts each refresh token once."""

import asyncio
import base64
import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl

import pytest
import yaml

from resolver.sources.kube.credential_loader.main import load
from resolver.sources.kube.credential_loader.messages import CredentialError, Request
from resolver.sources.kube.credentials import Credentials
from testbed.loopback_tls import LoopbackTls
from testbed.waiting import eventually


def jwt(seconds):
    claims = base64.urlsafe_b64encode(json.dumps({"exp": time.time() + seconds}).encode())
    return f"e30.{claims.decode().rstrip('=')}.c2ln"


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.reply(200, {"token_endpoint": f"{self.server.url}/token"})

    def do_POST(self):
        provider = self.server
        form = dict(parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode()))
        if provider.wants_header:
            known = (
                self.headers["Authorization"] == "Basic " + base64.b64encode(b"k8s:s%2B").decode()
            )
        else:
            known = (form.get("client_id"), form.get("client_secret")) == ("k8s", "s+")
        if not known:
            return self.reply(401, {"error": "invalid_client"})
        if form["refresh_token"] != f"refresh-{provider.renewals}":
            return self.reply(400, {"error": "invalid_grant", "error_description": str(form)})
        provider.renewals += 1
        provider.id_token = provider.make_id_token()
        provider.may_reply.wait()
        tokens = {"id_token": provider.id_token, "refresh_token": f"refresh-{provider.renewals}"}
        return self.reply(200, {"access_token": "unused", **tokens} | provider.overrides)

    def reply(self, status, body):
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())


@pytest.fixture
def provider(tmp_path):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.tls = LoopbackTls(tmp_path)
        server.socket = server.tls.server_context().wrap_socket(server.socket, server_side=True)
        server.url = f"https://127.0.0.1:{server.server_port}"
        server.renewals, server.wants_header, server.overrides = 0, True, {}
        server.make_id_token = lambda: jwt(3600)
        server.may_reply = threading.Event()
        server.may_reply.set()
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.may_reply.set()
        server.shutdown()


def user_of(provider, **changes):
    config = {
        "idp-issuer-url": provider.url + "/",
        "idp-certificate-authority": str(provider.tls.ca),
        "client-id": "k8s",
        "client-secret": "s+",
        "id-token": jwt(-60),
        "refresh-token": "refresh-0",
    }
    config |= {name.replace("_", "-"): value for name, value in changes.items()}
    config = {name: value for name, value in config.items() if value is not None}
    return {"auth-provider": {"name": "oidc", "config": config}}


@pytest.fixture
def write(provider, tmp_path):
    def write(**changes):
        config = {
            "current-context": "a",
            "contexts": [{"name": "a", "context": {"cluster": "a", "user": "me"}}],
            "clusters": [{"name": "a", "cluster": {"server": "https://127.0.0.1:1"}}],
            "users": [
                {"name": "other", "user": {"token": "007"}},
                {"name": "me", "user": user_of(provider, **changes)},
            ],
            "unknown": {"kept": "é"},
        }
        (tmp_path / "config").write_text("# Mine.\n" + yaml.safe_dump(config))
        return tmp_path / "config"

    return write


def token_from(*paths):
    request = Request(":".join(map(str, paths)), scratch=str(paths[0].parent))
    return dict(load(request).headers)["Authorization"].removeprefix("Bearer ")


def settings_in(path):
    return yaml.safe_load(path.read_text())["users"][-1]["user"]["auth-provider"]["config"]


def test_kubectl_and_we_take_turns_with_one_rotating_token(plane, namespace, readers, provider):
    # The API server takes its own service account tokens, which are JWTs, as ID tokens.
    rule = {"apiGroups": [""], "resources": ["pods"], "verbs": ["list", "watch"]}
    plane.api.grant(namespace, "reader", [rule], within=namespace)
    provider.make_id_token = lambda: plane.api.service_account_token(namespace, "reader")
    kubeconfig = readers.write(user_of(provider))
    for turn, read in enumerate((readers.resolver, readers.kubectl, readers.resolver), 1):
        assert (read(kubeconfig), provider.renewals) == ("", turn)
        assert settings_in(kubeconfig)["refresh-token"] == f"refresh-{turn}"
        kubeconfig.write_text(kubeconfig.read_text().replace(provider.id_token, jwt(-60)))


@pytest.mark.parametrize("wants_header", [True, False])
def test_only_the_two_tokens_change_in_the_user_s_own_file(write, provider, tmp_path, wants_header):
    provider.wants_header = wants_header
    real, link, first = write(), tmp_path / "link", tmp_path / "first"
    real.chmod(0o640)
    link.symlink_to(real)
    first.write_text("current-context: a\n")
    before, old = real.read_text(), settings_in(real)["id-token"]
    assert token_from(first, link) == token_from(first, link) == provider.id_token
    expected = before.replace(old, provider.id_token).replace("refresh-0", "refresh-1")
    assert (real.read_text(), first.read_text()) == (expected, "current-context: a\n")
    assert (link.is_symlink(), real.stat().st_mode & 0o777) == (True, 0o640)
    assert not list(tmp_path.glob("*.lock"))


def test_a_first_id_token_is_added(write, provider):
    path = write(id_token=None)
    expected = yaml.safe_load(path.read_text())
    tokens = {"id-token": token_from(path), "refresh-token": "refresh-1"}
    expected["users"][1]["user"]["auth-provider"]["config"] |= tokens
    assert yaml.safe_load(path.read_text()) == expected


def test_a_reply_with_one_token_loses_neither(write, provider):
    path, provider.overrides = write(), {"id_token": None}
    with pytest.raises(CredentialError, match="gave no id_token"):
        token_from(path)
    provider.overrides = {"refresh_token": None}
    assert token_from(path) == provider.id_token
    assert settings_in(path)["refresh-token"] == "refresh-1"


def test_a_read_only_file_keeps_its_refresh_token_unspent(write, provider, monkeypatch):
    # File modes do not stop root, as whom tests may run.
    def read_only(path, mode="r", *arguments, **options):
        if "+" in mode:
            raise OSError(30, "Read-only file system", str(path))
        return open(path, mode, *arguments, **options)

    monkeypatch.setattr(Path, "open", read_only)
    valid = jwt(60)
    assert token_from(write(id_token=valid)) == valid
    with pytest.raises(CredentialError, match=r"could not be saved: .*config: Read-only"):
        token_from(write())
    assert provider.renewals == 0


@pytest.mark.slow
def test_kubectl_s_lock_is_respected(write, provider, tmp_path):
    path, lock = write(), tmp_path / "config.lock"
    lock.touch()
    with pytest.raises(CredentialError, match=r"config\.lock: File exists"):
        token_from(path)
    assert (provider.renewals, lock.exists()) == (0, True)
    threading.Timer(0.2, lock.unlink).start()
    assert token_from(path) == provider.id_token


def test_the_provider_s_certificate_is_verified(write, provider):
    with pytest.raises(CredentialError, match="certificate verify failed"):
        token_from(write(idp_certificate_authority=None))
    assert provider.renewals == 0
    data = base64.b64encode(provider.tls.ca.read_bytes()).decode()
    path = write(idp_certificate_authority=None, idp_certificate_authority_data=data)
    assert token_from(path) == provider.id_token


def test_a_refusal_is_named_without_the_token(write):
    with pytest.raises(CredentialError, match="invalid_grant") as error:
        token_from(write(refresh_token="hunter2"))
    assert "hunter2" not in str(error.value)


@pytest.mark.slow
def test_clusters_that_share_a_user_renew_once(write, provider):
    path = write()
    everyone = [Credentials(str(path)) for _ in range(3)]
    headers = {asyncio.run(each.current()).headers for each in everyone}
    assert headers == {(("Authorization", f"Bearer {provider.id_token}"),)}
    assert provider.renewals == 1


@pytest.mark.slow
def test_stopping_in_mid_renewal_still_saves_the_new_token(write, provider):
    path = write()
    provider.may_reply.clear()
    credentials = Credentials(str(path))
    eventually(lambda: provider.renewals, 30)
    credentials.close()
    provider.may_reply.set()
    eventually(lambda: "refresh-1" in path.read_text())
