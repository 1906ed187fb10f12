"""A cluster that changes at random, and remembers exactly who held each key when."""

import uuid
from dataclasses import dataclass, field
from datetime import UTC, datetime
from math import inf
from typing import NamedTuple

from resolver.core.records import POD, SERVICE, Kind
from resolver.sources.transcode import transcode
from resolver.wire import kubernetes_pb2 as wire
from testbed import objects as o

POD_ADDRESSES = [f"10.0.0.{number}" for number in range(1, 4)]
SERVICE_ADDRESSES = ["10.96.0.1", "10.96.0.2"]
POD_NAMES = [f"shop/db-{number}" for number in range(4)]
SERVICE_NAMES = ["shop/cart", "shop/search", "shop/mail"]
KEYS = [*POD_ADDRESSES, *POD_NAMES, *SERVICE_ADDRESSES]

_GRACE = 30
# Two Services select two pods each, and the third selects none.
_APPS = dict(zip(POD_NAMES, ["cart", "search"] * 2, strict=True))


class Event(NamedTuple):
    """One write, as a watch sends it. Its version is its position in `World.events`."""

    time: float
    kind: Kind
    change: str
    raw: bytes
    is_stamped: bool
    """The object has the time of this write."""


@dataclass
class Hold:
    """One object's true hold on one key."""

    key: str
    kind: Kind
    uid: str
    name: str
    start: float
    moved: bool = False
    """The pod had another address before."""
    end: float = inf
    start_version: float = inf
    end_version: float = inf
    """The versions of the events that tell of the start and the end."""


@dataclass
class _Object:
    """A pod or Service that exists."""

    kind: Kind
    uid: str
    name: str
    fields: dict
    holds: list[Hold] = field(default_factory=list)
    raw: bytes = b""


class World:
    """Pods start, get an address, move, finish and are deleted. Services come and go.

    Timestamps are rounded down to a second, and a pod uses its first address before reporting it.
    """

    def __init__(self, clock, random):
        self.clock = clock
        self.events: list[Event] = []
        self.holds: dict[str, list[Hold]] = {key: [] for key in KEYS}
        self._random = random
        self._objects: dict[str, _Object] = {}
        self._unreported = None
        self._runs: dict[str, Hold] = {}
        """By UID, each pod's time from its creation until it finishes or is deleted."""
        self._service_names: dict[str, str] = {}
        api = o.service("kubernetes", "10.96.0.100", namespace="default")
        self._api_service = transcode(api, wire.Service).SerializeToString()

    def step(self):
        """Lets a moment pass, and then makes one change."""
        random = self._random
        self.clock.advance(random.uniform(0.02, random.choice([0.5, 3, 4])))
        if pod := self._unreported:
            self._unreported = None
            self._write(pod, "MODIFIED")
        elif random.random() < 0.15:
            self._change_service(random.choice(SERVICE_NAMES))
        else:
            self._change_pod(random.choice(POD_NAMES))

    def listed(self, kind):
        listed = [each.raw for each in self._objects.values() if each.kind == kind]
        return [*listed, self._api_service] if kind == SERVICE else listed

    def selected_by(self, service_uid):
        """The running times of all the pods that the Service's selector has matched."""
        app = self._service_names[service_uid]
        return [each for each in self._runs.values() if _APPS[each.name] == app]

    def holder(self, key, time):
        return next((each for each in self.holds[key] if each.start <= time < each.end), None)

    def _change_service(self, name):
        if service := self._objects.get(name):
            self._delete(service)
        elif address := self._free(SERVICE_ADDRESSES):
            spec = {"selector": {"app": name.partition("/")[2]}}
            self._create(SERVICE, name, address, {"ip": address, "spec": spec})

    def _change_pod(self, name):
        pod, now, chance = self._objects.get(name), self.clock.stamp(), self._random.random()
        if pod is None:
            self._create(POD, name, name, {"started": now, "labels": {"app": _APPS[name]}})
            return
        fields, address = pod.fields, self._free(POD_ADDRESSES)
        if "phase" in fields or chance < (0.6 if "deletionTimestamp" in fields else 0.15):
            fields |= {"deletionTimestamp": now, "deletionGracePeriodSeconds": 0}
            self._delete(pod)
        elif address and ("ip" not in fields or chance < 0.35):
            moved = "ip" in fields
            self._release(pod.holds[1:])
            self._take(pod, address, moved)
            fields |= {"ip": address, "status": _container(running={"startedAt": now})}
            if moved:
                self._write(pod, "MODIFIED")
            else:
                self._unreported = pod
        elif "ip" in fields and chance < 0.55:
            state = fields["status"]["containerStatuses"][0]["state"]["running"]
            status = _container(terminated=state | {"finishedAt": now})
            fields |= {"phase": "Succeeded", "status": status}
            self._release([*pod.holds[1:], self._runs[pod.uid]])
            self._write(pod, "MODIFIED")
        elif "deletionTimestamp" not in fields and chance < 0.7:
            deadline = datetime.fromtimestamp(int(self.clock.time) + _GRACE, UTC).isoformat()
            fields |= {"deletionTimestamp": deadline, "deletionGracePeriodSeconds": _GRACE}
            self._write(pod, "MODIFIED", managed=False)
        else:
            fields["labels"] = fields["labels"] | {"version": str(len(self.events))}
            self._write(pod, "MODIFIED")

    def _create(self, kind, name, key, fields):
        uid = str(uuid.UUID(int=len(self.events) + 1))
        fields |= {"creationTimestamp": self.clock.stamp()}
        self._objects[name] = created = _Object(kind, uid, name, fields)
        self._take(created, key)
        if kind == POD:
            self._runs[uid] = Hold(key, kind, uid, name, self.clock.time)
        else:
            self._service_names[uid] = name.partition("/")[2]
        self._write(created, "ADDED")

    def _delete(self, deleted):
        del self._objects[deleted.name]
        self._release(deleted.holds)
        if deleted.kind == POD:
            self._release([self._runs[deleted.uid]])
        self._write(deleted, "DELETED", managed=False)

    def _free(self, addresses):
        free = [each for each in addresses if not self.holder(each, self.clock.time)]
        return self._random.choice(free) if free else None

    def _take(self, holder, key, moved=False):
        hold = Hold(key, holder.kind, holder.uid, holder.name, self.clock.time, moved)
        holder.holds.append(hold)
        self.holds[key].append(hold)

    def _release(self, holds):
        for hold in holds:
            if hold.end == inf:
                hold.end, hold.end_version = self.clock.time, len(self.events)

    def _write(self, written, change, managed=True):
        """A deletion leaves no time in managedFields."""
        if managed:
            written.fields["managedFields"] = [{"time": self.clock.stamp()}]
        fields, name = written.fields | {"uid": written.uid}, written.name.partition("/")[2]
        if written.kind == POD:
            value, message_type = o.pod(name, **fields), wire.Pod
        else:
            value, message_type = o.service(name, fields.pop("ip"), **fields), wire.Service
        parts = transcode(value, message_type), transcode(value, wire.Dated)
        written.raw = b"".join(part.SerializeToString() for part in parts)
        for hold in written.holds:
            hold.start_version = min(hold.start_version, len(self.events))
        self.events.append(Event(self.clock.time, written.kind, change, written.raw, managed))


def _container(**state):
    return {"containerStatuses": [{"name": "app", "state": state}]}
