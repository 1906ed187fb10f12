"""Runs `resolver` as users do: in a process of its own."""

import json
import os
import subprocess
import sys
import tempfile
import urllib.error
import urllib.request

import grpc
from prometheus_client.parser import text_string_to_metric_families

from resolver.v1 import resolver_pb2 as pb
from resolver.v1.resolver_pb2_grpc import ResolverStub
from testbed.waiting import eventually, free_port

COMMAND = [sys.executable, "-m", "resolver"]

_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def environment(extra=None):
    """Nothing may lead a test to the developer's own cluster."""
    inherited = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("RESOLVER_", "KUBERNETES_"))
    }
    return inherited | {"KUBECONFIG": os.path.join(os.devnull, "none")} | (extra or {})


def run_cli(*arguments, stdin=b"", env=None):
    done = subprocess.run(
        [*COMMAND, *map(str, arguments)],
        input=stdin,
        capture_output=True,
        env=environment(env),
        timeout=60,
    )
    done.stdout, done.stderr = done.stdout.decode(), done.stderr.decode()
    return done


def workload_of(answer):
    """`Kind/name`, or else the outcome."""
    if answer.outcome == pb.OUTCOME_POD:
        return f"{answer.workload.kind}/{answer.workload.name}"
    return pb.Outcome.Name(answer.outcome).removeprefix("OUTCOME_")


class Server:
    """`resolver serve` on free loopback ports. As a context manager, it stops at the end."""

    engine = "grpcio"
    """The engine of each new server, unless its arguments name one. A fixture sets it."""

    def __init__(self, *arguments, ready=True, env=None, port=None, command=COMMAND, http=False):
        self.port = port or free_port()
        self.address = f"127.0.0.1:{self.port}"
        self.admin = f"127.0.0.1:{free_port()}"
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        listeners = ["--listen", self.address, "--admin-listen", self.admin]
        if http:
            self.http_address = f"127.0.0.1:{free_port()}"
            listeners += ["--http-listen", self.http_address]
        self.process = subprocess.Popen(
            [*command, "serve", *map(str, arguments), *listeners],
            stdout=self._log,
            stderr=self._log,
            env=environment({"RESOLVER_ENGINE": self.engine} | (env or {})),
        )
        self.channel = grpc.insecure_channel(self.address, [("grpc.use_local_subchannel_pool", 1)])
        self.stub = ResolverStub(self.channel)
        try:
            self.await_ready(or_unready=not ready)
        except BaseException:
            print(self.log)
            self.stop()
            raise

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()
        print(self.log)
        self._log.close()

    @property
    def log(self):
        return os.pread(self._log.fileno(), 1 << 24, 0).decode()

    @property
    def messages(self):
        return [json.loads(line)["message"] for line in self.log.splitlines()]

    def http(self, path):
        """The status and text of an admin page."""
        try:
            with _DIRECT.open(f"http://{self.admin}{path}", timeout=10) as response:
                return response.status, response.read().decode()
        except urllib.error.HTTPError as error:
            return error.code, error.read().decode()

    def metric(self, name, **labels):
        """The sum of the samples that have these labels."""
        values = [
            sample.value
            for family in text_string_to_metric_families(self.http("/metrics")[1])
            for sample in family.samples
            if sample.name == name and labels.items() <= sample.labels.items()
        ]
        assert values, f"no sample {name} {labels}"
        return sum(values)

    def resolve(self, key, **options):
        return self.stub.Resolve(pb.ResolveRequest(key=key, **options), timeout=40).answer

    def workload(self, key, **options):
        return workload_of(self.resolve(key, **options))

    def stop(self):
        """Sends SIGTERM, and returns the exit status."""
        self.channel.close()
        self.process.terminate()
        try:
            return self.process.wait(20)
        except subprocess.TimeoutExpired:
            self.process.kill()
            raise

    def await_ready(self, or_unready=False):
        def answers():
            if self.process.poll() is not None:
                raise RuntimeError(f"the server exited with {self.process.returncode}")
            status, text = self.http("/readyz")
            return status == 200 or (or_unready and text != "not ready: starting\n")

        eventually(answers, timeout=60, ignoring=(OSError,))
