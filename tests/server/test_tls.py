"""The server's own TLS: whom it lets in, and how it takes new files."""

import socket
import ssl
import time
from datetime import timedelta
from types import SimpleNamespace

import grpc
import pytest
from cryptography.hazmat.primitives import serialization

from resolver.v1 import resolver_pb2 as pb
from resolver.v1.resolver_pb2_grpc import ResolverStub
from testbed.loopback_tls import LoopbackTls
from testbed.otlp_overload import EXPORT
from testbed.server import Server, run_cli
from testbed.tls_caller import REFUSED, ask, ask_on, connect, export, identity
from testbed.waiting import free_port

KEY = "10.8.0.11"
OPTIONS = {"--tls-cert": "tls.crt", "--tls-key": "tls.key", "--tls-client-ca": "ca.crt"}
FREE_PORTS = ("--listen", "127.0.0.1:0", "--admin-listen", "127.0.0.1:0")


class Generation:
    """An authority of its own, with a server and a client."""

    def __init__(self, folder):
        folder.mkdir()
        authority = LoopbackTls(folder)
        self.server = identity(authority, folder, "server")
        self.client = identity(authority, folder, "client")


class Mount:
    """Changes its files all at once, by the links that the kubelet uses for a Secret."""

    def __init__(self, folder, files):
        self.folder = folder
        self.arguments = [f"{option}={folder / name}" for option, name in OPTIONS.items()]
        self._versions = 0
        self.swap(files)
        for name in files:
            (folder / name).symlink_to(f"..data/{name}")

    def swap(self, files):
        self._versions += 1
        version = self.folder / f"..{self._versions}"
        version.mkdir(parents=True)
        for name, content in files.items():
            if content is not None:
                (version / name).write_bytes(content)
        (self.folder / "..next").symlink_to(version)
        (self.folder / "..next").replace(self.folder / "..data")


@pytest.fixture
def old(tmp_path):
    return Generation(tmp_path / "old")


@pytest.fixture
def new(tmp_path):
    return Generation(tmp_path / "new")


@pytest.fixture
def mount(tmp_path, old):
    return Mount(tmp_path / "mount", old.server)


@pytest.fixture
def server(mount):
    with Server("--demo", *mount.arguments) as running:
        yield running


@pytest.fixture
def expected(demo):
    return demo.workload(KEY)


def test_messages_of_many_records_pass_both_ways(server, old):
    with connect(server, old.client) as channel:
        stub = ResolverStub(channel)
        large = stub.Resolve.future(pb.ResolveRequest(key="k" * (3 << 20)), timeout=30)
        request = pb.BatchResolveRequest(keys=[KEY] * 2000)
        batches = [stub.BatchResolve.future(request, timeout=30) for _ in range(8)]
        assert {len(each.result().answers) for each in batches} == {2000}
        assert large.result().answer.outcome == pb.OUTCOME_INVALID


def test_only_a_certificate_from_the_client_authority_gets_in(server, old, new, expected):
    trust = {"ca.crt": old.client["ca.crt"]}
    assert ask(server, KEY, trust) == REFUSED
    assert ask(server, KEY, new.client | trust) == REFUSED
    assert ask_on(server.channel, KEY) == REFUSED
    assert ask(server, KEY, old.client) == expected


def test_without_a_client_authority_no_certificate_is_needed(mount, old, expected):
    with Server("--demo", *mount.arguments[:2]) as server:
        assert ask(server, KEY, {"ca.crt": old.client["ca.crt"]}) == expected


def test_certificate_and_authority_rotate_with_no_restart(server, mount, old, new, expected):
    trust_new = {"ca.crt": new.client["ca.crt"]}
    with connect(server, old.client) as open_connection:
        assert ask_on(open_connection, KEY) == expected

        mount.swap(old.server | {"ca.crt": old.server["ca.crt"] + new.server["ca.crt"]})
        assert ask(server, KEY, old.client) == expected
        assert ask(server, KEY, new.client | {"ca.crt": old.client["ca.crt"]}) == expected
        assert ask(server, KEY, new.client) == REFUSED

        mount.swap(new.server)
        assert ask(server, KEY, new.client) == expected
        assert ask(server, KEY, old.client | trust_new) == REFUSED
        assert ask_on(open_connection, KEY) == expected
    assert server.messages.count("loaded the new certificates") == 2


# A client that dials an IP address sends no server name.
@pytest.mark.parametrize("name", ["localhost", "127.0.0.1"])
def test_otlp_over_http_is_guarded_and_rotates_alike(mount, old, new, upstream, name):
    address = f"127.0.0.1:{free_port()}"
    otlp = ["--otlp-http-listen", address, "--otlp-upstream", upstream.url]
    with Server("--demo", *mount.arguments, *otlp):
        for current, other in ((old, new), (new, old)):
            mount.swap(current.server)
            trust = {"ca.crt": current.client["ca.crt"]}
            assert export(address, trust, server_name=name) == REFUSED
            assert export(address, other.client | trust, server_name=name) == REFUSED
            assert export(address, current.client, server_name=name) == 200


def test_otlp_over_grpc_follows_its_own_certificates(mount, old, new, upstream, tmp_path):
    def outcome(files):
        trust = {"ca.crt": current.client["ca.crt"]}
        with connect(SimpleNamespace(address=address), files | trust) as channel:
            return channel.unary_unary(EXPORT).future(b"", timeout=20).code()

    address, own = f"127.0.0.1:{free_port()}", Mount(tmp_path / "own", new.server)
    otlp = ["--otlp-listen", address, "--otlp-upstream", upstream.url]
    otlp += [each.replace("--", "--otlp-", 1) for each in own.arguments]
    with Server("--demo", *mount.arguments, *otlp) as server:
        for current, other in ((new, old), (old, new)):
            own.swap(current.server)
            assert outcome({}) == outcome(other.client) == REFUSED
            assert outcome(current.client) == grpc.StatusCode.OK
            assert ask(server, KEY, new.client | {"ca.crt": old.client["ca.crt"]}) == REFUSED


@pytest.mark.parametrize("version", [ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3])
def test_a_resumed_session_does_not_outlive_its_authority(
    mount, old, new, upstream, tmp_path, version
):
    port = free_port()
    context = ssl.create_default_context(cadata=old.client["ca.crt"].decode())
    context.load_cert_chain(tmp_path / "old" / "client.crt", tmp_path / "old" / "client.key")
    context.maximum_version = version

    def request(session=None):
        plain = socket.create_connection(("127.0.0.1", port), timeout=20)
        try:
            with context.wrap_socket(plain, server_hostname="localhost", session=session) as tls:
                tls.sendall(b"GET / HTTP/1.0\r\n\r\n")
                return tls.makefile("rb").read(4), tls.session
        except OSError:
            return b"", None

    otlp = ["--otlp-http-listen", f"127.0.0.1:{port}", "--otlp-upstream", upstream.url]
    with Server("--demo", *mount.arguments, *otlp):
        reply, session = request()
        assert reply == b"HTTP"
        mount.swap(old.server | {"ca.crt": new.server["ca.crt"]})
        assert request(session)[0] == b""


def test_a_half_written_rotation_keeps_the_old_files(server, mount, old, new, expected):
    halves = [{"tls.crt": new.server["tls.crt"]}, {"tls.key": new.server["tls.key"]}]
    for name, content in old.server.items():
        halves += [{name: None}, {name: b""}, {name: content[: len(content) // 2]}]
    for name in ("ca.crt", "tls.crt"):
        halves.append({name: new.server[name] + old.server["ca.crt"][:200]})
    for half in halves:
        mount.swap(old.server | half)
        assert ask(server, KEY, old.client) == expected, half

    warnings = server.messages
    assert warnings[-1].startswith("keeping the old certificates")
    assert ask(server, KEY, old.client) == expected
    assert server.messages == warnings

    (mount.folder / "tls.crt").write_bytes(new.server["tls.crt"])
    (mount.folder / "tls.key").write_bytes(new.server["tls.key"])
    assert ask(server, KEY, old.client | {"ca.crt": new.client["ca.crt"]}) == expected


# Each certificate began an hour ago.
@pytest.mark.parametrize(
    ("hours", "warning"), [(-0.5, "expired at"), (0.1, "expires at"), (0.5, None)]
)
def test_expiry_is_logged_and_exported_and_follows_a_rotation(mount, new, tmp_path, hours, warning):
    def hours_left(file):
        expires = server.metric("resolver_tls_expiry_timestamp_seconds", file=file)
        return round((expires - time.time()) / 3600, 1)

    mount.swap(identity(LoopbackTls(tmp_path), tmp_path, "server", lifetime=timedelta(hours=hours)))
    with Server("--demo", *mount.arguments) as server:
        warnings = [each for each in server.messages if each.startswith("the certificate in")]
        assert [f"tls.crt {warning}" in each for each in warnings] == ([True] if warning else [])
        assert (hours_left("cert"), hours_left("client_ca")) == (hours, 7 * 24)
        mount.swap(new.server)
        assert hours_left("cert") == 7 * 24


def encrypted(key):
    return serialization.load_pem_private_key(key, None).private_bytes(
        serialization.Encoding.PEM,
        serialization.PrivateFormat.PKCS8,
        serialization.BestAvailableEncryption(b"password"),
    )


def error_of(*arguments):
    done = run_cli("serve", "--demo", *FREE_PORTS, *arguments)
    assert (done.returncode, done.stderr.count("\n")) == (2, 1), done.stderr
    return done.stderr


@pytest.mark.parametrize(
    ("name", "spoil", "cause"),
    [
        ("tls.crt", lambda old: None, "No such file"),
        ("tls.crt", lambda old: b"\xff\xfe", "not a PEM certificate"),
        ("tls.key", lambda old: old.client["tls.key"], "its own unencrypted key"),
        ("tls.key", lambda old: encrypted(old.server["tls.key"]), "unencrypted key"),
        ("ca.crt", lambda old: b"", "holds no PEM certificate"),
        ("ca.crt", lambda old: old.server["tls.key"], "holds no PEM certificate"),
    ],
)
def test_a_bad_file_is_one_line_that_names_it(mount, old, name, spoil, cause):
    mount.swap(old.server | {name: spoil(old)})
    error = error_of(*mount.arguments)
    assert str(mount.folder / name) in error
    assert cause in error


def test_options_that_need_each_other_say_so(mount):
    cert, _, authority = mount.arguments
    assert "--tls-cert and --tls-key go together" in error_of(cert)
    assert "--tls-client-ca needs --tls-cert" in error_of(authority)
