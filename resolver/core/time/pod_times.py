"""When a pod was created, got its addresses, stopped and was deleted.

Each time comes from the pod's own timestamps, or from the window that the source gives for the
event. It is never the time at which a late event happened to arrive.
"""

from math import inf
from typing import NamedTuple

from resolver.core.records import Pod
from resolver.core.time.window import NEVER, ROUNDING, Window

# The kubelet reports an address up to this long after the pod has begun to use it.
_REPORT_LAG = 5.0


class PodTimes(NamedTuple):
    """What we have learned of one pod's life. None means that only its timestamps tell."""

    created: Window | None = None
    addressed: Window | None = None
    """When it got its present addresses."""
    moved: bool = False
    """Whether it had other addresses before those."""
    terminating_since: float = inf
    stopped: Window = NEVER
    """When it finished or was deleted, whichever came first."""
    deleted: Window = NEVER
    rounding: int = ROUNDING
    """How long after its timestamp a start that we did not see may have been."""

    def name_start(self, pod: Pod) -> Window:
        return self.created or Window(pod.created, pod.created + self.rounding, True)

    def address_start(self, pod: Pod) -> Window:
        if self.addressed:
            return self.addressed
        since = max(pod.running_since, pod.started, pod.created)
        earliest = max(pod.started, pod.created, since - _REPORT_LAG)
        return Window(earliest, since + self.rounding, True)


# Most pods come from the first list and never change, so they share this.
_LISTED = PodTimes()
_IN_SNAPSHOT = PodTimes(rounding=0)


def times_of_new(pod: Pod, event: Window) -> PodTimes:
    """For a pod that the store has not seen before."""
    times = _IN_SNAPSHOT if event.is_snapshot else _LISTED
    if event.after != -inf:
        times = PodTimes(created=_creation(pod, event))
        times = times._replace(addressed=_addressing(times, pod, event))
    return _with_ending(times, pod, event)


def times_after_change(times: PodTimes, old: Pod, pod: Pod, event: Window) -> PodTimes:
    unfinished = old.finished and not pod.finished
    undeleted = old.deletion_deadline and not pod.deletion_deadline
    if unfinished or undeleted or times.deleted is not NEVER:
        # Only a restore of etcd undoes these, and we cannot tell what was true meanwhile.
        times = PodTimes(times.created, Window(event.after, event.by, False), moved=True)
    elif _reached_at(old) != _reached_at(pod):
        times = times._replace(moved=times.moved or bool(old.own_addresses))
        times = times._replace(addressed=_addressing(times, pod, event))
    elif times.addressed is None and old.running_since != pod.running_since:
        # A restart moves `running_since`, but the addresses have been held since the old one.
        times = times._replace(addressed=times.address_start(old))
    return _with_ending(times, pod, event)


def times_after_deletion(times: PodTimes, event: Window) -> PodTimes:
    stopped = event if times.stopped is NEVER else times.stopped
    return times._replace(stopped=stopped, deleted=event)


def created_in(second: int, event: Window) -> Window:
    """When an object was created, going by its timestamp and the event that brought it."""
    if second > event.by:
        # The cluster's clock is ahead of ours, and the later of the two is the safe one.
        return Window(second, second + ROUNDING, True)
    return Window(second, min(event.by, second + ROUNDING), True)


def _creation(pod: Pod, event: Window) -> Window:
    if event.observed and pod.created <= event.after <= event.by < pod.created + ROUNDING:
        return event
    return created_in(pod.created, event)


def _addressing(times: PodTimes, pod: Pod, event: Window) -> Window:
    if times.moved:
        return event
    by = event.by
    if pod.running_since >= max(pod.created, 1):
        # A container cannot run before its pod has an address.
        by = min(by, pod.running_since + ROUNDING)
    created = times.name_start(pod)
    by = max(by, created.by)
    earliest = max(created.after, pod.started, min(event.after, by) - _REPORT_LAG)
    return Window(min(earliest, by), by, event.observed)


def _with_ending(times: PodTimes, pod: Pod, event: Window) -> PodTimes:
    if pod.deletion_deadline and times.terminating_since == inf:
        times = times._replace(terminating_since=min(event.by, pod.deletion_deadline))
    if pod.finished and times.stopped is NEVER:
        if pod.finished_at:
            by = min(event.by, pod.finished_at + ROUNDING)
            stopped = Window(min(pod.finished_at, by), by, True)
        else:
            stopped = event._replace(after=min(max(event.after, pod.started), event.by))
        times = times._replace(stopped=stopped)
    return times


def _reached_at(pod: Pod) -> tuple[str, ...]:
    """A pod without addresses of its own can still hold ports of its node."""
    return pod.own_addresses or pod.placement.addresses
