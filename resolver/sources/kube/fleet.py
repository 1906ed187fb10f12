"""Watches every target cluster into a resolver, following a folder of kubeconfigs as it changes."""

import asyncio
import contextlib
import logging
import time
from pathlib import Path

from resolver.core.backoff import Backoff
from resolver.core.resolver import Resolver
from resolver.core.time.history import HistoryLimits
from resolver.runtime.clock import Clock
from resolver.runtime.pacing import Pacer
from resolver.sources.kube.api import Api
from resolver.sources.kube.cluster import Cluster
from resolver.sources.kube.credentials import PLUGIN_FAILED, CredentialError, Credentials
from resolver.sources.kube.targets import Targets
from resolver.sources.kube.timing import Timing

# How long the first cluster to sync waits for the others, if they neither sync nor fail.
_WAIT_FOR_OTHERS = 10.0
_FOLDER_POLL = 1.0

log = logging.getLogger(__name__)


class Fleet:
    """Keeps one store in the resolver for each target cluster, and never mixes two in a store."""

    def __init__(
        self, resolver: Resolver, targets: Targets, timing: Timing, clock: Clock, pacer: Pacer
    ) -> None:
        self._clock = clock
        self._pacer = pacer
        self.clusters: dict[str, Cluster] = {}
        self._resolver = resolver
        self._rules = resolver.rules
        self._targets = targets
        self._timing = timing
        self._running: dict[str, asyncio.Task[None]] = {}
        self._first_synced: float | None = None
        self._credential_problem = ""

    @property
    def failure(self) -> str:
        """Why no cluster can be synced, if none can."""
        failures = [cluster.failure for cluster in self.clusters.values()]
        return self._credential_problem or ("; ".join(failures) if all(failures) else "")

    def why_not_ready(self) -> str:
        """Leaves out what a plugin printed, as anyone who reaches the admin port can read it."""
        reasons = [
            (f"{name}: " if name else "")
            + (cluster.failure or f"waiting for {', '.join(cluster.waiting_for())}")
            for name, cluster in self.clusters.items()
            if not cluster.store.status.ready
        ]
        reasons = reasons or [self._credential_problem or "no cluster is connected yet"]
        return "; ".join("".join(reason.partition(PLUGIN_FAILED)[:2]) for reason in reasons)

    async def run(self) -> None:
        """Runs until cancelled. Raises `CredentialError` for a configuration that cannot work."""
        try:
            targets = self._targets.credentials
            if "" in targets:
                targets = {await self._current_context(targets[""]): targets[""]}
            async with asyncio.TaskGroup() as tasks:
                for name, credentials in targets.items():
                    self._add(tasks, name, credentials)
                if self._targets.folder is not None:
                    await self._follow(tasks, self._targets.folder)
        except* CredentialError as errors:
            raise errors.exceptions[0] from None
        finally:
            self._targets.close()

    async def _current_context(self, credentials: Credentials) -> str:
        backoff = Backoff(self._timing.first_retry, self._timing.max_retry)
        while True:
            try:
                context = (await credentials.current()).context
                self._credential_problem = ""
                return context
            except CredentialError as error:
                if error.permanent:
                    raise
                if self._credential_problem != str(error):
                    log.warning("%s", error)
                self._credential_problem = str(error)
            await asyncio.sleep(backoff.next_delay())

    def _add(self, tasks: asyncio.TaskGroup, name: str, credentials: Credentials) -> None:
        api, targets = Api(credentials, self._clock, self._pacer), self._targets
        limits = HistoryLimits(targets.retention, targets.max_history)
        cluster = self.clusters[name] = Cluster(
            name, self._rules, api, targets.namespaces, limits, self._timing, self._open_when_due
        )
        self._resolver.add(cluster.store)
        self._running[name] = tasks.create_task(self._run_cluster(name, cluster))

    async def _run_cluster(self, name: str, cluster: Cluster) -> None:
        try:
            try:
                await cluster.api.credentials.current()
            except CredentialError as error:
                # One bad file in a folder is reported by its feeds, and may yet be mended.
                if error.permanent and self._targets.folder is None:
                    raise
            await cluster.run()
        finally:
            cluster.api.credentials.close()

    def _remove(self, name: str) -> None:
        self._running.pop(name).cancel()
        self.clusters.pop(name).api.credentials.close()
        self._resolver.remove(name)

    def _open_when_due(self) -> None:
        """An address may be held in two clusters, so the first to sync does not answer alone."""
        clusters = self.clusters.values()
        if not self._resolver.ready and any(cluster.store.status.ready for cluster in clusters):
            self._first_synced = self._first_synced or time.monotonic()
            overdue = time.monotonic() > self._first_synced + _WAIT_FOR_OTHERS
            if overdue or all(
                cluster.store.status.ready or cluster.failure for cluster in clusters
            ):
                self._resolver.open()

    async def _follow(self, tasks: asyncio.TaskGroup, folder: Path) -> None:
        known: dict[str, tuple[Path, bytes]] = {}
        while True:
            # A folder that cannot be read just now says nothing about its clusters.
            with contextlib.suppress(OSError):
                files = kubeconfigs_in(folder)
                for name in known.keys() - files.keys():
                    log.info("%s: no longer watched, as its kubeconfig is gone", name)
                    self._remove(name)
                for name, (path, content) in files.items():
                    if name in known:
                        known_path, known_content = known[name]
                        credentials = self.clusters[name].api.credentials
                        if credentials.moved or path != known_path:
                            log.info("%s: starting anew, as it may now be another cluster", name)
                            self._remove(name)
                        elif content != known_content:
                            # New credentials for the same cluster keep its store.
                            credentials.reload()
                    if name not in self.clusters:
                        self._add(tasks, name, Credentials(str(path), follow_current_context=True))
                known = files
            await asyncio.sleep(_FOLDER_POLL)


def kubeconfigs_in(folder: Path) -> dict[str, tuple[Path, bytes]]:
    """Each file's path and content, by cluster name."""
    files: dict[str, tuple[Path, bytes]] = {}
    for path in sorted(folder.iterdir()):
        # These are a mounted Secret's own files, an editor's backups and kubectl's locks.
        ignored = path.name.startswith(".") or path.name.endswith(("~", ".lock"))
        if path.is_file() and not ignored:
            plain = path.suffix in (".yaml", ".yml", ".json", ".conf", ".config", ".kubeconfig")
            name = path.stem if plain and path.stem not in files else path.name
            files[name] = (path, path.read_bytes())
    return files
