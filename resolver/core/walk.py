"""From a pod to its workload, one owner reference at a time."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import IntEnum
from typing import Final, Protocol

from resolver.core.kinds import Access, KindStatus
from resolver.core.naming import NameSource, find_workload, first_label, infer_owner, name_workload
from resolver.core.records import POD, Kind, Pod, Reference, Resource, Template
from resolver.core.rules import Rules, Selection

MAX_DEPTH = 32

_STATEFUL_SET = ("apps", "StatefulSet")
_SERVICE_LABELS = ("service.istio.io/canonical-name", "app.kubernetes.io/name", "app")
_REVISION_LABELS = ("service.istio.io/canonical-revision", "app.kubernetes.io/version", "version")


class WalkEnd(IntEnum):
    """Why a walk stopped. The numbers are those of resolver.v1."""

    COMPLETE = 1
    OWNER_NOT_SEEN = 2
    OWNER_GONE = 3
    OWNER_FORBIDDEN = 4
    OWNER_KIND_UNKNOWN = 5
    OWNER_UNREADABLE = 6
    OWNER_NOT_WATCHED = 7
    OWNER_OUT_OF_SCOPE = 8
    CYCLE = 9
    TOO_DEEP = 10


_END_BY_ACCESS = {
    Access.PENDING: WalkEnd.OWNER_NOT_SEEN,
    Access.LISTED: WalkEnd.OWNER_GONE,
    Access.FORBIDDEN: WalkEnd.OWNER_FORBIDDEN,
    Access.NO_SUCH_KIND: WalkEnd.OWNER_KIND_UNKNOWN,
    Access.UNREADABLE: WalkEnd.OWNER_UNREADABLE,
    Access.NOT_WATCHED: WalkEnd.OWNER_NOT_WATCHED,
}


class OwnerReader(Protocol):
    """What a walk reads."""

    cluster: str
    rules: Rules

    def get(self, uid: str) -> Resource | None: ...

    def status(self, kind: Kind) -> KindStatus: ...

    def is_expected(self, uid: str) -> bool: ...


@dataclass(slots=True, weakref_slot=True, eq=False)
class Lineage:
    """The result of a walk, which sibling pods share. It never changes.

    The store makes a new one when anything that it was read from has changed, so whatever is
    derived from one lineage stays right for as long as that lineage is in use.
    """

    cluster: Final[str]
    template: Final[Template]
    chain: Final[tuple[Resource, ...]]
    root: Final[Resource]
    workload: Final[Resource]
    name_source: Final[NameSource]
    end: Final[WalkEnd]
    unread: Final[Resource | None]
    """The link that could not be read, as its reference gives it."""
    provisional: Final[bool]
    """The workload may change once the unread link arrives, as it is expected to."""
    stale: Final[bool]
    personal: Final[bool]
    """It depends on the pod's own name or UID, so the pod's siblings cannot share it."""
    canonical_service: Final[str]
    canonical_revision: Final[str]
    workload_plural: Final[str]
    """The API's name for the workload's kind, such as "deployments", where we know it."""
    services: Final[tuple[Resource, ...]]
    """The Services that select these pods, by name."""
    recorded: Final[Mapping[Kind, Selection] | None] = None
    """From the history: the labels and annotations that were stored. Any others are unknown."""


class ChainOwners:
    """An `OwnerReader` that gives a lineage's own links as they were, even if they have gone."""

    def __init__(self, lineage: Lineage, owners: OwnerReader) -> None:
        self.cluster, self.rules = owners.cluster, owners.rules
        self.status, self.is_expected = owners.status, owners.is_expected
        self._links = {link.uid: link for link in lineage.chain if link != lineage.unread}
        self._owners = owners

    def get(self, uid: str) -> Resource | None:
        return self._links.get(uid) or self._owners.get(uid)


def find_owner(owners: OwnerReader, reference: Reference, namespace: str) -> Resource | WalkEnd:
    """The object that a dependent in this namespace refers to, or why there is none."""
    owner = owners.get(reference.uid)
    if owner is not None and owner.kind == reference.kind:
        return owner if owner.namespace in ("", namespace) else WalkEnd.OWNER_OUT_OF_SCOPE
    status = owners.status(reference.kind)
    access = status.access_in(namespace)
    if access is Access.LISTED:
        if status.namespaced and status.plural and not namespace:
            return WalkEnd.OWNER_OUT_OF_SCOPE
        if owners.is_expected(reference.uid):
            return WalkEnd.OWNER_NOT_SEEN
    return _END_BY_ACCESS[access]


def is_named_after(dependent: Resource, reference: Reference) -> bool:
    return dependent.name.startswith(f"{reference.name}-")


def choose_reference(owners: OwnerReader, dependent: Resource) -> Reference | None:
    """The reference that the walk takes from an object. List order never decides."""

    def preference(reference: Reference) -> tuple[int, bool, str, Reference]:
        named_after = is_named_after(dependent, reference)
        absent = isinstance(find_owner(owners, reference, dependent.namespace), WalkEnd)
        # Of the owners that the object is named after, the longest name is the closest match.
        closeness = -len(reference.name) if named_after else 1
        return closeness, absent, reference.name, reference

    candidates = owners.rules.followable(dependent.references)
    if len(candidates) > 1:
        return min(candidates, key=preference)
    return candidates[0] if candidates else None


def as_referenced(owners: OwnerReader, reference: Reference, namespace: str) -> Resource:
    """A link made from what a reference says."""
    scope = namespace if owners.status(reference.kind).namespaced else ""
    return Resource(reference.api_version, reference.kind, scope, reference.name, reference.uid)


def link_for(owners: OwnerReader, reference: Reference, namespace: str) -> Resource:
    """The owner itself where it can be read."""
    owner = find_owner(owners, reference, namespace)
    return as_referenced(owners, reference, namespace) if isinstance(owner, WalkEnd) else owner


def walk(owners: OwnerReader, pod: Pod, services: tuple[Resource, ...]) -> Lineage:
    rules, start = owners.rules, pod.as_resource()
    chain, end, unread = _climb(owners, start, readable=not pod.template.annotated_owners)
    labels = dict(pod.template.labels)
    inferred = infer_owner(chain, labels) if unread and end != WalkEnd.OWNER_OUT_OF_SCOPE else None
    if inferred:
        chain.append(inferred)
    root, found = chain[-1] if chain else start, find_workload(rules, start, chain)
    workload, source = name_workload(rules, found, pod, labels, is_root=found is root)
    kinds = [link.kind for link in chain]
    return Lineage(
        cluster=owners.cluster,
        template=pod.template,
        chain=tuple(chain),
        root=root,
        workload=workload,
        name_source=NameSource.INFERRED if workload is inferred else source,
        end=end,
        unread=unread,
        provisional=_is_provisional(rules, end, found, unread),
        stale=any(owners.status(kind).is_stale_in(start.namespace) for kind in kinds),
        personal=found is start
        or end is WalkEnd.CYCLE
        or POD in kinds
        or len(owners.rules.followable(start.references)) > 1,
        canonical_service=first_label(labels, _SERVICE_LABELS) or workload.name,
        canonical_revision=first_label(labels, _REVISION_LABELS) or "latest",
        workload_plural=owners.status(workload.kind).plural,
        services=services,
    )


def _is_provisional(rules: Rules, end: WalkEnd, found: Resource, unread: Resource | None) -> bool:
    """Whether the link that could not be read yet may well lead to another workload."""
    if found.kind in rules.winning_kinds:
        return False
    if end is WalkEnd.OWNER_NOT_SEEN and found.kind == _STATEFUL_SET and rules.winning_kinds:
        # The winning kinds do their work through StatefulSets.
        return True
    waiting = end in (WalkEnd.OWNER_NOT_SEEN, WalkEnd.OWNER_UNREADABLE)
    return waiting and found is unread and found.kind not in rules.workload_kinds


def nearest_owner(owners: OwnerReader, lineage: Lineage, wanted: str) -> Resource | None:
    """The nearest owner of a kind (`Kind` or `Kind.group`, any case) among all references."""
    name, dot, group = wanted.lower().partition(".")
    dependents = [(lineage.template.namespace, lineage.template.references)]
    dependents += [(link.namespace, link.references) for link in lineage.chain]
    followed = {link.uid for link in lineage.chain}
    for namespace, references in dependents:
        matches = [
            (not each.controller, each.uid not in followed, each.name, each)
            for each in references
            if each.kind[1].lower() == name and (not dot or each.kind[0] == group)
        ]
        if matches and lineage.template.annotated_owners:
            return as_referenced(owners, min(matches)[-1], namespace)
        if matches:
            return link_for(owners, min(matches)[-1], namespace)
    return None


def _climb(
    owners: OwnerReader, dependent: Resource, *, readable: bool
) -> tuple[list[Resource], WalkEnd, Resource | None]:
    chain: list[Resource] = []
    visited = {dependent.uid}
    while reference := choose_reference(owners, dependent):
        if reference.uid in visited:
            return chain, WalkEnd.CYCLE, None
        if len(chain) == MAX_DEPTH:
            return chain, WalkEnd.TOO_DEEP, None
        # An annotation can name any UID, so its owners are never sought among this cluster's.
        owner = (
            find_owner(owners, reference, dependent.namespace)
            if readable
            else WalkEnd.OWNER_NOT_WATCHED
        )
        if isinstance(owner, WalkEnd):
            unread = as_referenced(owners, reference, dependent.namespace)
            return [*chain, unread], owner, unread
        chain.append(owner)
        visited.add(owner.uid)
        dependent = owner
    return chain, WalkEnd.COMPLETE, None
