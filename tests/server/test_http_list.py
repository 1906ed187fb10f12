import json
from http.client import HTTPConnection, IncompleteRead

import pytest

from testbed.objects import deployment, pod
from testbed.server import Server, run_cli
from testbed.stores import ScriptedStore
from testbed.waiting import eventually
from tests.server.test_http import ask, served_here


@pytest.mark.parametrize("output", ["csv", "json"])
def test_a_list_is_what_the_command_prints(demo, output):
    since, until = "2026-12-01T00:00:00Z", "2026-12-02T00:00:00Z"
    times = ("--since", since, "--until", until)
    printed = run_cli("list", "--server", demo.address, *times, "-o", output).stdout
    response = ask(demo, f"/v1/list?since={since}&until={until}&format={output}")
    assert (response.status, response.text) == (200, printed)
    assert response.getheader("Resolver-Unobserved") == f"{since}/{until}"


@pytest.mark.parametrize("query", ["format=xml", "key=junk", "at=5m", "cluster=north"])
def test_a_bad_filter_is_refused_before_any_row(demo, query):
    response = ask(demo, f"/v1/list?{query}")
    assert (response.status, json.loads(response.text)["code"]) == (400, "INVALID_ARGUMENT")


def test_a_poll_gets_rows_only_once_they_have_changed(plane, namespace):
    plane.api.apply(deployment("web", namespace=namespace, ip="10.1.0.1"))
    with Server("--kubeconfig", plane.kubeconfig(), "-n", namespace, http=True) as server:

        def poll(query, since):
            headers = {"If-None-Match": since.getheader("ETag")}
            return ask(server, f"/v1/list?{query}", headers=headers)

        web, every = ask(server, "/v1/list?workload=web"), ask(server, "/v1/list?")
        assert (poll("workload=web", web).status, poll("", every).status) == (304, 304)
        assert poll("workload=other", web).status == 200
        plane.api.apply(deployment("other", namespace=namespace, ip="10.1.0.2"))
        eventually(lambda: server.workload("10.1.0.2") == "Deployment/other")
        assert poll("workload=web", web).status == 304
        assert "10.1.0.2" in poll("", every).text


def test_a_304_names_the_one_tag_that_matched(demo):
    tag = ask(demo, "/v1/list").getheader("ETag")
    response = ask(demo, "/v1/list", headers={"If-None-Match": f'"old.old", W/{tag}'})
    assert (response.status, response.getheader("ETag")) == (304, tag)


def test_a_304_still_says_that_rows_may_be_missing():
    store = ScriptedStore([pod("a", ip="10.0.0.1")])
    store.set_state(ready=True, stale=True)

    def poll(server):
        tag = ask(server, "/v1/list").getheader("ETag")
        return ask(server, "/v1/list", headers={"If-None-Match": tag})

    response = served_here(store, poll)
    assert (response.status, response.getheader("Resolver-Unobserved")[-3:]) == (304, "/..")


def test_a_long_list_is_streamed_and_never_passes_for_whole_when_cut_short(snapshot):
    labels = {f"label-{number}": "x" * 60 for number in range(200)}
    pods = [pod(f"p{n}", ip=f"10.0.{n // 250}.{n % 250}", labels=labels) for n in range(1500)]
    with Server("--snapshot", snapshot(pods), http=True) as server:
        path = "/v1/list?key=10.0.0.0/16"
        whole = ask(server, path)
        assert len(whole.text.splitlines()) == len(pods)
        assert ask(server, path, headers={"If-None-Match": whole.getheader("ETag")}).status == 304
        connection = HTTPConnection(server.http_address, timeout=20)
        connection.request("GET", path)
        unread = connection.getresponse()
        assert server.workload("10.0.0.1") == "Pod/p1"
        assert server.stop() == 0
        with pytest.raises((IncompleteRead, ConnectionError)):
            unread.read()
        assert "Traceback" not in server.log
