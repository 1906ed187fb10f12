"""The way to upstream: connections that die, certificates that change, and proxies."""

import contextlib
import datetime
import socket
import socketserver
import threading

import grpc
import pytest
from cryptography import x509

from testbed.loopback_tls import LoopbackTls, write_private_key
from testbed.waiting import eventually
from tests.protocols.otlp.messages import SERVICES, attributes, traces
from tests.protocols.otlp.wire import CHECKOUT, Proxied, Sink

REQUEST = traces(CHECKOUT)
# Every name under `localhost` is loopback, but only the bare one is exempt from proxies.
HOST = "collector.localhost"


class Relay(socketserver.ThreadingTCPServer):
    """Leads connections to a loopback port. With `tunnels` it is a proxy that takes CONNECT."""

    daemon_threads = True

    def __init__(self, port, tunnels=False):
        super().__init__(("127.0.0.1", 0), None)
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
        self.requests = []
        self._port, self._tunnels, self._working = port, tunnels, set()
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def silence(self):
        """The open connections stay open, but pass nothing on. Later ones work."""
        self._working.clear()

    def finish_request(self, near, _):
        self._working.add(near)
        if self._tunnels:
            self.requests.append(near.recv(4096).decode())
            near.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
        with socket.create_connection(("127.0.0.1", self._port)) as far:
            threading.Thread(target=self._copy, args=(far, near, near), daemon=True).start()
            self._copy(near, far, near)

    def _copy(self, source, target, near):
        with contextlib.suppress(OSError):
            while data := source.recv(65536):
                if near in self._working:
                    target.sendall(data)


def client_options(tls):
    return (
        *("--otlp-upstream-ca", tls.ca),
        *("--otlp-upstream-cert", tls.cert, "--otlp-upstream-key", tls.key),
    )


def test_a_silent_connection_costs_one_export():
    with (
        Sink("grpc") as sink,
        Relay(sink.port) as relay,
        Proxied(relay.url, "grpc", "--otlp-upstream-timeout", "1s") as server,
    ):
        assert server.post(REQUEST).status == 200
        relay.silence()
        assert [server.post(REQUEST).status for _ in range(3)] == [504, 200, 200]


def test_a_silent_connection_is_replaced_when_the_sender_gives_up_first():
    with (
        Sink("grpc") as sink,
        Relay(sink.port) as relay,
        Proxied(relay.url, "grpc", "--otlp-upstream-timeout", "100s") as server,
        grpc.insecure_channel(f"127.0.0.1:{server.grpc_port}") as channel,
    ):
        export = channel.unary_unary(f"/{SERVICES['traces']}/Export")
        assert export(REQUEST.SerializeToString(), timeout=20) == b""
        relay.silence()
        with pytest.raises(grpc.RpcError):
            export(REQUEST.SerializeToString(), timeout=2)
        eventually(lambda: server.metric("resolver_otlp_bytes_in_flight") == 0)
        assert export(REQUEST.SerializeToString(), timeout=20) == b""


def test_new_certificates_are_used_and_broken_ones_are_not(protocol, tmp_path_factory):
    ours, theirs = [LoopbackTls(tmp_path_factory.mktemp("tls")) for _ in range(2)]
    with (
        Sink(protocol, tls=theirs) as sink,
        Proxied(sink.url, protocol, *client_options(ours)) as server,
    ):
        assert server.post(REQUEST).status == 503
        for name in ("ca", "cert", "key"):
            getattr(ours, name).write_bytes(getattr(theirs, name).read_bytes())
        eventually(lambda: server.post(REQUEST).status == 200)
        ours.key.write_text("half written")
        eventually(lambda: server.post(REQUEST) and "keeping the old certificates" in server.log)
        assert server.post(REQUEST).status == 200


def test_https_proxy_is_used(protocol, tmp_path):
    tls = LoopbackTls(tmp_path)
    certificate = tls._certificate(HOST, write_private_key(tls.key), datetime.timedelta(days=1))
    names = x509.SubjectAlternativeName([x509.DNSName(HOST)])
    tls._sign(certificate.add_extension(names, critical=False), tls.cert)
    with Sink(protocol, tls=tls) as sink, Relay(sink.port, tunnels=True) as proxy:
        env = {"HTTPS_PROXY": proxy.url.replace("//", "//me:pw@"), "NO_PROXY": "", "no_proxy": ""}
        url = f"https://{HOST}:{sink.port}"
        with Proxied(url, protocol, *client_options(tls), env=env) as server:
            assert server.post(REQUEST).status == 200
        assert proxy.requests[0].startswith(f"CONNECT {HOST}:{sink.port} ")
        assert "Basic bWU6cHc=" in proxy.requests[0]


def test_a_large_export_is_compressed_and_its_failure_relayed():
    large = traces(CHECKOUT, name="x" * 1_000_000)
    with Sink("grpc") as sink, Proxied(sink.url, "grpc", "--otlp-upstream-gzip") as server:
        assert server.call(large) == b""
        assert attributes(sink.take().request)["k8s.workload.name"] == "checkout"
        sink.script.append(lambda context: context.abort(grpc.StatusCode.ABORTED, "busy"))
        error = server.call(large)
        assert (error.code(), error.details()) == (grpc.StatusCode.ABORTED, "busy")
