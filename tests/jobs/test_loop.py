import threading
from contextlib import closing

import pytest

from manyleaf.jobs.loop import Loop
from manyleaf.store.repository import Repository
from tests.api.serving import serving
from tests.backends import needs_servers, new_place
from tests.jobs.processes import until


def test_a_loop_outlives_any_fault_and_logs_each_run_of_them_once(caplog):
    faults = [ValueError, BaseException, None, OSError, None]
    stopping, states = threading.Event(), []

    def step():
        states.append(loop.is_failing)
        if fault := faults.pop(0):
            raise fault
        if not faults:
            stopping.set()

    loop = Loop(step, 0, "it failed")
    loop.start(stopping).join()
    assert states == [False, True, True, False, True]
    assert caplog.messages == ["it failed"] * 2


@needs_servers
@pytest.mark.shared
def test_a_job_worker_that_cannot_take_jobs_shows_as_down_until_it_can():
    def rename(old, new):
        with (
            closing(Repository(*place, as_guest=True)) as guest,
            guest.database.writing() as connection,
        ):
            connection.exec_driver_sql(f"ALTER TABLE {old} RENAME TO {new}")

    def states():
        return [server.samples()[f"manyleaf_{part}_up",] for part in ("job_worker", "database")]

    with new_place("shared") as place, serving(**place.settings) as server:
        until(lambda: states() == [1, 1])
        rename("jobs", "hidden")
        until(lambda: states() == [0, 0])
        rename("hidden", "jobs")
        until(lambda: states() == [1, 1])
        assert server.outcome(server.submit("m"))["status"] == "succeeded"
