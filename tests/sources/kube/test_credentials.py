import asyncio
import base64
import contextlib
import json
import os
import shutil
import sys

import grpc
import psutil
import pytest
import yaml

from resolver.sources.kube.credential_loader.main import load
from resolver.sources.kube.credential_loader.messages import Request
from resolver.sources.kube.credentials import CredentialError, Credentials
from testbed.api import read_rule
from testbed.faults import Reply
from testbed.server import Server, run_cli
from testbed.waiting import eventually, free_port
from testbed.watching import Watching

IP = "10.1.0.1"
EXEC = "client.authentication.k8s.io/v1"


@pytest.fixture
def plugin(tmp_path):
    """Sets what the exec plugin does, and returns the kubeconfig's user."""

    def behave(code):
        (tmp_path / "plugin.new").write_text(code)
        (tmp_path / "plugin.new").replace(tmp_path / "plugin.py")
        arguments = [str(tmp_path / "plugin.py")]
        return {"exec": {"apiVersion": EXEC, "command": sys.executable, "args": arguments}}

    return behave


def printing(**status):
    return (
        f"print({json.dumps({'apiVersion': EXEC, 'kind': 'ExecCredential', 'status': status})!r})"
    )


def test_a_token_that_stops_working_is_read_again(plane, pods, tmp_path):
    api, namespace, file = plane.api, pods.namespace, tmp_path / "token"
    for name in ("first", "second"):
        api.grant(namespace, name, [read_rule("", "pods")], within=namespace)
    file.write_text(api.service_account_token(namespace, "first") + "\n")
    with Watching(plane.kubeconfig(user={"tokenFile": str(file)}), namespace) as watching:
        api.delete("v1", "ServiceAccount", namespace, "first")
        feeds = watching.fleet.clusters["test"].feeds
        eventually(lambda: feeds[0].error and feeds[0].error.status == 401, 40)
        file.write_text(api.service_account_token(namespace, "second"))
        pods.create("a", IP)
        watching.await_workload(IP, "Pod/a")


def test_a_plugin_that_fails_then_hangs_then_works(plane, proxy, pods, plugin, tmp_path):
    pods.create("a", IP)
    user = plugin("import sys; sys.exit('no session')")
    kubeconfig = plane.kubeconfig(user=user, server=proxy.url)
    with Watching(kubeconfig, pods.namespace, ready=False, credential_timeout=4) as watching:
        eventually(lambda: "no session" in watching.fleet.failure, 20)
        assert watching.fleet.why_not_ready().endswith("the credential plugin failed")
        record = tmp_path / "pid"
        plugin(
            f"import os, time; open({str(record)!r}, 'w').write(str(os.getpid())); time.sleep(99)"
        )
        hung = psutil.Process(
            eventually(lambda: int(record.read_text()), 20, ignoring=(OSError, ValueError))
        )
        plugin(printing(token=plane.admin_token))
        watching.await_ready()
        assert watching.workload(IP) == "Pod/a"
        assert not hung.is_running() or hung.status() == psutil.STATUS_ZOMBIE
    assert all("Authorization" in request.headers for request in proxy.requests)


def test_a_short_lived_token_is_renewed_before_it_expires(plane, proxy, namespace, plugin):
    def expiring(token):
        return (
            "import json, time\n"
            "soon = time.strftime('%FT%TZ', time.gmtime(time.time() + 4))\n"
            f"status = dict(token={token!r}, expirationTimestamp=soon)\n"
            f"print(json.dumps(dict(apiVersion={EXEC!r}, kind='ExecCredential', status=status)))"
        )

    kubeconfig = plane.kubeconfig(user=plugin(expiring(plane.admin_token)), server=proxy.url)
    with Watching(kubeconfig, namespace):
        token = plane.api.service_account_token(namespace, "next")
        plugin(expiring(token))
        eventually(
            lambda: proxy.seen(lambda r: r.headers["Authorization"] == f"Bearer {token}"), 30
        )
    assert not proxy.seen(lambda request: request.status == 401)


def test_an_inline_client_certificate_works_and_leaves_no_file(plane, pods, tmp_path):
    pods.create("a", IP)
    cert, key, scratch = tmp_path / "cert", tmp_path / "key", tmp_path / "scratch"
    scratch.mkdir()
    plane.tls.issue(f"system:serviceaccount:{pods.namespace}:reader", cert, key)
    plane.api.grant(pods.namespace, "reader", [read_rule("", "pods")], within=pods.namespace)
    user = {
        f"client-{name}-data": base64.b64encode(path.read_bytes()).decode()
        for name, path in (("certificate", cert), ("key", key))
    }
    arguments = ("--kubeconfig", plane.kubeconfig(user=user), "-n", pods.namespace)
    done = run_cli("lookup", IP, *arguments, env={"TMPDIR": str(scratch)})
    assert (done.returncode, "Pod/a" in done.stdout, os.listdir(scratch)) == (0, True, [])


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_kubeconfig_saved_on_windows(plane, pods, tmp_path, encoding):
    pods.create("a", IP)
    (tmp_path / "config").write_text(plane.kubeconfig().read_text(), encoding, newline="\r\n")
    done = run_cli("lookup", IP, "--kubeconfig", tmp_path / "config", "-n", pods.namespace)
    assert (done.stderr, "Pod/a" in done.stdout) == ("", True)


def test_the_first_of_several_files_chooses_the_context_as_in_kubectl(plane, tmp_path):
    files = [plane.write_kubeconfig({name: plane.context()}) for name in ("one", "two")]
    loaded = load(Request(os.pathsep.join(map(str, files)), scratch=str(tmp_path)))
    assert loaded.context == "one"


def test_the_credentials_of_a_pod(plane, tmp_path, monkeypatch):
    from kubernetes.config import incluster_config

    (tmp_path / "token").write_text("abc")
    monkeypatch.setattr(incluster_config, "SERVICE_TOKEN_FILENAME", str(tmp_path / "token"))
    monkeypatch.setattr(incluster_config, "SERVICE_CERT_FILENAME", str(plane.tls.ca))
    monkeypatch.setitem(os.environ, "KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setitem(os.environ, "KUBERNETES_SERVICE_PORT", str(plane.port))
    loaded = load(Request(""))
    assert (loaded.host, loaded.headers) == (plane.url, [("Authorization", "bearer abc")])
    assert plane.tls.ca.read_text() in loaded.authority


def test_a_server_with_an_untrusted_certificate_is_refused(plane, tmp_path):
    config = yaml.safe_load(plane.kubeconfig().read_text())
    del config["clusters"][0]["cluster"]["certificate-authority"]
    (tmp_path / "config").write_text(yaml.safe_dump(config))
    done = run_cli("lookup", IP, "--kubeconfig", tmp_path / "config")
    assert (done.returncode, "certificate verify failed" in done.stderr) == (2, True)


def test_a_kubeconfig_that_is_pointed_at_another_server_is_not_followed(plane, proxy, namespace):
    kubeconfig = plane.kubeconfig(server=proxy.url)
    with Watching(kubeconfig, namespace) as watching:
        kubeconfig.write_text(plane.kubeconfig().read_text())
        proxy.inject(reply=Reply.failure(401))
        proxy.cut()
        feeds = watching.fleet.clusters["test"].feeds
        eventually(lambda: "now names another server" in str(feeds[0].error), 20)
        eventually(lambda: watching.resolve(IP).stale)


def test_a_password_in_the_address_is_not_shown(plane):
    kubeconfig = plane.kubeconfig(user={}, server=f"https://bob:hunter2@127.0.0.1:{free_port()}")
    error = run_cli("lookup", IP, "--kubeconfig", kubeconfig).stderr
    assert "cannot reach" in error and "hunter2" not in error


def test_a_failed_reload_leaves_the_server_pinned(plane, proxy, plugin, tmp_path):
    async def move_while_the_plugin_fails(credentials):
        first = await credentials.current()
        plugin("raise SystemExit(1)")
        credentials.reload()
        credentials.reject(first)
        with pytest.raises(CredentialError, match="plugin failed"):
            await credentials.current()
        path.write_text(plane.kubeconfig(user=plugin(printing(token="b"))).read_text())
        credentials.reload()
        with pytest.raises(CredentialError, match="now names another server"):
            await credentials.current()

    path = plane.kubeconfig(user=plugin(printing(token="a")), server=proxy.url)
    with contextlib.closing(Credentials(str(path), follow_current_context=True)) as credentials:
        asyncio.run(move_while_the_plugin_fails(credentials))


def test_a_folder_s_store_lasts_as_long_as_its_cluster(plane, proxy, pods, plugin, tmp_path):
    def install(**context):
        shutil.copy(plane.kubeconfig(**context), folder / ".new")
        (folder / ".new").replace(folder / "one.yaml")

    def restarts():
        return sum("starting anew" in line for line in server.messages)

    pods.create("a", IP)
    folder = tmp_path / "clusters"
    folder.mkdir()
    (folder / "one.yaml.lock").touch()
    install(server=proxy.url)
    with Server("--kubeconfig", folder, "-n", pods.namespace) as server:
        failing = plugin("raise SystemExit(1)")
        install(server=proxy.url, user=failing)
        eventually(lambda: "plugin failed" in server.log, 30)
        assert (server.workload(IP), restarts()) == ("Pod/a", 0)
        # The old cluster's pods must go, although the new one's credentials do not load yet.
        install(user=failing)
        eventually(restarts, 30)
        with pytest.raises(grpc.RpcError):
            server.resolve(IP, cluster="one")
        plugin(printing(token=plane.admin_token))
        eventually(lambda: server.workload(IP) == "Pod/a", 40, ignoring=(grpc.RpcError,))
        assert restarts() == 1
        assert "one.yaml.lock" not in server.log
