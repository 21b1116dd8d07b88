"""One more process than there are cores, so that long jobs cannot keep a short one waiting.

It works only while every regular place is held by a long part. It runs the newest waiting job,
and gives that up when another has yet to be tried. The job stays in the queue all along, so
nothing depends on how its turn ends.
"""

import time
from collections.abc import Callable
from contextlib import suppress

from service.errors import Unavailable
from service.jobs.attempts import Attempts, GaveWay
from service.jobs.parts import Hold, Parts

SHORTEST_TURN_SECONDS = 1.0
MOST_TURNS = 3  # for one job, since a turn that is given up is wasted


class Spare:
    def __init__(self, worker: str, parts: Parts, attempts: Attempts) -> None:
        self._holder = f"{worker}spare"
        self._parts = parts
        self._attempts = attempts

    def take_turn(self) -> bool:
        """False if no job is waiting for one."""
        waiting = self._parts.next_for_spare(MOST_TURNS - 1)
        if waiting is None:
            return False
        job, turns = waiting
        if self._parts.take_spare_turn(job, turns):
            gives_way = self._gives_way_after(SHORTEST_TURN_SECONDS)
            with suppress(GaveWay, Unavailable):
                # From the far end, to meet the regular places as late as possible.
                while not gives_way() and (part := self._parts.last_free(job)) is not None:
                    self._attempts.make(Hold(job, part, self._holder), gives_way)
            self._attempts.patiently(lambda: self._parts.release(self._holder, willingly=True))
        return True

    def _gives_way_after(self, seconds: float) -> Callable[[], bool]:
        earliest = time.monotonic() + seconds
        return lambda: time.monotonic() > earliest and self._parts.next_for_spare(0) is not None
