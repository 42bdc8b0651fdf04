"""Training's progress bar, on standard error."""

import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich import progress
from rich.console import Console

from manyleaf.training.progress import Progress


@contextmanager
def progress_bar() -> Iterator[Callable[[Progress], None]]:
    bar = progress.Progress(
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeElapsedColumn(),
        progress.TextColumn("{task.description}", markup=False),
        console=Console(stderr=True),
    )
    task = bar.add_task("", total=1)

    def on_progress(now: Progress) -> None:
        text = f"{now.stage} round {now.round}, loss {now.training_loss:.4g}"
        if now.validation_loss is not None:
            text += f", held out {now.validation_loss:.4g}"
        bar.update(task, completed=now.fraction, description=text)
        # Started by the first round, so that an error before it stands alone.
        bar.start()
        if interrupts:
            raise KeyboardInterrupt

    # Ctrl-C waits for the end of a round: inside rich, it could leave the bar half started.
    interrupts: list[int] = []
    usual_handler = signal.signal(signal.SIGINT, lambda number, _: interrupts.append(number))
    try:
        yield on_progress
        if interrupts:
            raise KeyboardInterrupt
        bar.update(task, completed=1)
    finally:
        signal.signal(signal.SIGINT, usual_handler)
        if bar.live.is_started:
            bar.stop()
