"""The Mixer adapter's wire format and rules, and the shipped configuration."""

import base64
import re
import subprocess
import sys
from ipaddress import ip_address
from pathlib import Path

import grpc
import pytest
import yaml
from google.protobuf.descriptor_pb2 import FileDescriptorSet
from google.protobuf.descriptor_pool import DescriptorPool
from hypothesis import given
from hypothesis import strategies as st

from resolver.core.errors import NotReadyError
from resolver.core.rules_parser import build_rules
from resolver.protocols.mesh.mixer import PATH, Mixer, guess_plural
from resolver.sources.files.snapshot import DEMO, load_snapshot
from resolver.wire.mixer_pb2 import OutputMsg
from testbed.objects import RULES, deployment, obj, pod, record, uid_of
from testbed.stores import ScriptedStore, backend_of, resolver_of, resolver_over
from tests.protocols.mesh.wire import decode, encode, finish

EXAMPLES = Path(__file__).parents[3] / "examples" / "mixer"
DEMO_MIXER = Mixer(backend_of(resolver_over(load_snapshot(DEMO, RULES))))
ORDERS = "kubernetes://orders-db-0.shop"


def ip(text):
    return {1: ip_address(text).packed}


def ask(instance, mixer=DEMO_MIXER, **options):
    return OutputMsg.FromString(finish(mixer.generate(encode({1: instance})), **options))


def about(*objects, **options):
    """The answer for the last object, a pod."""
    uid = f"kubernetes://{objects[-1]['metadata']['name']}.shop"
    return ask({1: uid}, Mixer(backend_of(resolver_of(objects, **options))))


def test_all_fields_under_mixers_numbers(demo):
    uid = "kubernetes://checkout-7d9f8b6c5d-x2k4p.shop"
    request = encode({1: {2: ip("10.8.0.11"), 3: uid, 7: 8080, 72295727: "i"}, 3: "dedup"})
    labels = {"app": "checkout", "pod-template-hash": "7d9f8b6c5d", "version": "v2"}
    expected = {
        (1, 8): [encode(ip("::ffff:10.8.0.11"))],
        (2, 9): [b"checkout-7d9f8b6c5d-x2k4p"],
        (3, 10): sorted(encode({1: key, 2: value}) for key, value in labels.items()),
        (4, 11, 24, 29): [b"shop"],
        (6, 13, 23, 28): [b"checkout"],
        (7, 14): [encode(ip("::ffff:192.0.2.1"))],
        (22, 27): [b"istio://shop/workloads/checkout"],
        (25, 26): [b"kubernetes://apis/apps/v1/namespaces/shop/deployments/checkout"],
        (30,): [b"app"],
        (31, 32): [uid.encode()],
    }
    reply = decode(demo.channel.unary_unary(PATH)(request, timeout=10))
    assert len(reply) == 23
    assert {number: sorted(values) for number, values in reply.items()} == {
        number: values for numbers, values in expected.items() for number in numbers
    }


def test_a_malformed_request_is_refused(demo):
    with pytest.raises(grpc.RpcError) as refusal:
        demo.channel.unary_unary(PATH)(b"\xff", timeout=10)
    assert refusal.value.code() is grpc.StatusCode.INVALID_ARGUMENT


@pytest.mark.parametrize(
    ("uid", "address", "workload"),
    [
        (ORDERS, "10.8.0.11", "orders-db"),
        ("orders-db-0.shop", "0.0.0.0", "orders-db"),
        ("10.8.0.41", "10.8.0.11", "orders-db"),
        ("kubernetes://absent.shop", "10.8.0.11", ""),
        ("unknown", "10.8.0.11", ""),
        ("kubernetes://db-migrate-r4j6b.shop", "0.0.0.0", "db-migrate"),
        ("10.8.0.32", "0.0.0.0", ""),
        ("kubernetes://node-exporter-f3g5h.monitoring", "192.0.2.1", "node-exporter"),
        ("", "10.8.0.11", "checkout"),
        ("", "::ffff:10.8.0.11", "checkout"),
        ("", "fd00:8::11", "checkout"),
        ("", "10.8.0.21", "billing"),
        ("", "10.8.0.31", "backup"),
        ("", "10.8.0.41", "orders-db"),
        ("", "10.8.0.51", "storefront"),
        ("", "10.8.0.71", "haproxy"),
        *[("", each, "") for each in ("0.0.0.0", "::", "::ffff:0.0.0.0", "10.9.9.9")],
        *[("", each, "") for each in ("10.8.0.32", "192.0.2.1", "10.96.0.10")],
    ],
)
def test_input_rules(uid, address, workload):
    reply = ask({1: uid, 2: ip(address), 3: uid, 4: ip(address)})
    assert (reply.source_workload_name, reply.destination_workload_name) == (workload, workload)
    assert bool(reply.ByteSize()) == bool(workload)


@pytest.mark.parametrize(("port", "name"), [(5432, "postgres"), (80, ""), (0, ""), (-1, "")])
def test_the_port_names_the_container(port, name):
    for instance in ({3: ORDERS}, {4: ip("10.8.0.41")}):
        reply = ask(instance | {7: port})
        assert (reply.destination_pod_name, reply.destination_container_name) == (
            "orders-db-0",
            name,
        )


def test_a_host_port_counts_for_the_destination_only():
    reply = ask({2: ip("192.0.2.1"), 4: ip("192.0.2.1"), 7: 9100})
    assert (reply.source_pod_name, reply.destination_container_name) == ("", "exporter")


def test_a_bare_pod_with_dots_and_no_address():
    reply = about(pod("a.b.c"))
    assert (reply.source_pod_uid, reply.source_workload_name) == (
        "kubernetes://a.b.c.shop",
        "a.b.c",
    )
    assert not reply.source_owner
    assert not reply.HasField("source_pod_ip")


def test_a_late_report_finds_a_deleted_pod_by_uid_only():
    gone = pod("gone", ip="fd00::1")
    store = ScriptedStore([gone])
    mixer = Mixer(backend_of(resolver_over(store)))
    store.delete(uid_of(gone))
    assert ask({1: "kubernetes://gone.shop"}, mixer).source_pod_ip.value == ip("fd00::1")[1]
    assert ask({2: ip("fd00::1")}, mixer) == OutputMsg()


def test_the_owner_url_has_the_real_plural_and_escaped_names():
    definition = obj(
        "CustomResourceDefinition", "mice", namespace="", api_version="apiextensions.k8s.io/v1"
    )
    names = {"kind": "Mouse", "plural": "mice"}
    definition["spec"] = {"group": "example.test", "scope": "Cluster", "names": names}
    owner = obj("Mouse", "a/b?c", namespace="")
    reply = about(definition, owner, pod("web", owner))
    assert reply.source_owner == "kubernetes://apis/example.test/v1/namespaces/shop/mice/a%2Fb%3Fc"
    assert reply.source_workload_uid == "istio://shop/workloads/a%2Fb%3Fc"
    assert (reply.source_workload_name, reply.source_workload_namespace) == ("a/b?c", "shop")


def test_guessed_plurals():
    kinds = ["Job", "Ingress", "Policy", "Gateway", "Sandbox", "Elasticsearch", "Endpoints"]
    plurals = ["jobs", "ingresses", "policies", "gateways", "sandboxes", "elasticsearches"]
    assert list(map(guess_plural, kinds)) == [*plurals, "endpoints"]


def test_a_renamed_workload_keeps_its_real_owner():
    reply = about(*deployment("web", labels={"service.istio.io/workload-name": "store"}))
    assert reply.source_workload_uid == "istio://shop/workloads/store"
    assert reply.source_owner == "kubernetes://apis/apps/v1/namespaces/shop/deployments/web"


def test_only_exposed_labels_leave():
    rules = build_rules([{"expose": {"labels": ["app"]}}])
    reply = about(pod("web", labels={"app": "web", "team": "x"}), rules=rules)
    assert dict(reply.source_labels) == {"app": "web"}


def test_a_workload_that_may_yet_change_is_awaited_or_left_out():
    cron_job = obj("CronJob", "backup")
    job = obj("Job", "backup-1", cron_job)
    store = ScriptedStore([cron_job])
    mixer = Mixer(backend_of(resolver_over(store)))
    store.put(record(pod("run", job)))
    reply = ask({1: "run.shop"}, mixer)
    assert reply.source_pod_name == "run"
    assert not (reply.source_workload_name or reply.source_workload_uid or reply.source_owner)
    reply = ask({1: "run.shop"}, mixer, meanwhile=lambda: store.put(record(job)))
    assert reply.source_owner == "kubernetes://apis/batch/v1/namespaces/shop/cronjobs/backup"


def test_before_the_first_sync_it_refuses():
    with pytest.raises(NotReadyError):
        ask({1: ORDERS}, Mixer(backend_of(resolver_over())))


@given(st.text(max_size=600), st.binary(max_size=17), st.integers(-(2**63), 2**63 - 1))
def test_nonsense_is_a_miss(uid, address, port):
    assert ask({1: uid, 2: {1: address}, 4: ip("192.0.2.2"), 7: port}) == OutputMsg()


def test_the_template_is_current():
    command = [sys.executable, EXAMPLES / "generate_template.py"]
    assert subprocess.check_output(command) == (EXAMPLES / "template.yaml").read_bytes()


def test_the_configuration_agrees_with_the_template():
    template = yaml.safe_load((EXAMPLES / "template.yaml").read_text())
    files = FileDescriptorSet.FromString(base64.b64decode(template["spec"]["descriptor"])).file
    pool = DescriptorPool()
    for file in files:
        pool.Add(file)
    assert decode(files[-1].options.SerializeToString()) == {
        72295727: [3],
        72295888: [b"kubernetes"],
    }
    method = pool.FindMethodByName(PATH[1:].replace("/", "."))
    inputs = method.input_type.fields_by_name["instance"].message_type.fields_by_name
    assert inputs["source_ip"].message_type.full_name == "istio.policy.v1beta1.IPAddress"
    documents = yaml.safe_load_all((EXAMPLES / "adapter.yaml").read_text())
    instance = next(each["spec"] for each in documents if each["kind"] == "instance")
    assert {*instance["params"], "name"} == set(inputs)
    bindings = instance["attribute_bindings"].values()
    bound = {re.fullmatch(r"output\.(\w+) \| .+", each)[1] for each in bindings}
    assert bound == set(method.output_type.fields_by_name) - {
        "source_host_ip",
        "destination_host_ip",
    }
