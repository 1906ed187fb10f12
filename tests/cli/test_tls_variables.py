"""The commands take their TLS settings from RESOLVER_TLS_* variables."""

import pytest

from testbed.loopback_tls import LoopbackTls
from testbed.server import Server, run_cli

KEY = "shop/orders-db-0"


@pytest.fixture(scope="module")
def authority(tmp_path_factory):
    return LoopbackTls(tmp_path_factory.mktemp("authority"))


def certificate_variables(authority, name):
    cert, key = authority.ca.with_name(f"{name}.crt"), authority.ca.with_name(f"{name}.key")
    authority.issue(name, cert, key)
    return {"RESOLVER_TLS_CERT": str(cert), "RESOLVER_TLS_KEY": str(key)}


@pytest.fixture(scope="module")
def of_server(authority):
    return certificate_variables(authority, "own") | {"RESOLVER_TLS_CLIENT_CA": str(authority.ca)}


@pytest.fixture(scope="module")
def server(of_server):
    with Server("--demo", env=of_server) as server:
        yield server


@pytest.fixture(scope="module")
def of_caller(authority, server):
    where = {"RESOLVER_SERVER": server.address, "RESOLVER_TLS_CA": str(authority.ca)}
    return certificate_variables(authority, "caller") | where


@pytest.mark.parametrize("command", [["lookup", KEY], ["explain", KEY], ["audit"], ["list"]])
def test_variables_alone_reach_a_server_with_mutual_tls(of_caller, command):
    done = run_cli(*command, env=of_caller)
    assert done.stderr == ""
    assert "shop" in done.stdout


def test_the_server_name_is_checked_and_an_option_wins(of_caller):
    env = of_caller | {"RESOLVER_TLS_SERVER_NAME": "other.example.test"}
    assert "TLS" in run_cli("lookup", KEY, "--timeout=2s", env=env).stderr
    assert run_cli("lookup", KEY, "--tls-server-name=localhost", env=env).returncode == 0


def test_a_command_in_the_servers_environment_needs_only_the_authority(
    authority, server, of_server
):
    options = ["--server", server.address, "--tls-ca", authority.ca]
    assert "StatefulSet/orders-db" in run_cli("lookup", KEY, *options, env=of_server).stdout


def test_a_certificate_option_is_not_paired_with_the_servers_key(of_caller, of_server):
    cert = of_caller["RESOLVER_TLS_CERT"]
    done = run_cli("lookup", KEY, "--tls-cert", cert, env=of_caller | of_server)
    assert "a TLS certificate and its key go together" in done.stderr


def test_the_servers_variables_do_not_turn_tls_on(of_server):
    with Server("--demo") as plaintext:
        done = run_cli("lookup", KEY, "--server", plaintext.address, env=of_server)
    assert "StatefulSet/orders-db" in done.stdout, done.stderr
