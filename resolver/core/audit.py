"""Finds the owner references that mislead tools or the garbage collector."""

from collections.abc import Iterator
from enum import IntEnum
from itertools import chain
from typing import NamedTuple

from resolver.core.kinds import Access
from resolver.core.records import Kind, Pod, Reference, Resource
from resolver.core.store.reader import Store
from resolver.core.walk import as_referenced


class Problem(IntEnum):
    """What is wrong with an owner reference. The numbers are those of resolver.v1."""

    OTHER_NAMESPACE = 1
    NAMESPACED_OWNER = 2
    MISSING_OWNER = 3
    RECREATED_OWNER = 4
    UNTAGGED = 5
    NO_SINGLE_CONTROLLER = 6
    CYCLE = 7
    CANNOT_READ = 8


class Finding(NamedTuple):
    """One broken or doubtful reference, from a dependent to its owner."""

    problem: Problem
    dependent: Resource
    owner: Resource | None
    detail: str


_NEVER_COLLECTED = "a cluster-scoped object with a namespaced owner is never collected"
_WHY_UNREAD = {
    Access.PENDING: "its kind is not watched",
    Access.NOT_WATCHED: "its kind is not watched",
    Access.FORBIDDEN: "listing its kind is forbidden",
    Access.UNREADABLE: "the API that serves its kind is failing",
}


def _as_dependent(pod: Pod) -> Resource:
    """References that came from an annotation are no concern of the garbage collector's."""
    return pod.as_resource()._replace(references=pod.template.local_references)


class Audit:
    """Checks every reference of the objects that a store holds when `run` begins."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._objects: dict[str, Resource] = {}
        self._names: set[tuple[Kind, str, str]] = set()
        self._kinds: set[Kind] = set()
        self._searched: set[str] = set()

    def run(self) -> Iterator[list[Finding]]:
        """Yields once for each small piece of work, so that the caller can take breaks."""
        store = self._store
        pods, resources = store.pods(deleted=False), store.owners.existing()
        for resource in chain(map(_as_dependent, pods), resources):
            self._note(resource)
            yield []
        for dependent in self._objects.values():
            yield list(self._findings(dependent))
            yield from self._cycles(dependent)

    def _note(self, resource: Resource) -> None:
        self._objects[resource.uid] = resource
        self._names.add((resource.kind, resource.namespace, resource.name))
        self._kinds.add(resource.kind)

    def _findings(self, dependent: Resource) -> Iterator[Finding]:
        references = dependent.references
        controllers = sum(reference.controller for reference in references)
        if len(references) > 1 and controllers != 1:
            detail = f"{controllers or 'none'} of its {len(references)} owners claim to control it"
            yield Finding(Problem.NO_SINGLE_CONTROLLER, dependent, None, detail)
        for reference in references:
            named = as_referenced(self._store.owners, reference, dependent.namespace)
            if fault := self._fault(dependent, reference):
                yield Finding(fault[0], dependent, named, fault[1])
            if not controllers and reference.kind in self._store.rules.untagged_kinds:
                detail = "it lacks controller: true, so most tools ignore it"
                yield Finding(Problem.UNTAGGED, dependent, named, detail)

    def _fault(self, dependent: Resource, reference: Reference) -> tuple[Problem, str] | None:
        store, kind, namespace = self._store, reference.kind, dependent.namespace
        owner = self._objects.get(reference.uid)
        if owner is not None and owner.kind == kind:
            if owner.namespace in ("", namespace):
                return None
            if not namespace:
                return Problem.NAMESPACED_OWNER, _NEVER_COLLECTED
            return Problem.OTHER_NAMESPACE, f"the owner is in namespace {owner.namespace}"
        status = store.owners.status(kind)
        access = status.access_in(namespace)
        if status.plural and status.namespaced and not namespace:
            return Problem.NAMESPACED_OWNER, _NEVER_COLLECTED
        if access is Access.NO_SUCH_KIND:
            return Problem.MISSING_OWNER, "the cluster does not serve its kind"
        if access is not Access.LISTED:
            return Problem.CANNOT_READ, _WHY_UNREAD[access]
        if store.status.is_snapshot and kind not in self._kinds:
            return Problem.CANNOT_READ, "the snapshot has no object of its kind"
        if status.is_stale_in(namespace) or store.owners.is_expected(reference.uid):
            return Problem.CANNOT_READ, "it may not have reached us yet"
        if any((kind, scope, reference.name) in self._names for scope in ("", namespace)):
            return Problem.RECREATED_OWNER, "an object of that name exists, with another UID"
        return Problem.MISSING_OWNER, "no such object" + (
            " in the snapshot" if store.status.is_snapshot else ""
        )

    def _cycles(self, start: Resource) -> Iterator[list[Finding]]:
        """A depth-first search over all references, which visits each object once in an audit."""
        if start.uid in self._searched:
            return
        self._searched.add(start.uid)
        path, depths = [(start, iter(start.references))], {start.uid: 0}
        while path:
            dependent, references = path[-1]
            if (reference := next(references, None)) is None:
                del depths[path.pop()[0].uid]
                yield []
                continue
            owner = self._objects.get(reference.uid)
            if owner is None or owner.namespace not in ("", dependent.namespace):
                continue
            if owner.uid in depths:
                length = len(path) - depths[owner.uid]
                detail = "it owns itself" if length == 1 else f"{length} objects own each other"
                yield [Finding(Problem.CYCLE, dependent, owner, detail)]
            elif owner.uid not in self._searched:
                self._searched.add(owner.uid)
                depths[owner.uid] = len(path)
                path.append((owner, iter(owner.references)))
