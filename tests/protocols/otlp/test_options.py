"""TLS on both sides, the peer's address, and options that make no sense."""

from contextlib import closing
from http.client import HTTPSConnection

import grpc
import pytest

from resolver.v1 import resolver_pb2 as pb
from resolver.v1.resolver_pb2_grpc import ResolverStub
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
        (f"{PLAIN} --otlp-http-listen :0", "--otlp-allow-unauthenticated"),
        (f"{PLAIN} --otlp-tls-cert a.crt", "--otlp-tls-cert and --otlp-tls-key"),
        (f"{PLAIN} --otlp-tls-client-ca a.crt", "needs --otlp-tls-cert"),
        (
            f"{PLAIN} --otlp-http-listen :0 --allow-unauthenticated"
            " --otlp-tls-cert a.crt --otlp-tls-key a.key",
            "--otlp-tls-client-ca",
        ),
        (f"{PLAIN} --otlp-allow-unauthenticated --http-listen :0", "pass --allow-unauthenticated"),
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


def mutual_options(tls, prefix=""):
    files = {"cert": tls.cert, "key": tls.key, "client-ca": tls.ca}
    return [f"--{prefix}tls-{name}={path}" for name, path in files.items()]


def credentials(server_tls, client_tls):
    files = (server_tls.ca, client_tls.key, client_tls.cert)
    return grpc.ssl_channel_credentials(*[path.read_bytes() for path in files])


def test_plaintext_senders_leave_lookups_closed(tmp_path):
    options = (*mutual_options(LoopbackTls(tmp_path)), "--otlp-allow-unauthenticated")
    with Sink("grpc") as sink, Proxied(sink.url, "grpc", *options) as server:
        assert server.call(traces(CHECKOUT)) == b""
        assert server.post(traces(CHECKOUT)).status == 200
        with pytest.raises(grpc.RpcError):
            server.resolve("10.8.0.11")


def test_senders_and_callers_have_separate_authorities(tmp_path_factory):
    callers, senders = [LoopbackTls(tmp_path_factory.mktemp("tls")) for _ in "ab"]
    options = (*mutual_options(callers), *mutual_options(senders, "otlp-"))
    request, lookup = traces(CHECKOUT), pb.ResolveRequest(key="10.8.0.11")
    with Sink("grpc") as sink, Proxied(sink.url, "grpc", *options) as server:
        assert server.call(request, credentials=credentials(senders, senders)) == b""
        refused = server.call(request, credentials=credentials(senders, callers))
        assert refused.code() is grpc.StatusCode.UNAVAILABLE
        with grpc.secure_channel(server.address, credentials(callers, callers)) as channel:
            assert ResolverStub(channel).Resolve(lookup).answer.workload.name == "checkout"
        with (
            grpc.secure_channel(server.address, credentials(callers, senders)) as channel,
            pytest.raises(grpc.RpcError),
        ):
            ResolverStub(channel).Resolve(lookup)
        for file in ("cert", "client_ca", "otlp_cert", "otlp_client_ca"):
            assert server.metric("resolver_tls_expiry_timestamp_seconds", file=file) > 0


def test_over_http_each_certificate_opens_only_its_own_listener(tmp_path_factory):
    callers, senders = [LoopbackTls(tmp_path_factory.mktemp("tls")) for _ in "ab"]
    options = (*mutual_options(callers), *mutual_options(senders, "otlp-"))

    def context(server_tls, client_tls):
        made = server_tls.client_context()
        if client_tls:
            made.load_cert_chain(client_tls.cert, client_tls.key)
        return made

    def look_up(client_tls):
        link = HTTPSConnection(server.http_address, context=context(callers, client_tls))
        with closing(link):
            link.request("GET", "/v1/resolve?key=10.8.0.11")
            return link.getresponse().status

    with Sink("grpc") as sink, Proxied(sink.url, "grpc", *options, http=True) as server:
        assert server.post(traces(CHECKOUT), context=context(senders, senders)).status == 200
        assert look_up(callers) == 200
        for stranger in (senders, None):
            with pytest.raises(OSError):
                look_up(stranger)
        for stranger in (callers, None):
            with pytest.raises(OSError):
                server.post(traces(CHECKOUT), context=context(senders, stranger))


def test_the_otlp_listeners_answer_no_lookups(tmp_path):
    options = (*mutual_options(LoopbackTls(tmp_path)), "--otlp-allow-unauthenticated")
    with Sink("grpc") as sink, Proxied(sink.url, "grpc", *options, http=True) as server:
        refused = server.call(pb.ResolveRequest(key="10.8.0.11"), "/resolver.v1.Resolver/Resolve")
        assert refused.code() is grpc.StatusCode.UNIMPLEMENTED
        assert server.post(b"", path="/v1/resolve?key=10.8.0.11", method="GET").status == 404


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
