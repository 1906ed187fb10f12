"""A namespace of a real API server, and real servers that record it."""

import time
from contextlib import ExitStack

import grpc
from google.protobuf.timestamp_pb2 import Timestamp

from resolver.v1 import resolver_pb2 as pb
from resolver.wire.status import REASON_KEY
from testbed.objects import deployment, service, uid_of
from testbed.server import Server, run_cli
from testbed.waiting import eventually

IP = "10.8.0.5"
UNUSED_IP = "10.8.0.200"
UNAVAILABLE = "UNAVAILABLE history-unavailable"
LONG_AGO = 1_700_000_000


class Live(ExitStack):
    """Its servers keep one second in memory, so what they say of earlier times was stored."""

    def __init__(self, plane, namespace):
        super().__init__()
        self.plane, self.namespace = plane, namespace
        self._kubeconfig = plane.kubeconfig()
        # A cluster is known by objects that last.
        plane.api.apply([service("lasting", "None", namespace=namespace)])

    def serve(self, history, *arguments, namespace=None, **options):
        source = ["--kubeconfig", self._kubeconfig, "-n", namespace or self.namespace]
        source += ["--history", history] if history else []
        return self.enter_context(Server(*source, "--retention=1s", *arguments, **options))

    def deploy(self, name, ip=IP, **fields):
        """Returns the UID of the Deployment's pod."""
        now = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
        objects = deployment(name, namespace=self.namespace, ip=ip, started=now, **fields)
        return self.plane.api.apply(objects)[uid_of(objects[2])]

    def delete_pod(self, name):
        self.plane.api.delete("v1", "Pod", self.namespace, f"{name}-5d8f7c9b64-x2k4p")


def ask(server, key, at):
    """The workload's name, the reason for a miss, or the status and reason of a refusal."""
    try:
        return summary(server.resolve(key, at=timestamp(at)))
    except grpc.RpcError as error:
        return f"{error.code().name} {dict(error.trailing_metadata()).get(REASON_KEY)}"


def summary(answer):
    miss = pb.MissReason.Name(answer.miss_reason).removeprefix("MISS_REASON_")
    return answer.workload.name or miss


def timestamp(seconds):
    return Timestamp(seconds=int(seconds), nanos=int(seconds % 1 * 1e9))


def recorded_moment(server):
    """Returns a time after the call, once the database has it and memory no longer answers."""
    at = time.time() + 0.1
    time.sleep(1.6)
    eventually(lambda: server.metric("resolver_history_lag_seconds") < time.time() - at - 1, 30)
    return at


def logged(server, text):
    return [each for each in server.messages if text in each]


def lookup(history, *arguments, **options):
    return run_cli("lookup", "--history", history, *arguments, **options)
