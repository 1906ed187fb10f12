import grpc
import pytest
from google.protobuf.timestamp_pb2 import Timestamp
from grpc_health.v1 import health_pb2, health_pb2_grpc

from resolver.core.answer import Miss, Outcome
from resolver.core.audit import Problem
from resolver.core.time.claims import State
from resolver.core.walk import NameSource, WalkEnd
from resolver.protocols.native.lookups import MAX_BATCH_KEYS
from resolver.v1 import resolver_pb2 as pb
from testbed.objects import deployment, obj, pod, ref
from testbed.server import Server, workload_of
from testbed.waiting import eventually

KEYS = ["10.8.0.21", "junk", "10.8.0.99", "192.0.2.1", "10.96.0.10", "10.8.0.21"]
BILLING = "DeploymentConfig/billing"
NAMES = [BILLING, "INVALID", "UNKNOWN", "NODE", "SERVICE", BILLING]


def refusal(call, request):
    with pytest.raises(grpc.RpcError) as raised:
        call(request, timeout=10)
    return raised.value.code(), raised.value.details()


@pytest.mark.parametrize(
    "options", [{}, {"brief": True}, {"owner_kind": "Job"}, {"wait": {"nanos": 1}}]
)
def test_the_three_methods_agree(demo, options):
    single = [demo.resolve(key, **options) for key in KEYS]
    batch = demo.stub.BatchResolve(pb.BatchResolveRequest(keys=KEYS, **options)).answers
    stream = demo.stub.StreamResolve(pb.StreamResolveRequest(key=key, **options) for key in KEYS)
    assert single == list(batch) == [each.answer for each in stream]
    assert list(map(workload_of, single)) == NAMES


def test_a_full_answer_and_a_brief_one(demo):
    full, brief = (demo.resolve("[fd00:8::11]:15090", brief=each) for each in (False, True))
    assert [link.kind for link in full.chain] == ["ReplicaSet", "Deployment"]
    assert (full.workload, full.workload.api_version) == (full.root, "apps/v1")
    assert (full.canonical_service, full.canonical_revision) == ("checkout", "v2")
    assert full.container == pb.Container(name="proxy", image="registry.example/proxy:1")
    assert full.pod == pb.Pod(
        name="checkout-7d9f8b6c5d-x2k4p",
        namespace="shop",
        uid=brief.pod.uid,
        addresses=["10.8.0.11", "fd00:8::11"],
        node="node-1",
        service_account="checkout",
        labels={"app": "checkout", "version": "v2", "pod-template-hash": "7d9f8b6c5d"},
        state=pb.POD_STATE_LIVE,
        start_time=Timestamp(seconds=1796119200),
    )
    assert demo.resolve(brief.pod.uid).pod == full.pod
    full.ClearField("chain")
    full.ClearField("root")
    full.pod.CopyFrom(pb.Pod(name=full.pod.name, namespace="shop", uid=full.pod.uid))
    assert brief == full


def test_owner_kind_looks_at_all_references_controllers_first(snapshot):
    mere, controlling = obj("Fleet", "a-mere"), obj("Fleet", "z-controlling")
    bundle = obj("Addon", "bundle")
    objects = deployment("web", ref(mere, False), ref(bundle, None), controlling, ip="10.0.0.1")
    objects += [mere, controlling, bundle, pod("cut-off", obj("Job", "absent"))]
    with Server("--snapshot", snapshot(objects)) as server:

        def owner(kind, key="10.0.0.1"):
            answer = server.resolve(key, owner_kind=kind)
            return answer.owner.name or pb.OwnerOutcome.Name(answer.owner_outcome)

        assert [owner(kind) for kind in ("Fleet", "addon", "Deployment.apps", "Deployment.x")] == [
            "z-controlling",
            "bundle",
            "web",
            "OWNER_OUTCOME_NONE",
        ]
        assert owner("CronJob", "shop/cut-off") == "OWNER_OUTCOME_UNKNOWN"


def test_a_time_for_each_key(demo):
    times = [Timestamp(seconds=1796119200 + offset) for offset in (-10, 7200)]
    request = pb.BatchResolveRequest(keys=["10.8.0.41"] * 3, key_times=[*times, {}], at=times[0])
    answers = demo.stub.BatchResolve(request).answers
    assert list(map(workload_of, answers)) == ["UNKNOWN", "StatefulSet/orders-db", "UNKNOWN"]
    assert answers[0].miss_reason == pb.MISS_REASON_NOT_OBSERVED


@pytest.mark.parametrize(
    ("fields", "complaint"),
    [
        ({"keys": ["a"] * (MAX_BATCH_KEYS + 1)}, "over the limit of 2000"),
        ({"keys": ["a", "b"], "key_times": [{}]}, "1 entries for 2 keys"),
        ({"keys": ["a"], "wait": {"seconds": -1}}, "wait is negative"),
        ({"keys": ["a"], "owner_kind": "K" * 513}, "at most 512 characters"),
    ],
)
def test_a_malformed_batch_is_refused(demo, fields, complaint):
    code, details = refusal(demo.stub.BatchResolve, pb.BatchResolveRequest(**fields))
    assert (code, complaint in details) == (grpc.StatusCode.INVALID_ARGUMENT, True)


def test_bytes_that_are_no_request_and_a_message_over_the_limit(demo):
    call = demo.channel.unary_unary("/resolver.v1.Resolver/Resolve")
    assert refusal(call, b"\xff\xff")[0] == grpc.StatusCode.INVALID_ARGUMENT
    code, details = refusal(call, bytes(5 << 20))
    assert (code, "4194304" in details) == (grpc.StatusCode.RESOURCE_EXHAUSTED, True)


def test_a_reply_that_would_not_fit_says_what_to_do(snapshot):
    labels = {f"label-{number}": "v" * 60 for number in range(100)}
    with Server("--snapshot", snapshot([pod("a", labels=labels)])) as server:
        request = pb.BatchResolveRequest(keys=["shop/a"] * MAX_BATCH_KEYS)
        error = server.stub.BatchResolve.future(request).exception()
        assert error.code() == grpc.StatusCode.RESOURCE_EXHAUSTED
        assert "send fewer keys" in error.details()
        assert ("resolver-reason", "reply-too-large") in error.trailing_metadata()
        request.brief = True
        assert len(server.stub.BatchResolve(request).answers) == MAX_BATCH_KEYS


def test_overload_is_refused_and_passes():
    with Server("--demo", "--max-concurrent-calls", 4) as server:
        slow = pb.ResolveRequest(key="10.9.9.9", wait={"seconds": 20})
        held = [server.stub.Resolve.future(slow) for _ in range(4)]
        eventually(lambda: server.metric("resolver_waiting_keys") == 4)
        assert refusal(server.stub.Resolve, slow)[0] == grpc.StatusCode.RESOURCE_EXHAUSTED
        for call in held:
            call.cancel()
        eventually(lambda: server.metric("resolver_waiting_keys") == 0)
        assert server.workload("10.8.0.21") == BILLING


def test_health_and_probes(demo):
    check = health_pb2_grpc.HealthStub(demo.channel).Check
    for name in ("", "resolver.v1.Resolver"):
        status = check(health_pb2.HealthCheckRequest(service=name)).status
        assert status == health_pb2.HealthCheckResponse.SERVING
    assert [demo.http(path)[0] for path in ("/healthz", "/readyz", "/other")] == [200, 200, 404]


def test_metrics_count_lookups_and_name_no_pod():
    with Server("--demo") as server:
        server.stub.BatchResolve(pb.BatchResolveRequest(keys=[*KEYS, "10.8.0.61"]))
        server.resolve("10.8.0.11")
        counts = {
            outcome: server.metric("resolver_lookups_total", protocol="native", outcome=outcome)
            for outcome in ("pod", "node", "service", "unknown", "ambiguous", "invalid")
        }
        assert list(counts.values()) == [4, 1, 1, 1, 0, 1]
        assert server.metric("resolver_incomplete_chains_total") == 1
        assert server.metric("resolver_handler_seconds_count") == 2
        page = server.http("/metrics")[1]
        assert not any(word in page for word in ("checkout", "shop", "10.8.0", "junk"))


@pytest.mark.parametrize(
    ("ours", "theirs", "prefix"),
    [
        (Outcome, pb.Outcome, "OUTCOME"),
        (Miss, pb.MissReason, "MISS_REASON"),
        (State, pb.PodState, "POD_STATE"),
        (WalkEnd, pb.WalkEnd, "WALK_END"),
        (NameSource, pb.NameSource, "NAME_SOURCE"),
        (Problem, pb.Problem, "PROBLEM"),
    ],
)
def test_the_enums_of_the_core_are_those_of_the_proto(ours, theirs, prefix):
    assert [(f"{prefix}_{each.name}", each.value) for each in ours] == theirs.items()[1:]
