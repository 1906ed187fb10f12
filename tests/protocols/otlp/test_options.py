"""TLS on both sides, the peer's address, and options that make no sense."""

import grpc
import pytest

from testbed import objects as o
from testbed.loopback_tls import LoopbackTls
from testbed.server import run_cli
from tests.protocols.otlp.messages import attributes, traces
from tests.protocols.otlp.wire import CHECKOUT, Proxied, Sink

LISTEN = "--otlp-listen 127.0.0.1:0 --otlp-upstream"
PLAIN = f"{LISTEN} http://127.0.0.1:1"


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--otlp-listen 127.0.0.1:0", "needs --otlp-upstream"),
        ("--otlp-upstream http://127.0.0.1:1", "needs --otlp-listen"),
        (f"{PLAIN} --otlp-http-listen :0", "--allow-unauthenticated"),
        (f"{LISTEN} localhost:1", "not a URL"),
        (f"{LISTEN} http://me:secret@127.0.0.1:1", "takes no credentials"),
        (f"{PLAIN}/otlp", "--otlp-upstream-protocol http"),
        ("--otlp-listen 127.0.0.1:1 --otlp-upstream http://localhost:1", "loop"),
        (f"{PLAIN} --otlp-upstream-header secret", "NAME=VALUE"),
        (f"{PLAIN} --otlp-upstream-header a=secret%0D%0Ab:c", "printable"),
        (f"{PLAIN} --otlp-forward-header Content-Length", "belongs to the transport"),
        (f"{PLAIN} --otlp-upstream-ca ca.crt", "https://"),
        (f"{LISTEN} https://127.0.0.1:1 --otlp-upstream-ca absent.crt", "absent.crt"),
        (f"{PLAIN} --otlp-max-request-mib 65", "--otlp-max-in-flight-mib"),
    ],
)
def test_a_bad_option_is_named_and_no_secret_shown(options, cause):
    listeners = ("--listen", "127.0.0.1:0", "--admin-listen", "127.0.0.1:0")
    done = run_cli("serve", "--demo", *listeners, *options.split())
    assert done.returncode == 2
    assert cause in done.stderr
    assert "secret" not in done.stderr


def test_mutual_tls_on_both_sides(protocol, tmp_path):
    tls, request = LoopbackTls(tmp_path), traces(CHECKOUT)
    options = ("--tls-cert", tls.cert, "--tls-key", tls.key, "--tls-client-ca", tls.ca)
    options += ("--otlp-upstream-ca", tls.ca, "--otlp-upstream-gzip")
    options += ("--otlp-upstream-cert", tls.cert, "--otlp-upstream-key", tls.key)
    with Sink(protocol, tls=tls) as sink, Proxied(sink.url, protocol, *options) as server:
        pems = [path.read_bytes() for path in (tls.ca, tls.key, tls.cert)]
        anonymous = server.call(request, credentials=grpc.ssl_channel_credentials(pems[0]))
        assert anonymous.code() is grpc.StatusCode.UNAVAILABLE
        context = tls.client_context()
        with pytest.raises(OSError):
            server.post(request, context=context)
        assert sink.received.empty()
        context.load_cert_chain(tls.cert, tls.key)
        assert server.post(request, context=context).status == 200
        assert server.call(request, credentials=grpc.ssl_channel_credentials(*pems)) == b""
        assert [attributes(sink.take().request)["service.name"] for _ in "ab"] == ["checkout"] * 2


def test_an_upstream_that_we_do_not_trust_gets_nothing(protocol, tmp_path):
    tls = LoopbackTls(tmp_path)
    options = ("--otlp-upstream-cert", tls.cert, "--otlp-upstream-key", tls.key)
    with Sink(protocol, tls=tls) as sink, Proxied(sink.url, protocol, *options) as server:
        assert server.post(traces(CHECKOUT)).status == 503
        assert sink.received.empty()


@pytest.mark.parametrize(("options", "name"), [((), None), (("--otlp-peer-is-pod",), "local")])
def test_the_connection_names_the_pod_only_on_request(snapshot, options, name):
    source = ("--snapshot", snapshot([o.pod("local", ip="127.0.0.1")]))
    with Sink("grpc") as sink, Proxied(sink.url, "grpc", *options, source=source) as server:
        server.call(traces({}))
        server.post(traces({}))
        assert [attributes(sink.take().request).get("k8s.pod.name") for _ in "ab"] == [name] * 2
