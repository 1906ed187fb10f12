"""Reads clusters once, for a command that has no server to ask."""

import asyncio
import contextlib
import logging

import uvloop

from resolver.core.errors import InputError
from resolver.core.resolver import Resolver
from resolver.core.rules import Rules
from resolver.runtime.pacing import Pacer
from resolver.sources.kube.feed import Timing
from resolver.sources.kube.fleet import Fleet, kubeconfigs_in
from resolver.sources.kube.targets import Targets

_POLL = 0.01


def read_once(rules: Rules, targets: Targets, *, every_owner: bool = False) -> Resolver:
    """`every_owner` also lists the kinds that only passed-over references name."""
    if targets.folder and not kubeconfigs_in(targets.folder):
        raise InputError(f"{targets.folder}: no kubeconfig in this folder")
    # The answers say what was forbidden, and a failure is raised: the log would repeat both.
    logging.getLogger("resolver.sources").setLevel(logging.ERROR)
    resolver = Resolver(ready=False)
    uvloop.run(_sync(resolver, Fleet(resolver, rules, targets, Timing(), Pacer()), every_owner))
    return resolver


async def _sync(resolver: Resolver, fleet: Fleet, every_owner: bool) -> None:
    running = asyncio.create_task(fleet.run())
    try:
        while not running.done():
            await asyncio.sleep(_POLL)
            if fleet.failure:
                raise InputError(fleet.failure)
            clusters = [each for each in fleet.clusters.values() if not each.failure]
            if resolver.ready and all(each.store.ready for each in clusters):
                if every_owner:
                    for cluster in clusters:
                        cluster.want_every_owner()
                if not any(cluster.waiting_for() for cluster in clusters):
                    return
    finally:
        running.cancel()
        with contextlib.suppress(asyncio.CancelledError):
            await running
