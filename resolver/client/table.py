"""The map that one Watch stream fills. The server has applied every rule but a key's spelling."""

import threading
from typing import TypeVar

from resolver.core.key_cache import KeyCache
from resolver.core.keys import InvalidKeyError, Key, node_port_key, parse_key
from resolver.core.short_ids import ShortIds
from resolver.v1 import resolver_pb2 as pb

M = TypeVar("M", pb.Answer, pb.WatchEntry)

# Callers can invent any number of misses, ports and spellings.
_SPARE_SPELLINGS = 30_000
_MAX_CANDIDATES = 10
_SEVERAL_OBJECTS = "several objects have this key"


class Table(KeyCache[str, pb.Answer]):
    """`table[key]` is the key's answer. One thread applies messages, and any number read."""

    def __init__(self) -> None:
        super().__init__(_SPARE_SPELLINGS)
        self.miss = pb.Answer()
        self._entries: dict[str, pb.WatchEntry] = {}
        self._short_ids = ShortIds(self._entries.keys, self._entries.__contains__)
        self._domains: list[str] = []
        self._abandoned = False
        self._lock = threading.Lock()

    def apply(self, message: pb.WatchResponse) -> None:
        with self._lock:
            if message.synced:
                self.miss, self._domains = _copy(message.miss), message.cluster_domains[:]
            for entry in message.entries:
                self._replace(entry)

    def abandon(self) -> None:
        """The stream has ended, so every answer is stale from now on."""
        with self._lock:
            if self._abandoned:
                return
            self._abandoned = True
            self.miss = _copy(self.miss)
            self.miss.stale = True
            self.miss.miss_reason = pb.MISS_REASON_CLUSTER_UNREACHABLE
            self.miss.detail = "not found, but this replica is out of touch with its server"
            self.clear()

    def __missing__(self, raw: str) -> pb.Answer:
        with self._lock:
            try:
                key = parse_key(raw, self._entries.__contains__, self._domains)
            except InvalidKeyError as error:
                return pb.Answer(outcome=pb.OUTCOME_INVALID, detail=str(error))
            answer = self._answer(key)
            if self._abandoned and not answer.stale:
                answer = _copy(answer)
                answer.stale = True
            self.capacity = len(self._entries) + _SPARE_SPELLINGS
            self.keep(raw, answer, key.dependencies)
            return answer

    def _answer(self, key: Key) -> pb.Answer:
        if (entry := self._entries.get(key.text)) is None:
            ids = self._short_ids.find(key.text) if key.is_short_id else []
            answers = [self._answer(Key(key.form, each)) for each in ids]
            if len(answers) > 1:
                return _ambiguous(answers, "several container IDs begin with these digits")
            return answers[0] if answers else self.miss
        answer = _answer_in(entry, key)
        ended = all(each.ended for each in answer.candidates or [answer])
        unclaimed = answer.outcome == pb.OUTCOME_NODE or ended
        on_node = entry.answer.outcome == pb.OUTCOME_NODE
        if on_node and unclaimed and (port := self._entries.get(node_port_key(key.port))):
            # Each cluster has node ports of its own.
            services = port.answer.candidates or [port.answer]
            ours = [each for each in services if each.cluster == entry.answer.cluster]
            if ours:
                service = _copy(ours[0]) if len(ours) == 1 else _ambiguous(ours, _SEVERAL_OBJECTS)
                service.unsearched_clusters[:] = answer.unsearched_clusters
                return service
        return answer

    def _replace(self, entry: pb.WatchEntry) -> None:
        keys = entry.keys[:]
        # A part of a message would keep the whole of it in memory.
        kept = _copy(entry) if entry.HasField("answer") else None
        every = keys + entry.container_ids[:]
        self.drop(every)
        self._short_ids.add(every)
        for key in every:
            if kept is None:
                self._entries.pop(key, None)
            else:
                self._entries[key] = kept
        if kept is not None:
            self.update(dict.fromkeys(keys, kept.answer))


def _ambiguous(candidates: list[pb.Answer], detail: str) -> pb.Answer:
    stale = any(each.stale for each in candidates)
    shown = candidates[:_MAX_CANDIDATES]
    return pb.Answer(outcome=pb.OUTCOME_AMBIGUOUS, detail=detail, stale=stale, candidates=shown)


def _answer_in(entry: pb.WatchEntry, key: Key) -> pb.Answer:
    for ports in entry.ports if key.port else ():
        if key.port in ports.numbers:
            return ports.answer if ports.HasField("answer") else _with(entry, ports.container)
    for container_id, container in zip(entry.container_ids, entry.containers, strict=True):
        if container_id == key.text:
            return _with(entry, container)
    for container in (*entry.containers, *entry.other_containers) if key.container else ():
        if container.name == key.container:
            return _with(entry, container)
    return entry.answer


def _with(entry: pb.WatchEntry, container: pb.Container) -> pb.Answer:
    answer = _copy(entry.answer)
    answer.container.CopyFrom(container)
    return answer


def _copy(message: M) -> M:
    copy = type(message)()
    copy.CopyFrom(message)
    return copy
