"""Gives each object of a snapshot a UID of its own, which the store relies on.

Anonymisers remove UIDs, or write the same one everywhere. Such a UID says nothing, so references
that have it are matched by kind, namespace and name.
"""

import logging
import uuid
from collections import Counter

from resolver.core.records import POD, Kind, Pod, Reference, Resource

Name = tuple[Kind, str, str]
"""Kind, namespace and name."""

log = logging.getLogger(__name__)


def name_of(record: Pod | Resource) -> Name:
    if isinstance(record, Pod):
        return POD, record.template.namespace, record.name
    return record.kind, record.namespace, record.name


def references_of(record: Pod | Resource) -> tuple[Reference, ...]:
    return record.template.references if isinstance(record, Pod) else record.references


def with_own_uids(records: list[Pod | Resource]) -> list[Pod | Resource]:
    """The same objects, in which no reference leads to any object but the one that it names."""
    holders = Counter(record.uid for record in records)
    unreliable = _unreliable_uids(records, holders)
    if not unreliable:
        return records
    if shared := unreliable - {""}:
        log.warning(
            "different objects share a UID, such as %.60r, so their owners are matched by name",
            min(shared),
        )
    uids = [record.uid for record in records]
    named: dict[tuple[str, Name], list[str]] = {}
    for index, record in enumerate(records):
        if record.uid in unreliable:
            if holders[record.uid] > 1 or not record.uid:
                uids[index] = _invented_uid(record)
            named.setdefault((record.uid, name_of(record)), []).append(uids[index])

    def repointed(reference: Reference, namespace: str) -> Reference:
        if reference.uid not in unreliable:
            return reference
        key = (reference.uid, (reference.kind, namespace, reference.name))
        cluster_scoped = (reference.uid, (reference.kind, "", reference.name))
        owners = named.get(key) or named.get(cluster_scoped, [])
        if len(owners) == 1:
            return reference._replace(uid=owners[0])
        # With no owner of that name, or several, the chain ends at what the reference says.
        return reference._replace(uid=_invented_uid(key))

    repaired = []
    for record, uid in zip(records, uids, strict=True):
        _, namespace, _ = name_of(record)
        references = tuple(repointed(each, namespace) for each in references_of(record))
        repaired.append(_replaced(record, uid, references))
    return repaired


def _unreliable_uids(records: list[Pod | Resource], holders: Counter[str]) -> set[str]:
    """The UIDs that an object has, and that are empty or also stand for some other object."""
    unreliable = {uid for uid, count in holders.items() if count > 1 or not uid}
    names: dict[str, str] = {}
    for record in records:
        for each in references_of(record):
            if each.uid == record.uid:
                is_misused = each.name != record.name
            else:
                is_misused = names.setdefault(each.uid, each.name) != each.name
            if is_misused and each.uid in holders:
                unreliable.add(each.uid)
    return unreliable


def _invented_uid(source: object) -> str:
    """It is the same in whatever order the files are read, and cannot pass for a real UID."""
    return f"no-uid-{uuid.uuid5(uuid.NAMESPACE_OID, ascii(source)).hex}"


def _replaced(
    record: Pod | Resource, uid: str, references: tuple[Reference, ...]
) -> Pod | Resource:
    if isinstance(record, Pod):
        return record._replace(uid=uid, template=record.template._replace(references=references))
    return record._replace(uid=uid, references=references)
