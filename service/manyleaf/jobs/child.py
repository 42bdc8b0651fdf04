"""A child process that exchanges bytes with the server and cannot outlive it."""

import os
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from manyleaf.jobs.channel import Channel
from manyleaf.logs import start_logging

# Settings, and so keys, come by the channel if at all. The queue takes no orders from outside.
_WITHHELD = ("MANYLEAF_API_KEY", "MANYLEAF_PREDICT_KEY", "MANYLEAF_DATABASE_URL", "DBOS_")
_LOWEST_NICENESS = 19


class Child:
    """Runs `module`, whose entry point calls join_parent."""

    def __init__(self, module: str, niceness: int = 0, descriptors: Sequence[int] = ()) -> None:
        ours, theirs = socket.socketpair()
        with ours, theirs:
            self._process = subprocess.Popen(
                # -P keeps the working directory off the import path.
                [sys.executable, "-P", "-m", module, str(theirs.fileno())],
                stdin=subprocess.PIPE,
                pass_fds=[theirs.fileno(), *descriptors],
                env={k: v for k, v in os.environ.items() if not k.upper().startswith(_WITHHELD)},
                # Ctrl-C reaches the server alone, which then stops its children in order.
                process_group=0,
            )
            self.channel = Channel(socket.socket(fileno=ours.detach()))
        self.pid = self._process.pid
        # Set from here, so that the child's imports run at low priority too.
        with suppress(ProcessLookupError):
            priority = os.getpriority(os.PRIO_PROCESS, 0) + niceness
            os.setpriority(os.PRIO_PROCESS, self._process.pid, priority)
        if niceness >= _LOWEST_NICENESS and hasattr(os, "SCHED_IDLE"):
            # However nice it is, an ordinary process may finish its slice while a request waits.
            with suppress(OSError):
                os.sched_setscheduler(self.pid, os.SCHED_IDLE, os.sched_param(0))

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    def kill(self) -> None:
        """Safe from any thread; whoever is reading the channel gets EOFError."""
        self._process.kill()

    def terminate(self) -> None:
        self._process.terminate()

    def close(self, grace: float = 0) -> str:
        """Ends the child if it is still there after `grace` seconds, and says how it ended."""
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(grace)
        self._process.kill()
        # Leaving the block closes the child's input and waits for it.
        with self._process:
            self.channel.close()
        status = self._process.returncode
        if status == -signal.SIGKILL:
            return "was killed, perhaps for want of memory"
        return f"ended on signal {-status}" if status < 0 else f"ended with status {status}"


def join_parent(*, is_expendable: bool = True) -> Channel:
    """The child's end of the channel."""
    start_logging()
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    if is_expendable:
        # When memory runs out, Linux should take this process rather than the server.
        with suppress(OSError):
            Path("/proc/self/oom_score_adj").write_text("1000")
    return Channel(socket.socket(fileno=int(sys.argv[1])))


def _exit_with_parent() -> None:
    # Nothing is ever written to this pipe; it closes when the parent ends, however it ends.
    os.read(sys.stdin.fileno(), 1)
    os._exit(1)
