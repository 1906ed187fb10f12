"""Files, tokens and plugins, beside the real kubectl."""

import json
import sys

import pytest
import yaml

from testbed.api import read_rule

EXEC = "client.authentication.k8s.io/v1"


def plugin(path, status, before="", **settings):
    """Writes a plugin that prints `status`, and returns the kubeconfig's user."""
    output = json.dumps({"apiVersion": EXEC, "kind": "ExecCredential", "status": status})
    path.write_text(f"#!{sys.executable}\nimport os\n{before}\nprint({output!r})\n")
    path.chmod(0o700)
    common = {"apiVersion": EXEC, "command": str(path), "interactiveMode": "Never"}
    return {"exec": common | settings}


@pytest.fixture
def certificate(plane, namespace, tmp_path):
    """The files of a client certificate that may read the pod."""
    (tmp_path / "me").mkdir()
    cert, key = tmp_path / "me/cert", tmp_path / "me/key"
    plane.tls.issue(f"system:serviceaccount:{namespace}:reader", cert, key)
    plane.api.grant(namespace, "reader", [read_rule("", "pods")], within=namespace)
    return cert, key


def test_files_with_nothing_in_them_are_passed_over(readers, tmp_path):
    texts = ["", "# none\n", "{}", "clusters: null\nusers: null\ncurrent-context: ''\n"]
    for number, text in enumerate(texts):
        (tmp_path / str(number)).write_text(text)
    paths = [tmp_path / name for name in ("0", "1", "2", "3", "absent")]
    readers.assert_both_read(":".join(map(str, [*paths, "", readers.write(), paths[0]])))


def test_a_path_is_relative_to_the_file_that_holds_it(readers, certificate, tmp_path):
    user = {"client-certificate": "cert", "client-key": "key", "client-key-data": ""}
    config = yaml.safe_load(readers.write(user).read_text())
    (tmp_path / "me/users").write_text(json.dumps({"users": config.pop("users")}, indent="\t"))
    (tmp_path / "config").write_text(yaml.safe_dump(config) + "---\n")
    readers.assert_both_read(f"{tmp_path}/config:{tmp_path}/me/users")


@pytest.mark.parametrize(
    ("token", "in_file"), [("stale", "{}\r\n"), ("{}", ""), ("{}", None), (None, " {}")]
)
def test_a_token_file_wins_while_it_holds_a_token(plane, readers, tmp_path, token, in_file):
    if in_file is not None:
        (tmp_path / "token").write_text(in_file.format(plane.admin_token))
    user = {"token": token and token.format(plane.admin_token), "tokenFile": "token"}
    readers.assert_both_read(readers.write(user))


@pytest.mark.parametrize(
    "rest",
    [
        {"expirationTimestamp": None, "clientCertificateData": None, "clientKeyData": ""},
        {"expirationTimestamp": "0001-01-01T00:00:00Z"},
        {"expirationTimestamp": "2999-01-01T00:00:00.123456789+05:30"},
    ],
)
def test_what_plugins_print_beside_a_token(plane, readers, tmp_path, rest):
    user = plugin(tmp_path / "login", {"token": plane.admin_token, **rest}, args=None, env=None)
    readers.assert_both_read(readers.write(user))


@pytest.mark.parametrize("token", ["", "unknown"])
def test_a_plugin_s_certificate_is_used_beside_its_token(readers, certificate, tmp_path, token):
    cert, key = (path.read_text() for path in certificate)
    status = {"token": token, "clientCertificateData": cert, "clientKeyData": key}
    readers.assert_both_read(readers.write(plugin(tmp_path / "login", status)))


def test_a_written_certificate_wins_over_a_plugin(readers, certificate, tmp_path):
    user = plugin(tmp_path / "login", {}, "raise SystemExit(1)")
    user |= {"client-certificate": "me/cert", "client-key": "me/key"}
    readers.assert_both_read(readers.write(user))


def test_a_plugin_is_run_as_kubectl_runs_it(plane, readers, tmp_path):
    record = tmp_path / "record"
    before = (
        "seen = os.getcwd(), os.environ['EMPTY'], os.environ['KUBERNETES_EXEC_INFO']\n"
        f"open({str(record)!r}, 'w').write('\\0'.join(seen))"
    )
    settings = {"command": "./login", "provideClusterInfo": True, "env": [{"name": "EMPTY"}]}
    user = plugin(tmp_path / "login", {"token": plane.admin_token}, before, **settings)
    extension = {"name": "client.authentication.k8s.io/exec", "extension": {"audience": "a"}}
    kubeconfig = readers.write(user, tls_server_name="localhost", extensions=[extension])
    seen = []
    for read in (readers.kubectl, readers.resolver):
        assert read(kubeconfig) == ""
        folder, empty, info = record.read_text().split("\0")
        seen.append((folder, empty, json.loads(info)))
    assert seen[0] == seen[1]


def test_a_missing_plugin_shows_its_hint_as_plain_text(readers, tmp_path):
    user = plugin(tmp_path / "login", {}, command="no-such-login", installHint="Get\x1b[2J\nit")
    assert "no-such-login was not found. Get [2J it" in readers.resolver(readers.write(user))


@pytest.mark.parametrize(
    ("user", "cluster", "words"),
    [
        ({"auth-provider": {"name": "azure"}}, {}, "'azure' is not supported"),
        ({"tokenFile": "/dev/null"}, {}, "/dev/null is empty"),
        (None, {"insecure_skip_tls_verify": "false"}, "insecure-skip-tls-verify"),
    ],
)
def test_what_kubectl_cannot_use_is_named(readers, user, cluster, words):
    kubeconfig = readers.write(user, **cluster)
    assert readers.kubectl(kubeconfig)
    assert words in readers.resolver(kubeconfig)
