"""Turns labels and annotations into attributes, as the rules say."""

from resolver.core.records import POD, Pairs, Resource
from resolver.core.rules import ANY_WORKLOAD, Copies, Copy, Patterns, Selection, Telemetry
from resolver.core.walk import Lineage

Draft = dict[str, str | list[str] | None]
"""Attributes that are yet to be merged. None means that the right value cannot be known."""

# Whoever can annotate a pod must not be able to pass it off as another.
_RESERVED = ("k8s.", "container.")
_NOTHING = Selection(Patterns(), Patterns())


def copied(copies: tuple[Copy, ...], pairs: Pairs) -> Draft:
    draft: Draft = {}
    for wanted, target, keeps_empty in copies:
        for key, value in pairs:
            if (value or keeps_empty) and (name := _target_name(wanted, target, key)):
                draft.setdefault(name, value)
    return draft


def copied_from(copies: Copies, holder: Resource | None) -> Draft:
    """An object that cannot be read may have a value, so no weaker source may stand in for it."""
    if holder is None:
        both = copies.labels + copies.annotations
        return dict.fromkeys([each.target for each in both if not each.target.endswith("*")])
    return copied(copies.labels, holder.labels) | copied(copies.annotations, holder.annotations)


def copied_from_owners(telemetry: Telemetry, lineage: Lineage) -> Draft:
    """A nearer owner wins over a further one, and any of them over `workload`."""
    draft: Draft = {}
    if telemetry.workload:
        workload = None if lineage.provisional else _if_read(lineage.workload, lineage)
        draft = copied_from(telemetry.workload, workload)
    if lineage.provisional:
        for copies in telemetry.owners.values():
            draft |= copied_from(copies, None)
    for link in reversed(lineage.chain):
        if link.kind in telemetry.owners:
            draft |= copied_from(telemetry.owners[link.kind], _if_read(link, lineage))
    return draft


def without_unrecorded(draft: Draft, telemetry: Telemetry, lineage: Lineage) -> Draft:
    """Makes unknown each attribute that could come from a key which earlier rules did not store."""
    if (recorded := lineage.recorded) is None:
        return draft
    sources = {POD: telemetry.pod, ANY_WORKLOAD: telemetry.workload}
    for link in lineage.chain:
        if link.kind in telemetry.owners:
            sources[link.kind] = telemetry.owners[link.kind]
    unknown: Draft = {}
    for kind, copies in sources.items():
        kept = recorded.get(kind, _NOTHING)
        for each in copies.labels:
            unknown |= _unrecorded(each, kept.labels, draft)
        for each in copies.annotations:
            unknown |= _unrecorded(each, kept.annotations, draft)
    return draft | unknown


def _unrecorded(copy: Copy, kept: Patterns, draft: Draft) -> Draft:
    """The attributes of the draft that this copy would take from a key that was not kept."""
    wanted, target, _ = copy
    unknown: Draft = {}
    for name in draft:
        key = wanted[:-1] + name[len(target) - 1 :] if wanted.endswith("*") else wanted
        if key not in kept and _target_name(wanted, target, key) == name:
            unknown[name] = None
    return unknown


def _if_read(link: Resource, lineage: Lineage) -> Resource | None:
    """The chain's links from the unread one upward are known only by reference or by inference."""
    if lineage.unread is None:
        return link
    unread = lineage.chain[lineage.chain.index(lineage.unread) :]
    return None if any(each.kind == link.kind for each in unread) else link


def _target_name(wanted: str, target: str, key: str) -> str:
    """The attribute that a key becomes, or "" for none."""
    if not wanted.endswith("*"):
        return target if key == wanted else ""
    if not key.startswith(wanted[:-1]):
        return ""
    name = target[:-1] + key[len(wanted) - 1 :]
    is_forged = name.lower().startswith(_RESERVED) and not target.startswith(_RESERVED)
    return "" if is_forged else name
