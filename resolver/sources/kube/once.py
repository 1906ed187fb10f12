"""Reads clusters once, for a command that has no server to ask."""

import asyncio
import contextlib
import logging

import uvloop

from resolver.core.errors import InputError
from resolver.core.records import POD
from resolver.core.resolver import Resolver
from resolver.core.rules import Rules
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


def read_once(rules: Rules, targets: Targets, *, every_owner: bool = False) -> Resolver:
    """`every_owner` also lists the kinds that only passed-over references name."""
    if targets.folder and not kubeconfigs_in(targets.folder):
        raise InputError(f"{targets.folder}: no kubeconfig in this folder")
    # The answers say what was forbidden, and a failure is raised: the log would repeat both.
    logging.getLogger("resolver.sources").setLevel(logging.ERROR)
    resolver = Resolver(rules, is_open=False)
    uvloop.run(_sync(resolver, Fleet(resolver, targets, Timing(), Clock(), Pacer()), every_owner))
    return resolver


async def _sync(resolver: Resolver, fleet: Fleet, every_owner: bool) -> None:
    running = asyncio.create_task(fleet.run())
    try:
        while not running.done():
            await asyncio.sleep(_POLL)
            if fleet.failure:
                raise InputError(fleet.failure)
            clusters = [each for each in fleet.clusters.values() if not each.failure]
            if resolver.ready and all(each.store.status.ready for each in clusters):
                if every_owner:
                    for cluster in clusters:
                        cluster.want_every_owner()
                if not any(cluster.waiting_for() for cluster in clusters):
                    for cluster in clusters:
                        await _require_namespaces(cluster)
                    return
    finally:
        running.cancel()
        with contextlib.suppress(asyncio.CancelledError):
            await running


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
