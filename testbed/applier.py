"""Turns a sketch of a cluster's state into real objects."""

from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING

from testbed import manifests
from testbed.rest import Object

if TYPE_CHECKING:
    from testbed.api import Api

# Keeps a deleted object in view where a grace period does not.
HOLD_FINALIZER = "example.test/hold"


def apply(api: "Api", objects: Iterable[Object], known_uids: Mapping[str, str]) -> dict[str, str]:
    """See `Api.apply`."""
    ordered = list(_owners_first(list(objects)))
    _prepare_kinds_and_namespaces(api, ordered)

    real_uids = dict(known_uids)
    uncreated = {obj["metadata"].get("uid") for obj in ordered}
    in_cycles = []
    for obj in ordered:
        if any(reference["uid"] in uncreated for reference in _references(obj)):
            in_cycles.append(obj)
        created = api.upsert(_manifest(obj, real_uids))
        if given_uid := obj["metadata"].get("uid"):
            real_uids[given_uid] = created["metadata"]["uid"]
            uncreated.discard(given_uid)
        if obj.get("status"):
            _set_status(api, obj, created)
    for obj in in_cycles:
        api.upsert(_manifest(obj, real_uids))
    for obj in ordered:
        if obj["metadata"].get("deletionTimestamp"):
            api.delete(*_address(obj), grace=30)
    return real_uids


def _owners_first(objects: list[Object]) -> Iterator[Object]:
    """Order objects so that, outside cycles, no watcher sees a reference with a made-up UID."""
    position_of = {obj["metadata"].get("uid"): index for index, obj in enumerate(objects)}
    seen: set[int] = set()
    # Iterative, because tests build absurdly deep chains.
    stack = [(index, False) for index in reversed(range(len(objects)))]
    while stack:
        index, owners_done = stack.pop()
        if owners_done:
            yield objects[index]
        elif index not in seen:
            seen.add(index)
            stack.append((index, True))
            owners = (reference["uid"] for reference in _references(objects[index]))
            stack.extend((position_of[uid], False) for uid in owners if uid in position_of)


def _prepare_kinds_and_namespaces(api: "Api", objects: list[Object]) -> None:
    for obj in objects:
        if api.discover(obj["apiVersion"], obj["kind"]) is None:
            group, _, version = obj["apiVersion"].rpartition("/")
            scope = "Namespaced" if obj["metadata"].get("namespace") else "Cluster"
            api.install_crd(group, obj["kind"], version, scope)
    for namespace in sorted({obj["metadata"].get("namespace") or "" for obj in objects} - {""}):
        api.ensure_namespace(namespace)


def _manifest(obj: Object, real_uids: Mapping[str, str]) -> Object:
    manifest = manifests.creatable(obj)
    if references := _references(obj):
        manifest["metadata"]["ownerReferences"] = [
            reference | {"uid": real_uids.get(reference["uid"], reference["uid"])}
            for reference in references
        ]
    if obj["metadata"].get("deletionTimestamp") and not _honours_grace(obj):
        manifest["metadata"].setdefault("finalizers", [HOLD_FINALIZER])
    return manifest


def _honours_grace(obj: Object) -> bool:
    finished = obj.get("status", {}).get("phase") in ("Succeeded", "Failed")
    return (obj["apiVersion"], obj["kind"]) == ("v1", "Pod") and not finished


def _set_status(api: "Api", obj: Object, created: Object) -> None:
    status = obj["status"]
    if (obj["apiVersion"], obj["kind"]) == ("v1", "Pod"):
        # Where the two forms disagree the server believes the singular one, even if it is old.
        status = dict(status)
        for field in ("podIP", "hostIP"):
            if addresses := status.get(f"{field}s"):
                status.setdefault(field, addresses[0]["ip"])
    # Built-in kinds come back with a status and take changes to it only through the subresource.
    subresource = "status" if "status" in created else None
    api.patch(*_address(obj), {"status": status}, subresource=subresource)


def _references(obj: Object) -> list[Object]:
    return obj["metadata"].get("ownerReferences") or []


def _address(obj: Object) -> tuple[str, str, str | None, str]:
    return obj["apiVersion"], obj["kind"], obj["metadata"].get("namespace"), obj["metadata"]["name"]
