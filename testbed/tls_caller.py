"""A caller that makes a new TLS connection for each call."""

import http.client
import ssl
import tempfile

import grpc

from resolver.v1 import resolver_pb2 as pb
from resolver.v1.resolver_pb2_grpc import ResolverStub
from testbed.server import workload_of

REFUSED = grpc.StatusCode.UNAVAILABLE


def connect(server, files, server_name="localhost"):
    """`files` is what a TLS Secret holds."""
    credentials = grpc.ssl_channel_credentials(*map(files.get, ("ca.crt", "tls.key", "tls.crt")))
    options = [("grpc.ssl_target_name_override", server_name)]
    return grpc.secure_channel(
        server.address, credentials, [*options, ("grpc.use_local_subchannel_pool", 1)]
    )


def ask_on(channel, key):
    """The workload, or else the call's status."""
    try:
        reply = ResolverStub(channel).Resolve(pb.ResolveRequest(key=key), timeout=20)
    except grpc.RpcError as error:
        return error.code()
    return workload_of(reply.answer)


def ask(server, key, files, server_name="localhost"):
    with connect(server, files, server_name) as channel:
        return ask_on(channel, key)


def export(address, files, body=b"{}", server_name="localhost"):
    """Posts OTLP traces in JSON. The HTTP status, or else `REFUSED`."""
    context = ssl.create_default_context(cadata=files["ca.crt"].decode())
    if "tls.crt" in files:
        with tempfile.NamedTemporaryFile(buffering=0) as file:
            file.write(files["tls.crt"] + files["tls.key"])
            context.load_cert_chain(file.name)
    connection = http.client.HTTPConnection(address, timeout=20)
    connection.connect()
    try:
        connection.sock = context.wrap_socket(connection.sock, server_hostname=server_name)
        connection.request("POST", "/v1/traces", body, {"Content-Type": "application/json"})
        return connection.getresponse().status
    except OSError:
        return REFUSED
    finally:
        connection.close()


def identity(authority, folder, name, **options):
    """A new certificate from a `LoopbackTls`, as a TLS Secret would hold it."""
    cert, key = folder / f"{name}.crt", folder / f"{name}.key"
    authority.issue(name, cert, key, **options)
    files = {"ca.crt": authority.ca, "tls.crt": cert, "tls.key": key}
    return {file: path.read_bytes() for file, path in files.items()}
