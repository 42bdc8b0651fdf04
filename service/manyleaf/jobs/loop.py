"""Background work that a fault cannot end."""

import logging
import threading
from collections.abc import Callable

log = logging.getLogger(__name__)


class Loop:
    """Repeats `step`, after a pause unless it returned True. A run of faults is logged once, as
    `complaint`."""

    def __init__(self, step: Callable[[], bool | None], pause: float, complaint: str) -> None:
        self._step, self._pause, self._complaint = step, pause, complaint
        self.is_failing = False

    def start(self, stopping: threading.Event) -> threading.Thread:
        thread = threading.Thread(target=self._run, args=[stopping], daemon=True)
        thread.start()
        return thread

    def _run(self, stopping: threading.Event) -> None:
        while not stopping.is_set():
            try:
                has_more, self.is_failing = self._step(), False
            # A panic in a library that is written in Rust is no Exception.
            except BaseException:
                if not self.is_failing:
                    log.exception(self._complaint)
                has_more, self.is_failing = False, True
            if not has_more:
                stopping.wait(self._pause)
