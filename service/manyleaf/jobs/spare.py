"""The process for the next job, started early: its imports take longer than a small job does."""

import threading

from manyleaf.jobs.child import Child

# Then an idle server gives its memory back.
KEPT_SECONDS = 600.0


class Spare:
    """Each process still runs one job. A spare only takes the place of one that has ended."""

    def __init__(self, niceness: int) -> None:
        self._niceness, self._lock = niceness, threading.Lock()
        self._waiting: tuple[Child, threading.Timer] | None = None

    def take(self) -> Child:
        """The one that waits, or else a new one."""
        if (child := self._pop()) and child.alive:
            return child
        if child:
            child.close()
        return self._started()

    def prepare(self) -> None:
        with self._lock:
            if self._waiting is None:
                self._waiting = self._started(), (timer := threading.Timer(KEPT_SECONDS, self.drop))
                timer.daemon = True
                timer.start()

    def drop(self) -> None:
        if child := self._pop():
            child.close()

    def _pop(self) -> Child | None:
        with self._lock:
            waiting, self._waiting = self._waiting, None
        if waiting is None:
            return None
        child, timer = waiting
        timer.cancel()
        return child

    def _started(self) -> Child:
        return Child("manyleaf.jobs.process", self._niceness)
