import asyncio
import contextlib
import json
import socket
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from types import SimpleNamespace
from urllib.parse import urlencode

import pytest
from google.protobuf.json_format import MessageToDict
from openapi_schema_validator import OAS31Validator
from openapi_spec_validator import validate

from resolver.protocols.native import listing
from resolver.protocols.native.lookups import Native
from resolver.server import limits
from resolver.server.dispatcher import Dispatcher
from resolver.server.options import Address, ServerOptions
from resolver.server.transports.http.listener import serve_http
from resolver.v1 import resolver_pb2 as pb
from testbed.loopback_tls import LoopbackTls
from testbed.objects import deployment
from testbed.server import Server, run_cli
from testbed.stores import ScriptedStore, backend_of, resolver_over
from testbed.waiting import eventually, free_port

POD, REUSED = "10.8.0.11", "10.8.0.41"
KEYS = [POD, "10.8.0.12", "10.8.0.32", "10.8.0.61", "192.0.2.1:9100", "192.0.2.1", "10.96.0.10"]
KEYS += ["shop/report-20261201-k2d9f", "10.9.9.9", '"<é>\n', ""]


def ask(server, path, body=None, headers=(), method=None):
    """Returns the response, with its body as `text`."""
    connection = HTTPConnection(server.http_address, timeout=20)
    try:
        body = json.dumps(body) if isinstance(body, dict) else body
        connection.request(method or ("POST" if body else "GET"), path, body, dict(headers))
        response = connection.getresponse()
        response.text = response.read().decode()
        return response
    finally:
        connection.close()


def resolve(server, **parameters):
    return json.loads(ask(server, f"/v1/resolve?{urlencode(parameters)}").text)


def connect(server, sent):
    host, port = server.http_address.split(":")
    connection = socket.create_connection((host, int(port)), timeout=20)
    connection.sendall(sent)
    return connection


def served_here(store, use):
    """Calls `use` with a listener in this process, whose store and limits a test can set."""
    backend = backend_of(resolver_over(store))
    dispatcher = Dispatcher([*Native(backend).methods(), *listing.methods(backend)], backend, 10)
    options = ServerOptions(http_listen=Address("127.0.0.1", free_port()))

    async def serve():
        async with serve_http(dispatcher, backend, options, None, grace=1):
            server = SimpleNamespace(http_address=str(options.http_listen))
            return await asyncio.to_thread(use, server)

    return asyncio.run(serve())


def post_head(size):
    return b"POST /v1/resolve HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n" % size


def test_an_answer_is_what_lookup_prints(demo):
    printed = run_cli("lookup", "--server", demo.address, "-o", "json", *KEYS).stdout
    assert [resolve(demo, key=key) for key in KEYS] == list(map(json.loads, printed.splitlines()))


@pytest.mark.parametrize("options", [{}, {"brief": True}, {"owner_kind": "Job"}])
def test_a_batch_is_what_grpc_gives(demo, options):
    request = {"keys": KEYS * 150, **options}
    reply = demo.stub.BatchResolve(pb.BatchResolveRequest(**request))
    expected = MessageToDict(reply, preserving_proto_field_name=True)
    assert json.loads(ask(demo, "/v1/resolve", request).text) == expected


def test_times(demo):
    for at in ("2026-12-01T10:15:00Z", "2026-12-01T12:15:00+02:00", "1796120100"):
        answer = json.loads(ask(demo, f"/v1/resolve?key={REUSED}&at={at}&wait=1s").text)
        assert answer["workload"]["kind"] == "Job"
    times = ["2026-12-01T11:15:00.5Z", None, 1796123700]
    batch = {"keys": [REUSED] * 3, "key_times": times, "at": "2026-12-01T10:15:00Z"}
    answers = json.loads(ask(demo, "/v1/resolve", batch).text)["answers"]
    assert [each["workload"]["kind"] for each in answers] == ["StatefulSet", "Job", "StatefulSet"]


@pytest.mark.parametrize(
    ("path", "body", "status", "words"),
    [
        ("/v1/resolve", None, 400, "give a key"),
        ("/v1/resolve?key=a&time=5m", None, 400, "no parameter 'time'; there are key, at"),
        ("/v1/resolve?key=a&key=b", None, 400, "key is given twice"),
        ("/v1/resolve?key=a&at=", None, 400, "at: '' is not a time"),
        ("/v1/resolve?key=a&at=2026-12-01T10:00:00", None, 400, "no time zone"),
        ("/v1/resolve?key=a&brief=maybe", None, 400, "true or false"),
        ("/v1/resolve?key=%ff%00&wait=-1s", None, 400, "not a duration"),
        ("/v1/resolve?at=5m", {"keys": []}, 400, "go in its body"),
        ("/v1/resolve", "{", 400, "not a BatchResolveRequest"),
        ("/v1/resolve", b'{"keys":["\xff"]}', 400, "not a BatchResolveRequest"),
        ("/v1/resolve", {"keys": [1]}, 400, "$.keys[0]"),
        ("/v1/resolve", {"keys": [], "times": []}, 400, "unknown field `times`"),
        ("/v1/resolve", {"keys": ["a"] * 2001}, 400, "at most 2000"),
        ("/v1/resolve", {"keys": ["a"], "key_times": [None, None]}, 400, "2 entries for 1 keys"),
        ("/v1/resolve", {"keys": ["a"], "key_times": [0]}, 400, "key_times: '0.0' is not a time"),
        ("/v1/resolve", {"keys": ["a" * (4 << 20)]}, 413, "at most 4194304 bytes"),
        ("/", None, 404, "the paths are /v1/resolve"),
        ("/v1/openapi.json", "x", 405, "use GET"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_request_is_told_why(demo, path, body, status, words):
    response = ask(demo, path, body)
    assert (response.status, words in json.loads(response.text)["message"]) == (status, True)


@pytest.mark.parametrize(
    ("host", "status"),
    [
        *[(host, 200) for host in ("localhost:8080", "127.0.0.1", "[::1]:80")],
        *[(host, 403) for host in ("a.example:8080", "localhost.example", "127.0.0.1.example")],
    ],
)
def test_a_page_that_points_its_name_at_loopback_reads_nothing(demo, host, status):
    headers = {"Host": host, "Origin": "http://a.example"}
    response = ask(demo, f"/v1/resolve?key={POD}", headers=headers)
    assert (response.status, "checkout" in response.text) == (status, status == 200)
    assert response.getheader("Access-Control-Allow-Origin") is None


def test_it_is_guarded_as_the_grpc_listener_is(tmp_path):
    done = run_cli("serve", "--demo", "--http-listen", ":0")
    assert (done.returncode, "--http-listen 0.0.0.0:0 would let" in done.stderr) == (2, True)
    authority = LoopbackTls(tmp_path)
    cert, key = authority.cert, authority.key
    tls = ("--tls-cert", cert, "--tls-key", key, "--tls-client-ca", authority.ca)
    with Server("--demo", *tls, http=True) as server:

        def get(context):
            connection = HTTPSConnection(server.http_address, context=context, timeout=20)
            connection.request("GET", f"/v1/resolve?key={POD}", headers={"Host": "resolver.svc"})
            return json.load(connection.getresponse())

        context = authority.client_context()
        with pytest.raises(OSError):
            get(context)
        with pytest.raises((OSError, HTTPException)):
            resolve(server, key=POD)
        context.load_cert_chain(cert, key)
        assert get(context)["workload"]["name"] == "checkout"


def test_a_replica_that_is_not_ready_gives_no_miss(plane):
    kubeconfig = plane.kubeconfig(server=f"https://127.0.0.1:{free_port()}")
    with Server("--kubeconfig", kubeconfig, ready=False, http=True) as server:
        response = ask(server, f"/v1/resolve?key={POD}")
        assert (response.status, json.loads(response.text)["reason"]) == (503, "not-ready")


def test_calls_share_the_limit_and_the_metrics_of_grpc():
    with Server("--demo", "--max-concurrent-calls", 1, http=True) as server:
        with connect(server, post_head(100) + b"{") as slow:
            eventually(lambda: server.metric("resolver_open_calls") == 1)
            assert server.workload(POD) == "Deployment/checkout"
            assert slow.recv(1000).startswith(b"HTTP/1.1 503")
        eventually(lambda: server.metric("resolver_open_calls") == 0)
        held = b"GET /v1/resolve?key=10.9.9.9&wait=30s HTTP/1.1\r\nHost: localhost\r\n\r\n"
        with connect(server, held):
            eventually(lambda: server.metric("resolver_open_calls") == 1)
            response = ask(server, f"/v1/resolve?key={POD}")
            assert (response.status, json.loads(response.text)["reason"]) == (503, "overloaded")
        eventually(lambda: server.metric("resolver_open_calls") == 0)
        assert resolve(server, key=POD)["outcome"] == "OUTCOME_POD"
        assert server.metric("resolver_lookups_total", protocol="native", outcome="pod") == 2
        with connect(server, held) as waiting:
            eventually(lambda: server.metric("resolver_open_calls") == 1)
            assert server.stop() == 0
            assert waiting.recv(1000).startswith(b"HTTP/1.1 200")
        assert "Traceback" not in server.log


def test_an_old_connection_is_closed_so_that_callers_find_new_replicas():
    with Server("--demo", "--max-connection-age", "200ms", http=True) as server:
        connection = HTTPConnection(server.http_address, timeout=20)

        def is_closed_after_an_answer():
            connection.request("GET", f"/v1/resolve?key={POD}")
            response = connection.getresponse()
            assert b"checkout" in response.read()
            return response.will_close

        eventually(is_closed_after_an_answer)


def test_connections_past_the_limit_are_closed_until_one_leaves(monkeypatch):
    monkeypatch.setattr(limits, "max_connections", lambda _: 2)

    def is_answered(connection):
        try:
            connection.request("GET", f"/v1/resolve?key={POD}")
            return b"checkout" in connection.getresponse().read()
        except ConnectionError:
            connection.close()
            return False

    def use(server):
        first, second, third, fourth = (
            HTTPConnection(server.http_address, timeout=20) for _ in range(4)
        )
        answered = list(map(is_answered, (first, second, third, fourth, first)))
        assert answered == [True, True, False, False, True]
        first.close()
        eventually(lambda: is_answered(third))
        assert (is_answered(fourth), is_answered(second)) == (False, True)
        second.close()
        third.close()

    served_here(ScriptedStore(deployment("checkout", ip=POD)), use)


def test_stalled_bodies_and_unread_replies_give_way_to_others():
    body = json.dumps({"keys": [POD] * 2000}).encode()
    with Server("--demo", http=True) as server, contextlib.ExitStack() as stack:
        for _ in range(10):
            with contextlib.suppress(ConnectionError):
                stack.enter_context(connect(server, post_head(4 << 20) + b" " * (3 << 20)))
        eventually(lambda: server.metric("resolver_http_refusals_total", cause="unreadable") > 0)
        request = post_head(len(body)) + body
        callers = [stack.enter_context(connect(server, request)) for _ in range(40)]

        def served_in_place_of_others():
            # The kernel's buffers take two replies, and a refusal is small, so callers ask on.
            for caller in callers:
                with contextlib.suppress(ConnectionError):
                    caller.sendall(request)
            status = ask(server, "/v1/resolve", body).status
            closed = server.metric("resolver_connections_closed_total", cause="unread_replies")
            assert server.metric("resolver_unread_reply_bytes") <= 40 << 20
            return status == 200 and closed

        eventually(served_in_place_of_others, timeout=30, interval=0.3)
        assert "Traceback" not in server.log


def test_the_openapi_document_describes_the_server(demo):
    document = json.loads(ask(demo, "/v1/openapi.json").text)
    validate(document)
    served = json.loads(ask(demo, "/").text)["message"].removeprefix("the paths are ").split(", ")
    assert sorted(document["paths"]) == sorted(served)

    def check(described, value, media_type="application/json"):
        schema = described["content"][media_type]["schema"]
        OAS31Validator(schema | {"components": document["components"]}).validate(value)

    examples = {"key": POD, "at": "2026-12-01T10:15:00Z", "wait": "0s", "brief": "false"}
    examples |= {"since": "2026-12-01T00:00:00Z", "until": "1s", "format": "json"}
    for path, operations in document["paths"].items():
        allowed = ask(demo, path, method="PUT").getheader("Allow")
        assert allowed.lower().split(", ") == list(operations)
        names = [each["name"] for each in operations["get"].get("parameters", ())]
        query = urlencode({name: examples.get(name, "") for name in names})
        assert ask(demo, f"{path}?{query}").status == 200
    listed = document["paths"]["/v1/list"]["get"]["responses"]["200"]
    for line in ask(demo, f"/v1/list?since={examples['since']}").text.splitlines():
        check(listed, json.loads(line), "application/x-ndjson")
    get, post = document["paths"]["/v1/resolve"].values()
    for key in KEYS:
        check(get["responses"]["200"], resolve(demo, key=key))
    check(document["components"]["responses"]["Refusal"], resolve(demo))
    batch = {"keys": [POD], "key_times": [examples["at"]], "at": examples["at"], "wait": "0s"}
    batch |= {"cluster": "", "owner_kind": "Job", "brief": False}
    assert set(batch) == set(document["components"]["schemas"]["BatchResolveRequest"]["properties"])
    check(post["requestBody"], batch)
    check(
        post["responses"]["200"],
        {"answers": json.loads(ask(demo, "/v1/resolve", batch).text)["answers"]},
    )
