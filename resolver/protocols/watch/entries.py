"""Encodes what keys stand for as resolver.v1.WatchEntry, and says which filters each passes."""

import os
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from resolver.core.answer import Answer, Outcome
from resolver.core.events import Event, PodChanged, Reset
from resolver.core.key_cache import KeyCache
from resolver.core.keys import MAX_PORT, Form, Key, form_of
from resolver.core.records import NODE, Container, Pod, Template
from resolver.core.store.reader import Store
from resolver.protocols.backend import Backend
from resolver.protocols.native.answers import AnswerEncoder
from resolver.runtime.caches import SiblingCache
from resolver.v1 import resolver_pb2 as pb
from resolver.wire.encoding import tag, varint

_ENTRY_TAG = tag(pb.WatchResponse.ENTRIES_FIELD_NUMBER)
_WITH_PORTS = (Form.ADDRESS, Form.DNS_NAME)

Pieces = tuple[bytes, ...]
"""One pod's entry. Its siblings share all but the first piece."""

Scope = tuple[str | None, str | None]
"""A node and a namespace. None where the thing has none, and so passes any such filter."""

EVERYWHERE: Scope = (None, None)


class Change(NamedTuple):
    """What some keys now stand for, and which subscribers must be told."""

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
    """Encodes entries from the stores as they are now, and keeps each pod's until it changes."""

    def __init__(self, backend: Backend, cluster: str, brief: bool) -> None:
        self._resolver, self._cluster = backend.resolver, cluster
        self._pacer = backend.pacer
        self._encoder = AnswerEncoder(self._resolver.rules, brief=brief)
        self._kept: dict[Store, KeyCache[str, Pieces]] = {}
        """For each store that is searched, its pods' entries by UID."""
        self._containers: SiblingCache[dict[tuple[str, ...], bytes]] = SiblingCache(lambda _: {})
        """The end of siblings' entries, by the names of the containers that have IDs."""
        self._follow(Reset())
        self._resolver.subscribe(self._follow)

    @property
    def stores(self) -> list[Store]:
        return list(self._kept)

    def sole_claimant(self, key: str) -> tuple[Store, Pod] | None:
        """The pod that has this key and its store, if nothing else in any store claims the key."""
        stores = [store for store in self._kept if store.has_key(key)]
        pod = stores[0].sole_claimant(key) if len(stores) == 1 else None
        return None if pod is None else (stores[0], pod)

    def other_keys(self, store: Store, keys: Iterable[str]) -> list[str]:
        """Those of a store's keys that are not one pod's alone."""
        if len(self._kept) == 1:
            return [key for key in keys if store.sole_claimant(key) is None]
        return [key for key in keys if self.sole_claimant(key) is None]

    def puts(self, store: Store, pods: Iterable[Pod]) -> list[bytes]:
        """`of_pod(...).put` for each of these pods as it is now, or nothing if it is gone."""
        kept: dict[str, Pieces] = self._kept.get(store, {})
        return [b"".join(kept.get(pod.uid) or self._encode_pod(store, pod.uid)[1]) for pod in pods]

    def end_marker(self) -> bytes:
        miss = self._encoder.message(self._resolve(os.urandom(16).hex()))
        domains = self._resolver.rules.cluster_domains
        return pb.WatchResponse(synced=True, miss=miss, cluster_domains=domains).SerializeToString()

    def of_pod(self, store: Store, pod: Pod) -> Change:
        """Covers the keys that the pod alone claims. They differ in no more than the container."""
        keys, pieces = self._encode_pod(store, pod.uid)
        return Change(keys, b"".join(pieces), (scope_of(pod),) if keys else ())

    async def of_key(self, key: str) -> Change:
        """For any key, by asking the resolver about it and about each port that could matter."""
        form, encoder = form_of(key), self._encoder
        claims = [c for store in self._kept for c in store.claims(Key(form, key), timed=False)]
        rivals = {scope_of(c.holder) if isinstance(c.holder, Pod) else EVERYWHERE for c in claims}
        answer = self._resolve(key) if claims else None
        if answer is None or answer.outcome is Outcome.UNKNOWN:
            return Change((key,), b"", (), rivals)
        entry = pb.WatchEntry(keys=[key], answer=encoder.message(answer))
        if answer.pod and form is Form.UNIQUE_ID:
            entry.other_containers.extend(map(_container, answer.pod.template.containers))
        if form is Form.NODE_PORT and answer.candidates:
            # A client picks its node's cluster from these, so it needs every one.
            del entry.answer.candidates[:]
            entry.answer.candidates.extend(map(encoder.message, answer.candidates))
        # A node is kept under any filter of namespaces, and so must its ports be.
        scopes = [EVERYWHERE] if form is Form.NODE_PORT else _answer_scopes(answer)
        groups = {encoder.encode(answer): pb.WatchPorts()}
        ports = [store.ports(key) for store in self._kept] if form in _WITH_PORTS else []
        for port in sorted(set[int]().union(*ports)):
            # A node can have hundreds of ports. What changes meanwhile is sent again afterwards.
            await self._pacer.pause()
            other = self._resolver.resolve_key(
                Key(form, key, port, node_ports=False), None, self._cluster
            )
            if (encoded := encoder.encode(other)) not in groups:
                groups[encoded] = entry.ports.add(answer=encoder.message(other))
                scopes += _answer_scopes(other)
            groups[encoded].numbers.append(port)
        put = pb.WatchResponse(entries=[entry]).SerializeToString()
        return Change((key,), put, scopes, rivals)

    def _encode_pod(self, store: Store, uid: str) -> tuple[list[str], Pieces]:
        if (pod := store.pod(uid)) is None or store not in self._kept:
            return [], ()
        every = list(pod.keys)
        if shared_keys := self.other_keys(store, every):
            every = [key for key in every if key not in shared_keys]
        if not every:
            return [], ()
        ids, names = pod.container_ids, pod.container_names
        keys = [key for key in every if key not in ids] if ids else every
        if len(keys) + len(ids) != len(every):
            names = tuple(name for key, name in zip(ids, names, strict=True) if key in every)
            ids = tuple(key for key in ids if key in every)
        answer = self._resolve(every[0])
        if answer.container:
            answer = answer._replace(container=None)
        # The answer has the same field number in an entry as in a response.
        _, head, tail = self._encoder.encode(answer)
        own = pb.WatchEntry(keys=keys, container_ids=ids).SerializeToString()
        variants = self._containers[answer.lineage] if answer.lineage else {}
        if (shared := variants.get(names)) is None:
            shared = variants[names] = _containers_and_ports(pod.template, names)
        size = varint(len(head) + len(tail) + len(own) + len(shared))
        pieces = self._kept[store][uid] = (b"".join((_ENTRY_TAG, size, own, head)), tail, shared)
        return every, pieces

    def _resolve(self, key: str) -> Answer:
        return self._resolver.resolve(key, None, self._cluster)

    def _follow(self, event: Event) -> None:
        if isinstance(event, Reset):
            self._kept = {store: KeyCache(0) for store in self._resolver.synced(self._cluster)}
        for store, kept in self._kept.items():
            if kept:
                # A pod's entry also changes when a rival for one of its keys comes or goes.
                kept.drop(store.claimant_uids(event.keys))
                if isinstance(event, PodChanged):
                    kept.drop([event.pod.uid])


def _containers_and_ports(template: Template, names: tuple[str, ...]) -> bytes:
    numbers: dict[Container, list[int]] = {}
    for number in sorted({port.number for each in template.containers for port in each.ports}):
        if 0 < number <= MAX_PORT and (container := template.container_at(number)):
            numbers.setdefault(container, []).append(number)
    return pb.WatchEntry(
        containers=[_container(template.container_named(name)) for name in names],
        other_containers=[_container(e) for e in template.containers if e.name not in names],
        ports=[pb.WatchPorts(numbers=at, container=_container(c)) for c, at in numbers.items()],
    ).SerializeToString()


def _container(container: Container) -> pb.Container:
    return pb.Container(name=container.name, image=container.image)


def _answer_scopes(answer: Answer) -> list[Scope]:
    if answer.pod:
        return [scope_of(answer.pod)]
    if resource := answer.resource:
        return [(resource.name, None) if resource.kind == NODE else (None, resource.namespace)]
    return [scope for each in answer.candidates for scope in _answer_scopes(each)]
