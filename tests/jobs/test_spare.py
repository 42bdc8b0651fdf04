import os
import signal

import psutil

from manyleaf.jobs import spare
from tests.jobs.processes import children, has_ended, until


def waiting():
    def ours():
        # Other tests' servers have such processes too.
        direct = {own.pid for own in psutil.Process().children()}
        return direct.intersection(children(os.getpid(), "jobs.process"))

    return until(ours)


def test_the_next_job_gets_the_process_that_waits_unless_it_has_died():
    own = spare.Spare(0)
    own.prepare()
    own.prepare()
    (first,) = waiting()
    child = own.take()
    child.close()
    assert child.pid == first

    own.prepare()
    (second,) = waiting()
    os.kill(second, signal.SIGKILL)
    os.waitid(os.P_PID, second, os.WEXITED | os.WNOWAIT)
    child = own.take()
    is_alive = child.alive
    child.close()
    assert (is_alive, child.pid == second) == (True, False)


def test_a_process_that_no_job_comes_for_is_ended(monkeypatch):
    monkeypatch.setattr(spare, "KEPT_SECONDS", 0.5)
    spare.Spare(0).prepare()
    (pid,) = waiting()
    assert until(lambda: has_ended(pid))
