"""A scriptable upstream, and senders, for tests of the real server."""

import contextlib
import gzip
import http.client
import queue
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, NamedTuple

import grpc

from testbed.server import Server
from testbed.waiting import free_port
from tests.protocols.otlp.messages import JSON, PROTOBUF, REQUESTS, SERVICES, from_json, to_json

CHECKOUT = {"k8s.pod.ip": "10.8.0.11"}
"""A pod of the demo cluster."""


class Received(NamedTuple):
    request: Any
    headers: dict
    path: str


class Sink:
    """Each of `script` answers one request in turn; after those it accepts everything.

    Over gRPC a step takes the context and returns the response's bytes. Over HTTP it takes
    nothing and returns the status, headers and body.
    """

    def __init__(self, protocol, port=None, tls=None):
        self.protocol, self.port = protocol, port or free_port()
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.port}"
        self.received = queue.Queue()
        self.script = []
        (self._start_grpc if protocol == "grpc" else self._start_http)(tls)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._stop()

    def take(self):
        return self.received.get(timeout=20)

    def _start_grpc(self, tls):
        def export(signal, raw, context):
            request = REQUESTS[signal].FromString(raw)
            self.received.put(Received(request, dict(context.invocation_metadata()), signal))
            return self.script.pop(0)(context) if self.script else b""

        server = grpc.server(
            ThreadPoolExecutor(8), options=[("grpc.max_receive_message_length", -1)]
        )
        for signal, service in SERVICES.items():
            methods = {"Export": grpc.unary_unary_rpc_method_handler(partial(export, signal))}
            server.add_generic_rpc_handlers(
                [grpc.method_handlers_generic_handler(service, methods)]
            )
        if tls:
            pair = (tls.key.read_bytes(), tls.cert.read_bytes())
            credentials = grpc.ssl_server_credentials([pair], tls.ca.read_bytes(), True)
            server.add_secure_port(f"127.0.0.1:{self.port}", credentials)
        else:
            server.add_insecure_port(f"127.0.0.1:{self.port}")
        server.start()
        self._stop = lambda: server.stop(0).wait()

    def _start_http(self, tls):
        sink = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                sent = {name.lower(): value for name, value in self.headers.items()}
                raw = self.rfile.read(int(sent["content-length"]))
                raw = gzip.decompress(raw) if sent.get("content-encoding") == "gzip" else raw
                signal = self.path.rpartition("/")[2]
                is_json = sent["content-type"] == JSON
                request = from_json(signal, raw) if is_json else REQUESTS[signal].FromString(raw)
                sink.received.put(Received(request, sent, self.path))
                status, headers, body = sink.script.pop(0)() if sink.script else (200, {}, b"")
                with contextlib.suppress(ConnectionError):
                    self.send_response(status)
                    for name, value in {"Content-Length": len(body), **headers}.items():
                        self.send_header(name, value)
                    self.end_headers()
                    self.wfile.write(body)

            def log_message(self, *_):
                pass

        server = ThreadingHTTPServer(("127.0.0.1", self.port), Handler)
        if tls:
            context = tls.server_context()
            context.load_verify_locations(tls.ca)
            context.verify_mode = context.verify_mode.CERT_REQUIRED
            server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        self._stop = lambda: (server.shutdown(), server.server_close())


class Proxied(Server):
    """`resolver serve` with both OTLP listeners."""

    def __init__(self, url, protocol, *arguments, source=("--demo",), **options):
        self.grpc_port, self.http_port = free_port(), free_port()
        super().__init__(
            *source,
            *("--otlp-listen", f"127.0.0.1:{self.grpc_port}"),
            *("--otlp-http-listen", f"127.0.0.1:{self.http_port}"),
            *("--otlp-upstream", url, "--otlp-upstream-protocol", protocol),
            *arguments,
            **options,
        )

    def call(self, request, path=f"/{SERVICES['traces']}/Export", credentials=None, **options):
        """Over gRPC. Returns the response's bytes, or the error."""
        target = f"127.0.0.1:{self.grpc_port}"
        raw = request if isinstance(request, bytes) else request.SerializeToString()
        with (
            grpc.secure_channel(target, credentials)
            if credentials
            else grpc.insecure_channel(target)
        ) as channel:
            try:
                return channel.unary_unary(path)(raw, timeout=30, **options)
            except grpc.RpcError as error:
                return error

    def post(self, request, content_type=PROTOBUF, headers=None, path="/v1/traces", **options):
        """Returns the response, with its bytes as `body`."""
        if hasattr(request, "SerializeToString"):
            request = to_json(request) if content_type == JSON else request.SerializeToString()
        method = options.pop("method", "POST")
        kind = http.client.HTTPSConnection if "context" in options else http.client.HTTPConnection
        with contextlib.closing(kind("127.0.0.1", self.http_port, timeout=30, **options)) as link:
            link.request(method, path, request, {"Content-Type": content_type, **(headers or {})})
            response = link.getresponse()
            response.body = response.read()
            return response
