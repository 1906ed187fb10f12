"""Writes pods to the store."""

from collections.abc import Callable, Sequence
from functools import partial

from resolver.core.events import FamilyLeft, Forgetting, KeysReleased, NodeChanged, PodChanged
from resolver.core.records import Pod, Template
from resolver.core.selected import Selected
from resolver.core.store.entries import Entry, Family, Released
from resolver.core.store.hosts import Host
from resolver.core.store.resource_writer import ResourceWriter
from resolver.core.store.tables import Tables
from resolver.core.time.claims import Claim
from resolver.core.time.pod_times import times_after_change, times_after_deletion, times_of_new
from resolver.core.time.window import Arrival, Window
from resolver.core.walk import Lineage

# Editing one pod's network annotation must not push every other pod out of the history.
_MAX_RELEASED_PER_POD = 64


class PodWriter:
    """Keeps the index, the families and the hosts in step with each pod, and tells listeners."""

    def __init__(
        self, tables: Tables, resources: ResourceWriter, lineage_of: Callable[[Pod], Lineage]
    ) -> None:
        self._lineage_of = lineage_of
        self._tables = tables
        self._resources = resources
        self._last_family: Family | None = None

    def put(self, pod: Pod, arrival: Arrival) -> None:
        tables = self._tables
        entry = tables.pods.get(pod.uid)
        if entry is not None and entry.pod == pod and not entry.deleted:
            return
        tables.writes += 1
        family = self._last_family
        # Siblings come in runs, and a template is slow to hash.
        if family is None or family.template is not pod.template or not family.members:
            family = tables.families.get(pod.template) or self._create_family(pod.template, arrival)
            self._last_family = family
        if pod.template is not family.template:
            pod = pod._replace(template=family.template)
        if entry is not None:
            self._update(entry, pod, family, arrival)
            return
        tables.pods[pod.uid] = entry = Entry(pod, family, times_of_new(pod, arrival.window))
        family.members.add(entry)
        keys = pod.keys
        tables.index.add(keys, entry)
        self._add_to_host(entry)
        self._start_counting(entry, entry.labelled_since)
        # Nothing is derived from the store before the first sync ends.
        if tables.status.ready:
            tables.owners.awaited.pop(pod.uid, None)
            tables.short_ids.add(pod.container_ids)
            self._announce(keys, entry)
            tables.owner_changed(pod.uid)

    def delete(self, entry: Entry, arrival: Arrival) -> None:
        self._remove_from_host(entry)
        was_running = not entry.ended
        entry.times = times_after_deletion(entry.times, arrival.window)
        self._add_to_host(entry)
        if was_running:
            self._stop_counting(entry.family, entry.times.stopped.by)
        self._announce(entry.pod.keys, entry)
        self._tables.history.add(arrival, partial(self._drop_deleted, entry, arrival))

    def _update(self, entry: Entry, pod: Pod, family: Family, arrival: Arrival) -> None:
        tables, old = self._tables, entry.pod
        past_pod = self._as_past_pod(entry, arrival) if family is not entry.family else None
        old_keys, keys = old.keys, pod.keys
        released = []
        if old_keys != keys:
            if old.container_ids or old.own_addresses:
                released = self._claims_given_up(entry, pod, arrival.window)
            tables.index.remove(old_keys, entry)
            tables.index.add(keys, entry)
            tables.short_ids.add(pod.container_ids)
        host_changed = (
            family is not entry.family
            or old.placement != pod.placement
            or old.finished != pod.finished
            or old.ips != pod.ips
            or entry.deleted
        )
        if host_changed:
            # Listeners must also hear of the host ports and the node that the pod is leaving.
            moved = family is not entry.family or old.placement.node != pod.placement.node
            if moved or old.template.has_host_ports:
                self._announce((), entry)
            self._remove_from_host(entry)
        was_running, old_family = not entry.ended, entry.family
        entry.pod, entry.times = pod, times_after_change(entry.times, old, pod, arrival.window)
        if was_running and (entry.ended or family is not old_family):
            self._stop_counting(old_family, min(entry.times.stopped.by, arrival.window.by))
        if host_changed:
            self._add_to_host(entry)
        if family is not old_family:
            self._leave_family(entry)
            entry.family, entry.joined = family, max(arrival.window.after, 0)
            family.members.add(entry)
            tables.owner_changed(pod.uid)
        if (family is not old_family or not was_running) and not entry.ended:
            self._start_counting(entry, arrival.window.after)
        self._announce(keys if old_keys == keys else (*old_keys, *keys), entry)
        if released:
            tables.listeners.send(KeysReleased(pod.uid, released))
        room = _MAX_RELEASED_PER_POD - len(tables.released.get(entry, ()))
        if len(released) > room:
            # Nobody can be said not to have held the keys that are not kept.
            tables.coverage.forget(arrival.window.by)
        for key, claim in released[:room]:
            past = Released(entry, claim)
            tables.index.add((key,), past)
            tables.released.setdefault(entry, []).append(key)
            tables.history.add(arrival, partial(self._drop_released, key, past))
        if past_pod:
            tables.listeners.send(FamilyLeft(*past_pod))
            drop = tables.selections.past_pods.add(old.template.namespace, past_pod)
            tables.announce_services(old_family)
            tables.history.add(arrival, drop)

    def _as_past_pod(self, entry: Entry, arrival: Arrival) -> Selected | None:
        """What the past of its Services needs of a pod that is about to leave its family."""
        tables, pod = self._tables, entry.pod
        if not (tables.status.ready and tables.selections.has_services_in(pod.template.namespace)):
            return None
        until = min(arrival.window.by, entry.times.stopped.by)
        return Selected(self._lineage_of(pod), entry.labelled_since, until)

    def _claims_given_up(self, entry: Entry, pod: Pod, event: Window) -> list[tuple[str, Claim]]:
        """What to keep of the entry's present claims when it becomes this pod."""
        old = entry.pod
        ids = [each for each in old.container_ids if each not in pod.container_ids]
        claims = [(each, entry.id_claim(each)) for each in ids]
        if old.own_addresses and old.own_addresses != pod.own_addresses:
            end = times_after_change(entry.times, old, pod, event).stopped
            end = min(end, entry.times.stopped, event)
            ran_on = bool(pod.ips) or not pod.finished
            for address in old.own_addresses:
                claim = entry.address_claim(address)
                claims.append((address, claim._replace(end=end, released=True, past_only=ran_on)))
        return claims

    def _drop_released(self, key: str, past: Released) -> None:
        tables = self._tables
        tables.listeners.send(PodChanged((key,), past.entry.pod))
        tables.index.remove((key,), past)
        tables.released[past.entry].remove(key)
        if not tables.released[past.entry]:
            del tables.released[past.entry]

    def _drop_deleted(self, entry: Entry, deletion: Arrival) -> None:
        tables, pod = self._tables, entry.pod
        # A restore of etcd may have brought the pod back since.
        if entry.times.deleted is not deletion.window or tables.pods.get(pod.uid) is not entry:
            return
        tables.listeners.send(Forgetting(pod.uid, pod.placement.addresses))
        self._announce(pod.keys, entry)
        del tables.pods[pod.uid]
        tables.index.remove(pod.keys, entry)
        self._remove_from_host(entry)
        self._leave_family(entry)
        if pod.uid in tables.owners.dependents and tables.history.limits.retention:
            self._resources.borrow(pod.as_resource(), deletion)
        tables.owner_changed(pod.uid)

    def _create_family(self, template: Template, arrival: Arrival) -> Family:
        self._tables.families[template] = family = Family(template)
        self._resources.expect_owners(template.local_references, arrival)
        self._tables.owners.link(family, template.local_references)
        self._tables.selections.add_family(family)
        return family

    def _leave_family(self, entry: Entry) -> None:
        family = entry.family
        family.members.remove(entry)
        if not family.members:
            del self._tables.families[family.template]
            self._tables.owners.unlink(family, family.template.local_references)
            self._tables.announce_services(family)
            self._tables.selections.remove_family(family)
        elif family.lineage is None:
            self._tables.announce_services(family)

    def _start_counting(self, entry: Entry, since: float) -> None:
        """Counts a pod that has joined its family among those that are behind its Services."""
        family, earlier = entry.family, since < entry.family.since
        if earlier:
            family.since = since
        if entry.ended:
            family.until = max(family.until, entry.times.stopped.by)
        else:
            family.running += 1
        if self._tables.status.ready and (earlier or family.running <= 1 or family.lineage is None):
            self._tables.announce_services(family)

    def _stop_counting(self, family: Family, until: float) -> None:
        family.running -= 1
        family.until = max(family.until, until)
        # Pods that share no lineage can each be a workload of their own.
        if not family.running or family.lineage is None:
            self._tables.announce_services(family)

    def _add_to_host(self, entry: Entry) -> None:
        if (evidence := self._tables.hosts.add_pod(entry)) is not None:
            node, addresses = placement = entry.pod.placement
            if evidence.pods == 1:
                self._tables.index.add(addresses, Host(placement, entry.ended))
            self._tables.listeners.send(NodeChanged(addresses, node))

    def _remove_from_host(self, entry: Entry) -> None:
        if (host := self._tables.hosts.remove_pod(entry)) is not None:
            node, addresses = host.placement
            self._tables.index.remove(addresses, host)
            self._tables.listeners.send(NodeChanged(addresses, node))

    def _announce(self, keys: Sequence[str], entry: Entry) -> None:
        """Tells the listeners of these keys, and of all others that can lead to the pod."""
        tables = self._tables
        if entry in tables.released or entry.pod.template.has_host_ports:
            keys = (*keys, *tables.other_keys(entry))
        tables.listeners.send(PodChanged(keys, entry.pod))
