"""How far one feed is proved to be current, and so when each of its events happened.

That bytes arrive, or that a watch ends cleanly, proves nothing: a backlog may lie behind either.
A feed is current as of a time only if it has reached a version that the server had at that time.
"""

from math import inf

from resolver.core.time.window import MAX_CLOCK_SKEW, ROUNDING, Arrival, Window
from resolver.runtime.clock import Clock

# The server makes a bookmark once a minute, and another 2 to 3 s before a watch ends.
_BOOKMARK_INTERVAL = 60
_BOOKMARK_LEAD = 3
# What a healthy feed may need after a watch has ended to prove that it is current.
_TIME_TO_PROVE = 2
# An event that is on time reaches us within this long of its write.
_EVENT_LAG = 0.1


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
        self.proved_wall = -inf
        self._failed = -inf
        self._target: tuple[str, float] | None = None
        """A version that the server had, and when, which we have yet to reach."""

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
        if as_of > self.proved or self.proved_wall == -inf:
            self.proved = as_of
            self.proved_wall = self._clock.now() - (self._clock.monotonic() - as_of)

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

    def take_bookmark(self, began: float, seconds: int) -> None:
        """A bookmark has the server's version as of when it was made, however late it arrives."""
        made = self._clock.monotonic()
        # Only in a short watch do we know which bookmark this is, and so when it was made.
        if seconds < _BOOKMARK_INTERVAL:
            made = min(made, began + max(seconds - _BOOKMARK_LEAD, 0))
        self.prove(made)

    def since_proof(self) -> Arrival:
        """For a change of which we know only that it came after the last proof."""
        return Arrival(Window(self.proved_wall, self._clock.now(), False), self._clock.monotonic())

    def date(self, written: int, idle_until: float, *, deleted: bool) -> Arrival:
        """For an event, given the second in which the object says it was last written, or 0.

        `idle_until` is when the watch was last seen to have nothing queued.
        """
        now, proved = self._clock.now(), self.proved_wall
        if written > now + MAX_CLOCK_SKEW:
            # One of the two clocks is wrong, so the change may lie anywhere between them.
            window = Window(proved, written + ROUNDING, False)
        elif now < written + ROUNDING + _EVENT_LAG:
            # It is on time as far as its timestamp can show, unless it has been in a queue.
            idle_wall = now - (self._clock.monotonic() - idle_until)
            queued_since = proved if self.behind else max(proved, idle_wall)
            window = Window(min(max(written, queued_since), now), now, True)
        elif deleted and written:
            # A finalizer can keep an object for any time after its last timestamp.
            window = Window(written, now, False)
        elif written + ROUNDING > proved:
            window = Window(written, written + ROUNDING, True)
        else:
            # The write left no timestamp, as the deletion of a Node or Service never does.
            window = Window(min(proved, now), now, not (self._strict or self.behind))
        return Arrival(window, self._clock.monotonic())
