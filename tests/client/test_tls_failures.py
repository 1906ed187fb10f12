"""The command line, the client and the replica say when a failure looks like TLS."""

import datetime

import pytest

from resolver.client import Client, Replica, ResolverError, Tls
from testbed.loopback_tls import LoopbackTls
from testbed.server import Server, run_cli
from testbed.waiting import eventually, free_port


@pytest.fixture(scope="module")
def trusted(tmp_path_factory):
    return LoopbackTls(tmp_path_factory.mktemp("trusted"))


@pytest.fixture(scope="module")
def mutual(trusted, engine):
    files = ("--tls-cert", trusted.cert, "--tls-key", trusted.key, "--tls-client-ca", trusted.ca)
    with Server("--demo", *files) as server:
        yield server


def failure(server, tls):
    with Client(server.address, tls=tls) as client, pytest.raises(ResolverError) as error:
        client.resolve("10.8.0.11")
    return str(error.value)


def test_each_mistake_is_named(demo, mutual, trusted, tmp_path):
    other = LoopbackTls(tmp_path)
    for server, tls, words in [
        (demo, Tls(trusted.ca), "we use TLS, and the server does not seem to"),
        (mutual, None, "it may require TLS"),
        (mutual, Tls(other.ca), "is not from a trusted authority"),
        (mutual, Tls(trusted.ca, server_name="other"), "is for another name"),
        (mutual, Tls(trusted.ca), "it may require a TLS client certificate"),
        (mutual, Tls(trusted.ca, other.cert, other.key), "our TLS client certificate may have"),
    ]:
        assert words in failure(server, tls)


def test_an_expired_certificate_is_named(trusted, tmp_path):
    cert, key = tmp_path / "cert", tmp_path / "key"
    trusted.issue("localhost", cert, key, lifetime=datetime.timedelta(minutes=-1))
    with Server("--demo", "--tls-cert", cert, "--tls-key", key) as server:
        assert "the server's TLS certificate has expired" in failure(server, Tls(trusted.ca))


@pytest.mark.parametrize("command", ["lookup", "explain"])
def test_the_command_line_says_it_in_one_line(mutual, trusted, command):
    done = run_cli(command, "10.8.0.11", "--server", mutual.address, "--tls-ca", trusted.ca)
    (line,) = done.stderr.splitlines()
    assert (done.returncode, "may require a TLS client certificate" in line) == (2, True)


def test_a_replica_says_it_too(mutual, trusted):
    with Replica(mutual.address, tls=Tls(trusted.ca)) as replica:
        eventually(lambda: "may require a TLS client certificate" in str(replica.error))


def test_a_closed_port_is_not_blamed_on_tls(trusted):
    with (
        Client(f"127.0.0.1:{free_port()}", tls=Tls(trusted.ca)) as client,
        pytest.raises(ResolverError, match="Connection refused") as error,
    ):
        client.resolve("10.8.0.11")
    assert "TLS" not in str(error.value)
