"""The pod-to-workload info metric, in Prometheus's text format."""

from collections.abc import AsyncIterator

from resolver.core.keys import Form, Key
from resolver.core.lookup import look_up
from resolver.core.records import NODE, POD, Pod
from resolver.core.store.reader import Store
from resolver.core.time.claims import State
from resolver.core.walk import Lineage
from resolver.protocols.backend import Backend
from resolver.runtime.pacing import JobGroup

_NAME = "resolver_pod_workload_info"
_HEADER = f"# HELP {_NAME} The workload of each pod.\n# TYPE {_NAME} gauge\n".encode()
_PODS_PER_TURN = 200
# kubernetes-mixin lowers these, and leaves any other kind as it is.
_LOWERED = frozenset({"Deployment", "ReplicaSet", "DaemonSet", "StatefulSet", "Job"})


class PodInfo:
    """Writes one series for each pod that exists, a few pods at a time."""

    def __init__(self, backend: Backend) -> None:
        self._resolver = backend.resolver
        self._jobs = JobGroup(backend.pacer)

    async def scrape(self) -> AsyncIterator[bytes]:
        yield _HEADER
        for store in self._resolver.synced():
            pods = store.pods(deleted=False)
            for start in range(0, len(pods), _PODS_PER_TURN):
                await self._jobs.pause()
                part = pods[start : start + _PODS_PER_TURN]
                if text := "".join([_series(store, pod) for pod in part]):
                    yield text.encode()


def _series(store: Store, listed: Pod) -> str:
    # A join fails outright if two series have one pod name, so only the name's holder has one.
    answer = store.uncontested_answer(listed.key) or look_up(store, Key(Form.NAME, listed.key))
    pod, lineage = answer.pod, answer.lineage
    if pod is None or lineage is None or pod.uid != listed.uid or answer.state is State.DELETED:
        return ""
    if lineage.provisional:
        return ""
    cluster = f'cluster="{_escape(store.name)}",' if store.name else ""
    return (
        f'{_NAME}{{{cluster}namespace="{_escape(pod.template.namespace)}",'
        f'pod="{_escape(pod.name)}",workload="{_escape(lineage.workload.name)}",'
        f'workload_type="{_escape(_workload_type(pod, lineage))}"}} 1\n'
    )


def _workload_type(pod: Pod, lineage: Lineage) -> str:
    kind = lineage.workload.kind
    if kind == POD and lineage.workload.uid in ("", pod.uid):
        return "staticpod" if pod.static_uid or lineage.root.kind == NODE else "barepod"
    return kind[1].lower() if kind[1] in _LOWERED else kind[1]


def _escape(value: str) -> str:
    return value.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n")
