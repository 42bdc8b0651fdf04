"""Training's progress bar."""

import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from manyleaf.progress_bar import job_bar
from manyleaf.training.progress import Progress


@contextmanager
def progress_bar() -> Iterator[Callable[[Progress], None]]:
    def on_progress(now: Progress) -> None:
        show(now.fraction, now)
        if interrupts:
            raise KeyboardInterrupt

    # Ctrl-C waits for the end of a round: inside rich, it could leave the bar half started.
    interrupts: list[int] = []
    with job_bar() as show:
        usual_handler = signal.signal(signal.SIGINT, lambda number, _: interrupts.append(number))
        try:
            yield on_progress
            if interrupts:
                raise KeyboardInterrupt
        finally:
            signal.signal(signal.SIGINT, usual_handler)
