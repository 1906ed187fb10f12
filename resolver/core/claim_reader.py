"""What a lookup reads of one cluster."""

from typing import Protocol

from resolver.core.keys import Key
from resolver.core.records import Pod, Resource
from resolver.core.status import Status
from resolver.core.time.claims import Claim
from resolver.core.time.coverage import Stretch
from resolver.core.walk import Lineage


class ClaimReader(Protocol):
    """A store in memory, or records from the history database. `Store` describes each method."""

    name: str
    retention: float

    @property
    def status(self) -> Status: ...

    def has_key(self, key: str) -> bool: ...

    def complete(self, short_id: str) -> list[str]: ...

    def claims(self, key: Key, *, timed: bool) -> list[Claim]: ...

    def host_port_claims(self, node: str, key: Key, *, timed: bool) -> list[Claim]: ...

    def coverage(self, time: float, namespace: str = "") -> Stretch: ...

    def lineage(self, pod: Pod) -> Lineage: ...

    def workload_behind(
        self, service: Resource, time: float
    ) -> tuple[Resource | None, list[float]]: ...
