"""A progress bar on standard error."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from manyleaf.jobs.job import Training
    from manyleaf.training.progress import Progress


@contextmanager
def job_bar(
    *, is_shown: bool = True
) -> Iterator[Callable[[float, Progress | Training | str], None]]:
    """Call it with the share that is done, and the latest round or a word."""
    if not is_shown:
        yield lambda *_: None
        return
    from rich import progress
    from rich.console import Console

    bar = progress.Progress(
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeElapsedColumn(),
        progress.TextColumn("{task.description}", markup=False),
        console=Console(stderr=True),
    )
    task = bar.add_task("", total=1)

    def show(share: float, now: Progress | Training | str) -> None:
        bar.update(task, completed=share, description=now if isinstance(now, str) else _text(now))
        # Started by the first call, so that an error before it stands alone.
        bar.start()

    try:
        yield show
        bar.update(task, completed=1)
    finally:
        if bar.live.is_started:
            bar.stop()


def _text(now: Progress | Training) -> str:
    losses = {"loss": now.training_loss, "held out": now.validation_loss}
    known = "".join(f", {name} {loss:.4g}" for name, loss in losses.items() if loss is not None)
    return f"{now.stage} round {now.round}{known}"
