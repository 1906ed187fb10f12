"""The OpenTelemetry SDK's late span of a replaced pod, through real servers."""

from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from testbed import objects as o
from testbed.waiting import eventually
from tests.protocols.otlp.messages import attributes
from tests.protocols.otlp.test_sdk import exporter_for
from tests.protocols.otlp.wire import Proxied, Sink

IP = "10.77.0.1"


def span_of(resource):
    """A span that is made now, and can be exported later."""
    provider, kept = TracerProvider(resource=Resource(resource)), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(kept))
    provider.get_tracer("test").start_span("work").end()
    return kept.get_finished_spans()[0]


def test_each_span_gets_the_pod_that_made_it(plane, namespace):
    keys = [{"k8s.pod.ip": IP}, {"k8s.namespace.name": namespace, "k8s.pod.name": "web-1"}]
    web = o.obj("StatefulSet", "web", namespace=namespace)
    source = ("--kubeconfig", plane.kubeconfig(), "--namespace", namespace)
    with Sink("grpc") as sink, Proxied(sink.url, "grpc", source=source) as server:

        def run_pod(node):
            pod = o.pod("web-1", web, namespace=namespace, ip=IP, node=node)
            uid = plane.api.apply([web, pod])[o.uid_of(pod)]
            eventually(lambda: server.resolve(IP).pod.uid == uid)
            return [(span_of(key), uid, node) for key in keys]

        made = run_pod("node-a")
        plane.api.delete("v1", "Pod", namespace, "web-1", grace=0)
        made += run_pod("node-b")
        for transport in ("grpc", "http"):
            exporter = exporter_for(server, transport, "traces")
            for span, uid, node in made:
                exporter.export([span])
                got = attributes(sink.take().request)
                assert (got.get("k8s.pod.uid"), got.get("k8s.node.name")) == (uid, node)
            exporter.shutdown()
