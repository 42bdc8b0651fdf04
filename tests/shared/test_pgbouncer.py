"""PostgreSQL behind PgBouncer in transaction mode, with PgBouncer's other settings as they come."""

import os
import shutil
import socket
import subprocess
import tempfile
from contextlib import closing, contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
import sqlalchemy as sa

from manyleaf.store.repository import Repository
from tests.api.serving import serving
from tests.backends import needs_servers, new_place
from tests.jobs.processes import until

pytestmark = [needs_servers, pytest.mark.shared]
SETTINGS = """
[databases]
* = host={url.host} port={url.port}
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = {port}
unix_socket_dir =
auth_type = trust
auth_file = {folder}/users
pool_mode = transaction
default_pool_size = 2
server_round_robin = 1
"""


@contextmanager
def pgbouncer(database_url):
    def listens():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    url = sa.make_url(database_url)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with tempfile.TemporaryDirectory() as folder:
        # It will not run as root.
        Path(folder).chmod(0o755)
        as_user = ["--user", "nobody"] if os.geteuid() == 0 else []
        Path(folder, "users").write_text(f'"{url.username}" ""\n')
        Path(folder, "ini").write_text(SETTINGS.format(url=url, port=port, folder=folder))
        program = shutil.which("pgbouncer") or "/usr/sbin/pgbouncer"
        with subprocess.Popen([program, "--quiet", *as_user, f"{folder}/ini"]) as process:
            try:
                until(listens, 20)
                yield url.set(port=port).render_as_string(hide_password=False)
            finally:
                process.kill()


def test_the_service_needs_nothing_of_a_session():
    with new_place("shared") as place, pgbouncer(place.database_url) as pooled:
        with closing(Repository(*place)) as direct, direct.database.writing() as connection:
            name = sa.make_url(pooled).database
            connection.exec_driver_sql(f"ALTER DATABASE {name} SET timezone = 'Asia/Tokyo'")
        with serving(place.models, database_url=pooled, workers=2) as server:
            for version in (1, 2, 3):
                job = server.outcome(server.submit("m", promote="always"))
                assert (job["status"], job["attempts"]) == ("succeeded", 1)
                assert server.predict(f"m@{version}", [[1, 2, 3]]).json()["version"] == version
            age = datetime.now(UTC) - datetime.fromisoformat(job["created_at"])
            assert timedelta(0) < age < timedelta(hours=1)
            assert server.samples()["manyleaf_job_worker_up",] == 1
        with closing(Repository(place.models, pooled)) as repository:
            for transaction in (repository.database.reading, repository.database.writing):
                with transaction() as connection:
                    assert connection.scalar(sa.text("SHOW lock_timeout")) == "30s"
