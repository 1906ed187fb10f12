"""The pod-to-workload info metric, in Prometheus's text format."""

from collections.abc import AsyncIterator

from resolver.core.keys import Form, Key
from resolver.core.lookup import look_up
from resolver.core.records import NODE, POD, Pod
from resolver.core.store import Store
from resolver.core.time.claims import Entry
from resolver.core.walk import Lineage
from resolver.protocols.backend import Backend
from resolver.runtime.pacing import JobGroup

_NAME = "resolver_pod_workload_info"
_HEADER = f"# HELP {_NAME} The workload of each pod.\n# TYPE {_NAME} gauge\n".encode()
_PODS_PER_TURN = 200
# kubernetes-mixin lowers these, and leaves any other kind as it is.
_LOWERED = frozenset({"Deployment", "ReplicaSet", "DaemonSet", "StatefulSet", "Job"})


class PodInfo:
    def __init__(self, backend: Backend) -> None:
        self._resolver = backend.resolver
        self._jobs = JobGroup(backend.pacer)

    async def scrape(self) -> AsyncIterator[bytes]:
        yield _HEADER
        for store in self._resolver.synced():
            entries = list(store.pods.values())
            for start in range(0, len(entries), _PODS_PER_TURN):
                await self._jobs.pause()
                part = entries[start : start + _PODS_PER_TURN]
                if text := "".join([_series(store, entry) for entry in part]):
                    yield text.encode()


def _series(store: Store, entry: Entry) -> str:
    pod = entry.pod
    if entry.times.deleted is not None or not _holds_its_name(store, entry):
        return ""
    lineage = store.lineage(entry)
    if lineage.provisional:
        return ""
    cluster = f'cluster="{_escape(store.name)}",' if store.name else ""
    return (
        f'{_NAME}{{{cluster}namespace="{_escape(pod.template.namespace)}",'
        f'pod="{_escape(pod.name)}",workload="{_escape(lineage.workload.name)}",'
        f'workload_type="{_escape(_workload_type(pod, lineage))}"}} 1\n'
    )


def _holds_its_name(store: Store, entry: Entry) -> bool:
    """A join fails outright if two series have one pod name."""
    name = entry.pod.key
    return (
        store.index.slots.get(name) is entry or look_up(store, Key(Form.NAME, name)).entry is entry
    )


def _workload_type(pod: Pod, lineage: Lineage) -> str:
    kind = lineage.workload.kind
    if kind == POD and lineage.workload.uid in ("", pod.uid):
        return "staticpod" if pod.static_uid or lineage.root.kind == NODE else "barepod"
    return kind[1].lower() if kind[1] in _LOWERED else kind[1]


def _escape(value: str) -> str:
    return value.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n")
