"""How far one feed is proved to be current, and so when each of its events happened.

That bytes arrive, or that a watch ends cleanly, proves nothing: a backlog may lie behind either.
A feed is current as of a time only if it has reached a version that the server had at that time.
"""

from math import inf

from resolver.core.time.window import MAX_CLOCK_SKEW, ROUNDING, Arrival, Window
from resolver.runtime.clock import Clock

# The server makes bookmarks at least this far apart, and others in the last 3 s of a watch.
_BOOKMARK_INTERVAL = 59
_BOOKMARK_LEAD = 3
# What a healthy feed may need after a watch has ended to prove that it is current.
_TIME_TO_PROVE = 2
# An event that is on time reaches us within this long of its write.
_EVENT_LAG = 0.1
# Events that arrive this close together are taken to have met the same delay.
_BURST = 1.0


def is_older(version: str, than: str) -> bool:
    """Only decimal versions have an order; aggregated APIs may use others."""
    return (len(version), version) < (len(than), than) and version.isdigit() and than.isdigit()


class Freshness:
    """Keeps the latest proof that a feed was current. Its times are monotonic unless named wall.

    A `strict` feed is trusted no further than its proof. Any other has long watches, and is also
    trusted for as long as its watch is open and not overdue.
    """

    def __init__(self, clock: Clock, longest_watch: int, *, strict: bool) -> None:
        self._clock = clock
        self._strict = strict
        self._max_age = longest_watch + _BOOKMARK_LEAD + _TIME_TO_PROVE
        self.proved = self._trusted = clock.monotonic()
        self._proved_wall = self._last_write_wall = -inf
        self._failed = self._last_late_event = -inf
        self._on_trust: Arrival | None = None
        """The latest deletion that had no timestamp, and was taken to have come on time."""
        self._target: tuple[str, float] | None = None
        """A version that the server had, and when, which we have yet to reach."""

    @property
    def complete_until(self) -> float:
        """The wall time before which we have every change, as events come in order."""
        return max(self._proved_wall, self._last_write_wall)

    @property
    def longest_watch(self) -> int:
        """How long the next watch may last if it is to give a proof before one is overdue."""
        return round(self.proved + self._max_age - _TIME_TO_PROVE - self._clock.monotonic())

    @property
    def behind(self) -> bool:
        """Whether the feed has failed since its last proof, or a new proof is overdue."""
        return self.proved < self._failed or self._clock.monotonic() > self.proved + self._max_age

    @property
    def just_proved(self) -> bool:
        """Whether the proof is as recent as a healthy feed's is at the end of a watch."""
        return not self.behind and self._clock.monotonic() < self.proved + _BOOKMARK_LEAD + 1

    @property
    def age(self) -> float:
        """For how long we have not known the feed to be current."""
        if not (self._strict or self.behind):
            return 0
        return self._clock.monotonic() - max(self.proved, self._trusted)

    def prove(self, as_of: float) -> None:
        if as_of > self.proved or self._proved_wall == -inf:
            self.proved, self._proved_wall = as_of, self._wall(as_of)

    def follow_clock(self) -> None:
        """Dates the last proof again, after wall time has been corrected."""
        self._last_write_wall = -inf
        if self._proved_wall != -inf:
            self._proved_wall = self._wall(self.proved)

    def fail(self) -> None:
        now = self._clock.monotonic()
        if not (self._strict or self.behind):
            self._trusted = now
        self._failed, self._target = now, None

    def aim_for(self, version: str, as_of: float) -> None:
        """Reaching this version, which the server had at that time, will be a proof."""
        self._target = version, as_of

    def reach(self, version: str) -> bool:
        """Returns whether being at this version is the proof that was aimed for."""
        if self._target is None:
            return False
        target, as_of = self._target
        if version != target and not is_older(target, version):
            return False
        self._target = None
        self.prove(as_of)
        return True

    def take_bookmark(self, number: int, began: float, seconds: int) -> None:
        """A bookmark has the server's version as of when it was made, however late it arrives.

        `number` counts a watch's bookmarks from 1, and so gives the earliest time for this one.
        """
        earliest = min(number * _BOOKMARK_INTERVAL, max(seconds - _BOOKMARK_LEAD, 0))
        self.prove(min(began + earliest, self._clock.monotonic()))

    def since_proof(self) -> Arrival:
        """For a change of which we know only that it came after all that we have."""
        now = self._clock.now()
        return Arrival(Window(min(self.complete_until, now), now, False), self._clock.monotonic())

    def date(self, change: str, written: int, idle_until: float) -> Arrival:
        """For an event, given the second in which the object says it was last written, or 0.

        `idle_until` is when the watch was last seen to have nothing queued.
        """
        now, monotonic, known = self._clock.now(), self._clock.monotonic(), self.complete_until
        among_late_events = monotonic < self._last_late_event + _BURST
        # A write that only removes fields keeps the timestamp of the write before it.
        is_own_time = written > known or (among_late_events and written + ROUNDING > known)
        if written > now + MAX_CLOCK_SKEW:
            # One of the two clocks is wrong, so the change may lie anywhere between them.
            window = Window(known, written + ROUNDING, False)
        elif now < written + ROUNDING + _EVENT_LAG:
            # It is on time as far as its timestamp can show, unless it has been in a queue.
            queued_since = known if self.behind else max(known, now - (monotonic - idle_until))
            window = Window(min(max(written, queued_since), now), now, True)
        elif change == "DELETED" and written:
            # A finalizer can keep an object for any time after its last timestamp.
            window = Window(written, now, False)
        elif is_own_time or (change == "ADDED" and written + ROUNDING > known):
            window = Window(written, written + ROUNDING, True)
            self._last_late_event = monotonic
        else:
            # The write left no timestamp. The deletion of a Node or Service never does, so we
            # take it to be on time unless something shows a delay.
            doubted = self._strict or self.behind or among_late_events
            window = Window(min(known, now), now, change == "DELETED" and not doubted)
            if window.observed:
                self._on_trust = Arrival(window, monotonic)
        if written and self._last_write_wall < written <= now:
            self._last_write_wall = written
        return Arrival(window, monotonic)

    def misplaced_trust(self) -> Window | None:
        """The stretch of a deletion that was taken to be on time, if a late event came next."""
        if self._on_trust and 0 <= self._last_late_event - self._on_trust.monotonic < _BURST:
            window, self._on_trust = self._on_trust.window, None
            return window
        return None

    def _wall(self, monotonic: float) -> float:
        return self._clock.now() - (self._clock.monotonic() - monotonic)
