"""Repositories on PostgreSQL and S3. tests/shared/services.sh starts the two servers."""

import os
from contextlib import contextmanager
from typing import NamedTuple

import pytest
import sqlalchemy as sa

from manyleaf.store.files import new_key

# A superuser's URL, and a bucket that the AWS_* variables give access to.
SERVER, BUCKET = os.environ.get("TEST_POSTGRES_URL"), os.environ.get("TEST_BUCKET_URL")
needs_servers = pytest.mark.skipif(not (SERVER and BUCKET), reason="make test-shared runs this")
BACKENDS = ["embedded", pytest.param("shared", marks=[needs_servers, pytest.mark.shared])]


class Place(NamedTuple):
    models: object
    database_url: str | None = None

    @property
    def settings(self):
        return {"models": self.models} | (
            {"database_url": self.database_url} if self.database_url else {}
        )


@contextmanager
def new_place(backend, folder=None):
    if backend == "embedded":
        yield Place(folder)
        return
    name, url = f"test_{new_key()}", sa.make_url(SERVER)
    engine = sa.create_engine(
        url.set(drivername="postgresql+psycopg"),
        isolation_level="AUTOCOMMIT",
        poolclass=sa.NullPool,
    )
    with engine.connect() as connection:
        connection.exec_driver_sql(f"CREATE DATABASE {name}")
    yield Place(f"{BUCKET}/{name}", url.set(database=name).render_as_string(hide_password=False))


def names_in(models, folder):
    """Of the files in that part of a repository, at any depth."""
    if not str(models).startswith("s3://"):
        return sorted(path.name for path in (models / folder).rglob("*") if path.is_file())
    from obstore.store import S3Store

    return sorted(
        own["path"].rpartition("/")[2]
        for own in S3Store.from_url(models, client_options={"allow_http": True})
        .list(folder)
        .collect()
    )
