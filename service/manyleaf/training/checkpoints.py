"""Where a training keeps its runs, so that it can go on after a crash."""

from typing import Protocol


class Checkpoints(Protocol):
    """The store of one job, whose data never changes. Keys are hex strings."""

    # The least time between two saves of a run. 0 saves after every round.
    seconds: float

    def load(self, key: str) -> bytes | None: ...

    def save(self, key: str, content: bytes) -> None:
        """Is atomic and thread-safe, and never raises."""
