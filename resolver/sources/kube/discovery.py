"""Finds where kinds are served. Only names that the server itself gave ever go into a URL."""

import asyncio
from collections.abc import Iterable
from typing import Any

from resolver.core.kinds import Access
from resolver.core.records import Kind
from resolver.sources.kube.api import Api, ApiError, Endpoint, group_path

_TIMEOUT = 5.0
_MALFORMED = (KeyError, TypeError, AttributeError)


async def discover(api: Api, kinds: Iterable[Kind]) -> dict[Kind, Endpoint | Access]:
    """One request for the groups, then one for each version needed, however many the kinds."""
    by_group: dict[str, set[Kind]] = {}
    for kind in kinds:
        by_group.setdefault(kind[0], set()).add(kind)
    try:
        versions = await _versions(api) if by_group.keys() - {""} else {}
    except (ApiError, *_MALFORMED) as error:
        await _obey(error)
        return {kind: Access.UNREADABLE for group in by_group.values() for kind in group}
    versions[""] = ["v1"]
    searches = [_search(api, g, versions.get(g, []), wanted) for g, wanted in by_group.items()]
    return {kind: found for each in await asyncio.gather(*searches) for kind, found in each.items()}


async def _obey(error: Exception) -> None:
    await asyncio.sleep(min(getattr(error, "retry_after", 0), _TIMEOUT))


async def _versions(api: Api) -> dict[str, list[str]]:
    """Each group's versions, the preferred one first."""
    versions = {}
    for group in (await api.get_json("/apis", _TIMEOUT))["groups"] or ():
        listed = [group.get("preferredVersion") or {}, *(group.get("versions") or ())]
        names = [each["version"] for each in listed if each.get("version")]
        versions[group["name"]] = list(dict.fromkeys(names))
    return versions


async def _search(
    api: Api, group: str, versions: list[str], kinds: set[Kind]
) -> dict[Kind, Endpoint | Access]:
    found: dict[Kind, Endpoint | Access] = {}
    absent = Access.NO_SUCH_KIND
    for version in versions:
        try:
            document = await api.get_json(group_path(group, version), _TIMEOUT)
            for resource in document["resources"] or ():
                kind = (group, resource["kind"])
                if kind in kinds and kind not in found and "/" not in resource["name"]:
                    found[kind] = _endpoint(kind, version, resource)
        except (ApiError, *_MALFORMED) as error:
            # A broken aggregated API says nothing about which kinds exist.
            if getattr(error, "status", 0) != 404:
                absent = Access.UNREADABLE
                await _obey(error)
        if len(found) == len(kinds):
            break
    return {kind: found.get(kind, absent) for kind in kinds}


def _endpoint(kind: Kind, version: str, resource: Any) -> Endpoint | Access:
    if not {"list", "watch"} <= set(resource.get("verbs") or ()):
        return Access.NOT_WATCHED
    return Endpoint(kind, version, resource["name"], bool(resource["namespaced"]))
