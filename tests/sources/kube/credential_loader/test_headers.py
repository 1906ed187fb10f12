"""Impersonation, beside the real kubectl."""

import pytest

from testbed.api import read_rule
from testbed.fault_proxy import FaultProxy


def test_we_have_only_the_rights_of_the_impersonated_user(plane, namespace, readers):
    user = {"token": plane.admin_token, "as": f"system:serviceaccount:{namespace}:guest"}
    kubeconfig = readers.write(user)
    assert "Forbidden" in readers.kubectl(kubeconfig)
    assert "forbidden" in readers.resolver(kubeconfig)
    plane.api.grant(namespace, "guest", [read_rule("", "pods")], within=namespace)
    readers.assert_both_read(kubeconfig)


def test_every_request_carries_the_headers_that_kubectl_sends(plane, readers):
    def impersonation(request):
        pairs = [(name.lower(), value) for name, value in request.headers.items()]
        return tuple(sorted(pair for pair in pairs if pair[0].startswith("impersonate-")))

    user = {
        "token": plane.admin_token,
        "as": "zoë",
        "as-uid": "42",
        "as-groups": ["system:masters", "a, b"],
        "as-user-extra": {"acme.com/project": ["a", "b"], "50% é:!~*": ["z"], "Scopes": ["v"]},
    }
    with FaultProxy(plane, tls=True) as proxy:
        kubeconfig = readers.write(user, server=proxy.url)
        assert readers.kubectl(kubeconfig) == ""
        expected = impersonation(proxy.requests[-1])
        proxy.requests.clear()
        assert readers.resolver(kubeconfig) == ""
        assert len(expected) == 8
        assert {impersonation(request) for request in proxy.requests} == {expected}


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"as-groups": ["viewers"]}, "need a user to impersonate"),
        ({"as-uid": "42"}, "need a user to impersonate"),
        ({"as-user-extra": {"a": ["b"]}}, "need a user to impersonate"),
        ({"as": "bob\r\nImpersonate-Group: system:masters"}, "has a line break"),
        ({"as": "bob", "as-groups": "system:masters"}, "as-groups"),
    ],
)
def test_impersonation_that_kubectl_refuses_is_refused(plane, readers, settings, words):
    kubeconfig = readers.write({"token": plane.admin_token, **settings})
    assert readers.kubectl(kubeconfig)
    assert words in readers.resolver(kubeconfig)
