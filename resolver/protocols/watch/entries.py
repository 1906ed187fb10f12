"""Encodes what keys stand for as resolver.v1.WatchEntry, and says which filters each passes."""

import os
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

from resolver.core.answer import Answer, Outcome
from resolver.core.hosts import Host
from resolver.core.keys import Form, form_of
from resolver.core.records import NODE, Container, Pod, Resource, Template
from resolver.core.store import Store, keys_of
from resolver.core.time.claims import Claim, Entry
from resolver.protocols.backend import Backend
from resolver.protocols.native.answers import as_message, encode
from resolver.v1 import resolver_pb2 as pb
from resolver.wire.encoding import tag, varint

_ENTRY_TAG = tag(pb.WatchResponse.ENTRIES_FIELD_NUMBER)
_MAX_PORT = 65535

Pieces = tuple[bytes, ...]
"""Of one pod's entry. Its siblings share all but the first."""

Scope = tuple[str | None, str | None]
"""A node and a namespace. None where the thing has none, and so passes any such filter."""

EVERYWHERE: Scope = (None, None)


class Change(NamedTuple):
    keys: Sequence[str]
    put: bytes
    """A WatchResponse with one entry; empty if nothing holds the keys."""
    scopes: Sequence[Scope]
    """Of what holds the keys."""
    former: Iterable[Scope] = ()
    """Of whatever may have held them until now."""

    def removal(self) -> bytes:
        return pb.WatchResponse(entries=[pb.WatchEntry(keys=self.keys)]).SerializeToString()


def scope_of(pod: Pod) -> Scope:
    return pod.placement.node, pod.template.namespace


class Entries:
    """A `Listener`: it keeps each pod's encoded entry for later snapshots, until it changes."""

    def __init__(self, backend: Backend, cluster: str, brief: bool) -> None:
        self._resolver, self._cluster, self._brief = backend.resolver, cluster, brief
        self._pacer = backend.pacer
        self._kept: dict[Entry, Pieces] = {}
        self.reset()
        self._resolver.listeners.append(self)

    def reset(self) -> None:
        self._kept.clear()
        self.stores = self._resolver.synced(self._cluster)
        self.claimant: Callable[[str], object] = (
            self.stores[0].index.slots.get if len(self.stores) == 1 else self._claimant_across
        )
        """An `Entry` exactly when one pod is all that claims the key."""

    def changed(self, keys: Sequence[str], pod: Pod | None) -> None:
        for store in self.stores if self._kept else ():
            for key in keys:
                for claimant in store.index.get(key):
                    if type(claimant) is Entry:
                        self._kept.pop(claimant, None)

    def puts(self, entries: Iterable[Entry]) -> list[bytes]:
        """`of_pod(entry).put` for each."""
        kept = self._kept
        return [b"".join(kept.get(entry) or self._encode_pod(entry)[1]) for entry in entries]

    def end_marker(self) -> bytes:
        miss = as_message(self._resolve(os.urandom(16).hex()))
        return pb.WatchResponse(synced=True, miss=miss).SerializeToString()

    def of_pod(self, entry: Entry) -> Change:
        """Covers the keys that the pod alone claims. They differ in no more than the container."""
        keys, pieces = self._encode_pod(entry)
        return Change(keys, b"".join(pieces), (scope_of(entry.pod),) if keys else ())

    def _encode_pod(self, entry: Entry) -> tuple[list[str], Pieces]:
        pod, claimant = entry.pod, self.claimant
        every = [key for key in keys_of(pod) if claimant(key) is entry]
        if not every:
            return [], ()
        ids, names = pod.container_ids, pod.container_names
        keys = [key for key in every if key not in ids] if ids else every
        if len(keys) + len(ids) != len(every):
            names = tuple(name for key, name in zip(ids, names, strict=True) if key in every)
            ids = tuple(key for key in ids if key in every)
        answer = self._resolver.resolve(every[0], None, self._cluster)
        if answer.container:
            answer = answer._replace(container=None)
        # An entry has its answer where a response has.
        _, head, tail = encode(answer, self._brief)
        own = pb.WatchEntry(keys=keys, container_ids=ids).SerializeToString()
        shared = _containers_and_ports(pod.template.containers, names)
        size = varint(len(head) + len(tail) + len(own) + len(shared))
        pieces = self._kept[entry] = (b"".join((_ENTRY_TAG, size, own, head)), tail, shared)
        return every, pieces

    async def of_key(self, key: str) -> Change:
        """For any key, by asking the resolver about it and about each port that could matter."""
        claimants = [(store, each) for store in self.stores for each in store.index.get(key)]
        rivals = {_claimant_scope(each) for _, each in claimants}
        answer = self._resolve(key) if claimants else None
        if answer is None or answer.outcome is Outcome.UNKNOWN:
            return Change((key,), b"", (), rivals)
        entry = pb.WatchEntry(keys=[key], answer=as_message(answer, self._brief))
        scopes = _answer_scopes(answer)
        groups = {encode(answer, self._brief): pb.WatchPorts()}
        for port in _ports_of(claimants) if form_of(key) is Form.ADDRESS else ():
            # A node can have hundreds. What changes meanwhile is sent again afterwards.
            await self._pacer.pause()
            other = self._resolve(f"[{key}]:{port}")
            if (encoded := encode(other, self._brief)) not in groups:
                groups[encoded] = entry.ports.add(answer=as_message(other, self._brief))
                scopes += _answer_scopes(other)
            groups[encoded].numbers.append(port)
        put = pb.WatchResponse(entries=[entry]).SerializeToString()
        return Change((key,), put, scopes, rivals)

    def _resolve(self, key: str) -> Answer:
        return self._resolver.resolve(key, None, self._cluster)

    def _claimant_across(self, key: str) -> object:
        claimants = [each for store in self.stores for each in store.index.get(key)]
        return claimants[0] if len(claimants) == 1 else claimants


@lru_cache(maxsize=64)
def _containers_and_ports(containers: tuple[Container, ...], names: tuple[str, ...]) -> bytes:
    """Siblings are listed together, so a small cache is enough."""
    template = Template("", (), (), "", containers, False, False)
    numbers: dict[Container, list[int]] = {}
    for number in sorted({port.number for each in containers for port in each.ports}):
        if 0 < number <= _MAX_PORT and (container := template.container_at(number)):
            numbers.setdefault(container, []).append(number)
    return pb.WatchEntry(
        containers=[_container(template.container_named(name)) for name in names],
        ports=[pb.WatchPorts(numbers=at, container=_container(c)) for c, at in numbers.items()],
    ).SerializeToString()


def _container(container: Container) -> pb.Container:
    return pb.Container(name=container.name, image=container.image)


def _ports_of(claimants: Sequence[tuple[Store, object]]) -> list[int]:
    """Every port that is declared by a pod which has the address, or is on a node which has."""
    pods: set[Entry] = set()
    for store, claimant in claimants:
        if isinstance(claimant, Entry | Claim):
            pods.add(claimant.entry if isinstance(claimant, Claim) else claimant)
        elif isinstance(claimant, Host):
            pods.update(store.hosts.port_holders.get(claimant.identity, ()))
        elif isinstance(claimant, Resource) and claimant.kind == NODE:
            pods.update(store.hosts.port_holders.get(claimant.name, ()))
    declared = [port for pod in pods for each in pod.pod.template.containers for port in each.ports]
    numbers = {number for port in declared for number in (port.number, port.host_port)}
    return sorted(number for number in numbers if 0 < number <= _MAX_PORT)


def _claimant_scope(claimant: object) -> Scope:
    if isinstance(claimant, Claim):
        claimant = claimant.entry
    return scope_of(claimant.pod) if isinstance(claimant, Entry) else EVERYWHERE


def _answer_scopes(answer: Answer) -> list[Scope]:
    if answer.entry:
        return [scope_of(answer.entry.pod)]
    if holder := answer.holder:
        return [(holder.name, None) if holder.kind == NODE else (None, holder.namespace)]
    return [scope for each in answer.candidates for scope in _answer_scopes(each)]
