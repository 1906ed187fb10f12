"""Proxies and certificate authorities, beside the real kubectl."""

import base64
import contextlib
import select
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from resolver.sources.kube.credential_loader.network import proxy_for
from testbed.fault_proxy import FaultProxy
from testbed.loopback_tls import LoopbackTls
from testbed.waiting import free_port


@pytest.fixture
def tunnel(plane):
    """An HTTP proxy that leads every CONNECT to the API server, whatever host it names."""

    class Handler(BaseHTTPRequestHandler):
        def do_CONNECT(self):
            server.logins.append(self.headers.get("Proxy-Authorization"))
            self.send_response(200)
            self.end_headers()
            with socket.create_connection(("127.0.0.1", plane.port)) as upstream:
                other = {self.connection: upstream, upstream: self.connection}
                with contextlib.suppress(OSError):
                    while data := (ready := select.select(other, [], [])[0][0]).recv(65536):
                        other[ready].sendall(data)

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.logins, server.address = [], f"127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()


def test_proxy_url_applies_whatever_no_proxy_says(readers, tunnel):
    kubeconfig = readers.write(
        server=f"https://127.0.0.1:{free_port()}", proxy_url=f"http://bob:p%40ss@{tunnel.address}"
    )
    readers.assert_both_read(kubeconfig, NO_PROXY="*", no_proxy="127.0.0.1")
    assert set(tunnel.logins) == {"Basic " + base64.b64encode(b"bob:p@ss").decode()}


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost"])
def test_a_loopback_server_is_reached_directly(plane, readers, tunnel, host):
    proxies = dict.fromkeys(("HTTPS_PROXY", "ALL_PROXY", "http_proxy"), f"http://{tunnel.address}")
    readers.assert_both_read(readers.write(server=f"https://{host}:{plane.port}"), **proxies)
    assert tunnel.logins == []


def test_another_server_is_reached_through_https_proxy(readers, tunnel):
    kubeconfig = readers.write(server="https://cluster.test", tls_server_name="localhost")
    readers.assert_both_read(kubeconfig, HTTPS_PROXY=tunnel.address, NO_PROXY="ster.test")


def test_a_proxy_s_password_is_not_shown(readers):
    for scheme, words in (("http", "cannot reach"), ("socks5", "not socks5://")):
        proxy = f"{scheme}://bob:hunter2@127.0.0.1:{free_port()}"
        complaint = readers.resolver(readers.write(proxy_url=proxy))
        assert words in complaint and "hunter2" not in complaint


@pytest.mark.parametrize(
    ("no_proxy", "host", "direct"),
    [
        ("", "a.test", False),
        ("", "127.8.9.1", True),
        ("", "[::1]", True),
        ("x, *", "a.test", True),
        ("A.test", "a.TEST", True),
        ("a.test", "b.a.test", True),
        ("a.test", "ba.test", False),
        (".a.test", "a.test", False),
        ("*.a.test", "b.a.test", True),
        ("a.test:443", "a.test", True),
        ("a.test:443", "a.test:6443", False),
        ("10.96.0.1/12", "10.100.0.1", True),
        ("10.96.0.0/12,bad/x", "10.1.0.1", False),
        ("10.96.0.0/12", "a.test", False),
        ("0.1", "10.96.0.1", False),
        ("10.96.0.1:443", "10.96.0.1", True),
        ("fd00::443", "[fd00:0::443]", True),
        ("[fd00::1]:443", "[fd00::1]", True),
        ("fd00::/8", "[fd00::1]", True),
    ],
)
def test_no_proxy_follows_the_rules_of_go(monkeypatch, no_proxy, host, direct):
    monkeypatch.setenv("HTTPS_PROXY", "127.0.0.1:3128")
    monkeypatch.setenv("no_proxy", no_proxy)
    assert proxy_for(f"https://{host}") == ("" if direct else "http://127.0.0.1:3128")


def test_only_the_variable_for_the_server_s_scheme_counts(monkeypatch):
    monkeypatch.setenv("ALL_PROXY", "socks5://127.0.0.1:1")
    monkeypatch.setenv("HTTP_PROXY", "http://127.0.0.1:2")
    assert (proxy_for("https://a.test"), proxy_for("http://a.test")) == ("", "http://127.0.0.1:2")


def test_an_intermediate_authority_is_trusted_alone(plane, readers, tmp_path, monkeypatch):
    for name in ("ours", "sibling"):
        (tmp_path / name).mkdir()
    ours, sibling = (LoopbackTls(tmp_path / name, plane.tls) for name in ("ours", "sibling"))
    monkeypatch.setattr(plane.tls, "server_context", ours.server_context)
    with FaultProxy(plane, tls=True) as proxy:
        for trusted in (ours.ca, ours.cert):
            readers.assert_both_read(
                readers.write(server=proxy.url, certificate_authority=str(trusted))
            )
        kubeconfig = readers.write(server=proxy.url, certificate_authority=str(sibling.ca))
        assert "unknown authority" in readers.kubectl(kubeconfig)
        assert "certificate verify failed" in readers.resolver(kubeconfig)
