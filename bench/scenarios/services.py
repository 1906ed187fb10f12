"""What Services cost: at the start, and when one of them changes."""

import ipaddress
import itertools
from collections.abc import Iterator
from contextlib import ExitStack, closing
from functools import partial
from statistics import median

from bench import layout
from bench.figures import Figure, Other, expect
from bench.load import lookups
from bench.load.generator import once
from bench.load.lookups import Asker
from bench.programs import Resolver
from bench.replay import scripts
from bench.replay.control import Replay
from bench.replay.objects import Factory
from bench.session import Session, medians
from resolver.wire import kubernetes_pb2 as wire
from testbed.waiting import eventually

_FIRST_CLUSTER_IP = ipaddress.ip_address("10.96.0.1")
_FIRST_MARKER = ipaddress.ip_address("10.128.0.1")
_CHANGES = 4000


def services(session: Session) -> Iterator[Figure]:
    usual, small = range(session.pods), range(session.sized(1000))
    count = len(scripts.deployments(usual))
    with ExitStack() as stack:
        bare = stack.enter_context(session.replay(partial(scripts.cluster, pods=usual)))
        replays = {
            pods: stack.enter_context(session.replay(partial(_cluster, pods=pods)))
            for pods in (usual, small)
        }
        trials = {False: bare, True: replays[usual]}
        starts = session.take_turns(
            {name: partial(_start, session, replay) for name, replay in trials.items()}
        )
        none, some = medians(starts[False]), medians(starts[True])
        rows = ("Start to ready", "s"), ("CPU to ready", "s"), ("Peak memory", "MiB")
        for (name, unit), value, base in zip(rows, some, none, strict=True):
            versus = Other("no Services", base)
            yield Figure(f"{name}, {count:,} Services", value, unit, versus, at_most=1.1)

        markers = (str(_FIRST_MARKER + number) for number in itertools.count())
        servers = {pods: stack.enter_context(each.resolver()) for pods, each in replays.items()}
        change = partial(_change, small, session.sized(_CHANGES), markers)
        costs = session.take_turns(
            {pods: partial(change, replays[pods], server) for pods, server in servers.items()}
        )
        versus = Other(f"{len(small):,} pods", median(costs[small]))
        name = f"CPU for a change of selector, {len(usual):,} pods"
        note = "the namespaces are of one size"
        yield Figure(name, median(costs[usual]), "µs", versus, at_most=1.5, note=note)


def _start(session: Session, replay: Replay) -> tuple[float, float, float]:
    with replay.resolver() as server:
        once(server.port, lookups.batch(session.keys))
        return server.seconds_to_ready, server.cpu_to_ready, server.peak_mib()


def _change(
    pods: range, count: int, markers: Iterator[str], replay: Replay, server: Resolver
) -> float:
    """Returns the server's CPU microseconds for each change to one of these pods' Services."""
    marker = next(markers)
    replay.worker.ask(("prepare", partial(_changes, pods=pods, count=count, marker=marker)))
    once(server.port, lookups.batch(lookups.spread(len(pods))))
    with closing(Asker(server.port)) as asker:
        before = server.cpu()
        replay.worker.ask(("play_prepared",))
        behind = eventually(lambda: asker.resolve(marker).workload.name, 60)
        spent = server.cpu() - before
    expect("the workload behind the Service", behind, layout.Deployment(0).name)
    # The system counts CPU in hundredths of a second, and the figure is a divisor.
    return max(spent, 0.01) / count * 1e6


def _cluster(factory: Factory, pods: range) -> scripts.Objects:
    yield from scripts.cluster(factory, pods)
    for deployment in scripts.deployments(pods):
        yield "services", _service(deployment)


def _changes(_: Factory, pods: range, count: int, marker: str) -> scripts.Events:
    """Each Service's selector gains and loses a label. The last change brings the marker."""
    deployments = list(scripts.deployments(pods))
    for number in range(count):
        turn, position = divmod(number, len(deployments))
        service = _service(deployments[position])
        if turn % 2 == 0:
            service.spec.selector["version"] = "v1"
        yield "MODIFIED", "services", service
    service = _service(deployments[0])
    service.spec.external_ips.append(marker)
    yield "MODIFIED", "services", service


def _service(deployment: layout.Deployment) -> wire.Service:
    name, address = deployment.name, str(_FIRST_CLUSTER_IP + deployment.index)
    uid = layout.uid(f"service/{name}")
    return wire.Service(
        metadata={"name": name, "namespace": deployment.namespace, "uid": uid},
        spec={
            "selector": {"app": name},
            "cluster_ip": address,
            "cluster_ips": [address],
            "ports": [{"port": 80, "target_port": {"int_val": 8080}}],
        },
    )
