"""Watches clusters for a command that has no server to ask."""

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator

from resolver.core.errors import InputError
from resolver.core.records import POD
from resolver.core.resolver import Resolver
from resolver.runtime.clock import Clock
from resolver.runtime.pacing import Pacer
from resolver.sources.kube.api import ApiError, group_path
from resolver.sources.kube.cluster import Cluster
from resolver.sources.kube.fleet import Fleet, kubeconfigs_in
from resolver.sources.kube.targets import Targets
from resolver.sources.kube.timing import Timing
from resolver.sources.kube.troubles import describe_error

_POLL = 0.01
_TIMEOUT = 5.0


@contextlib.asynccontextmanager
async def watching(
    resolver: Resolver, targets: Targets, clock: Clock, pacer: Pacer, *, every_owner: bool = False
) -> AsyncIterator[None]:
    """Enters once the clusters have synced, and keeps the resolver current until the block ends.

    `every_owner` also lists the kinds that only passed-over references name.
    """
    if targets.folder and not kubeconfigs_in(targets.folder):
        raise InputError(f"{targets.folder}: no kubeconfig in this folder")
    # The answers say what was forbidden, and a failure is raised: the log would repeat both.
    logging.getLogger("resolver.sources").setLevel(logging.ERROR)
    fleet = Fleet(resolver, targets, Timing(), clock, pacer)
    running = asyncio.create_task(fleet.run())
    try:
        while not await _has_synced(resolver, fleet, every_owner):
            await asyncio.sleep(_POLL)
            if running.done():
                running.result()
            if fleet.failure:
                raise InputError(fleet.failure)
        yield
    finally:
        running.cancel()
        with contextlib.suppress(asyncio.CancelledError):
            await running


async def _has_synced(resolver: Resolver, fleet: Fleet, every_owner: bool) -> bool:
    clusters = [each for each in fleet.clusters.values() if not each.failure]
    if not (resolver.ready and all(each.store.status.ready for each in clusters)):
        return False
    if every_owner:
        for cluster in clusters:
            cluster.want_every_owner()
    if any(cluster.waiting_for() for cluster in clusters):
        return False
    for cluster in clusters:
        await _require_namespaces(cluster)
    return True


async def _require_namespaces(cluster: Cluster) -> None:
    """A list of a namespace that does not exist succeeds, and would pass for an empty one."""
    for feed in cluster.feeds:
        if feed.endpoint.kind == POD and not feed.lists:
            raise InputError(describe_error(feed))
    occupied = {pod.template.namespace for pod in cluster.store.pods(deleted=False)}
    for namespace in cluster.store.status.namespaces:
        try:
            if namespace not in occupied:
                await cluster.api.get_json(group_path("", "v1", "namespaces", namespace), _TIMEOUT)
        except ApiError as error:
            # With Roles alone we may not ask, and the answers then say what was searched.
            if error.status == 404:
                problem = f"cluster {cluster.store.name} has no namespace {namespace}"
                raise InputError(problem) from None
