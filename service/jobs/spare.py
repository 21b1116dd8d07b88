"""One more process than there are cores, so that long jobs cannot keep a short one waiting.

It works only while every regular place is held by a long part. Waiting jobs take turns on it,
newest first, and each turn that a job has needed makes its next one longer. The job stays in the
queue all along, so nothing depends on how its turn ends.
"""

import time
from collections.abc import Callable
from contextlib import suppress

from service.errors import Unavailable
from service.jobs.attempts import Attempts, GaveWay
from service.jobs.parts import Hold, Parts

# How long each of a job's turns is safe from jobs that have had one.
TURN_SECONDS = (1, 4, 16, 64)
# How long the regular places must have been held for each. A part that gives way is wasted,
# which is not worth risking where a regular place will soon be free.
HELD_UP_SECONDS = (0.5, 8, 32, 128)


class Spare:
    def __init__(
        self, worker: str, parts: Parts, attempts: Attempts, held_up: Callable[[], float]
    ) -> None:
        """`held_up` tells for how many seconds every regular place has had the same part."""
        self._holder = f"{worker}spare"
        self._parts = parts
        self._attempts = attempts
        self._held_up = held_up

    def give_turns(self) -> None:
        while waiting := self._next():
            job, turns = waiting
            if self._parts.take_spare_turn(job, turns):
                self._run(job, TURN_SECONDS[turns])

    def _next(self) -> tuple[str, int] | None:
        held_up = self._held_up()
        allowed = sum(held_up >= seconds for seconds in HELD_UP_SECONDS)
        return self._parts.next_for_spare(fewer_turns_than=allowed) if allowed else None

    def _run(self, job: str, seconds: float) -> None:
        began = time.monotonic()

        def gives_way() -> bool:
            taken = time.monotonic() - began
            waiting = self._next() if taken > TURN_SECONDS[0] else None
            return waiting is not None and waiting[0] != job and (taken > seconds or not waiting[1])

        with suppress(GaveWay, Unavailable):
            # From the far end, to meet the regular places as late as possible.
            while not gives_way() and (part := self._parts.last_free(job)) is not None:
                self._attempts.make(Hold(job, part, self._holder), gives_way)
        self._attempts.patiently(lambda: self._parts.release(self._holder, willingly=True))
