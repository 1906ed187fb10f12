"""A resource's attributes as they came, and the keys among them that may find its pod."""

from collections.abc import Mapping
from typing import NamedTuple

from resolver.core.keys import parse_address
from resolver.core.rules import BUILT_IN_OWNERS, Telemetry

Sent = Mapping[str, str]
"""A resource's attributes as they came."""

OPAQUE = "\0"
"""Stands for a value that is not one string. It is not empty, and names nothing."""

OWNER_KEYS = {
    kind: (f"k8s.{kind[1].lower()}.name", f"k8s.{kind[1].lower()}.uid") for kind in BUILT_IN_OWNERS
}
"""The attributes for the name and UID of each built-in owner."""


class SentKeys(NamedTuple):
    """Every key of a resource that a search may look up. Those that it lacks are empty."""

    uid: str
    container_id: str
    name: str
    address: str

    @classmethod
    def of(cls, sent: Sent, telemetry: Telemetry) -> "SentKeys":
        others = (parse_address(sent.get(key, "").strip()) for key in telemetry.address_attributes)
        name, namespace = sent.get("k8s.pod.name"), sent.get("k8s.namespace.name")
        return cls(
            sent.get("k8s.pod.uid", ""),
            sent.get("container.id", ""),
            f"{namespace}/{name}" if name and namespace else "",
            sent.get("k8s.pod.ip") or next(filter(None, others), ""),
        )
