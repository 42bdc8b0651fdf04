import sqlite3
from contextlib import closing

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from manyleaf.store.errors import RepositoryError, StorageError
from manyleaf.store.repository import Repository
from manyleaf.store.tables import REVISION, metadata, models


def test_the_migrations_build_exactly_the_declared_tables(repository):
    with repository.database.reading() as connection:
        context = MigrationContext.configure(connection)
        assert context.get_current_revision() == REVISION
        assert compare_metadata(context, metadata) == []


def test_a_failed_transaction_changes_nothing(repository):
    def insert_twice():
        with repository.database.writing() as connection:
            for _ in range(2):
                connection.execute(models.insert().values(name="m", last_version=1))

    with pytest.raises(sa.exc.IntegrityError):
        insert_twice()
    with repository.database.reading() as connection:
        assert connection.execute(sa.select(models)).all() == []


def test_a_folder_has_one_holder_at_a_time(tmp_path):
    with closing(Repository(tmp_path)), pytest.raises(RepositoryError, match="another manyleaf"):
        Repository(tmp_path)
    Repository(tmp_path).close()


def test_any_characters_may_be_in_the_folders_path(tmp_path):
    path = tmp_path / "my %20 models?x=1#ü"
    Repository(path).close()
    assert list(tmp_path.iterdir()) == [path]
    assert (path / "registry.sqlite3").stat().st_size > 0


def test_a_database_from_a_later_release_is_refused(tmp_path):
    with closing(Repository(tmp_path)) as folder, folder.database.writing() as connection:
        connection.exec_driver_sql("UPDATE alembic_version SET version_num = '9999'")
    with pytest.raises(RepositoryError, match="later release"):
        Repository(tmp_path)


def test_a_damaged_database_is_refused_and_left_as_it_is(tmp_path):
    (tmp_path / "registry.sqlite3").write_text("no database " * 100)
    with pytest.raises(RepositoryError, match="not a database"):
        Repository(tmp_path)
    assert (tmp_path / "registry.sqlite3").read_text() == "no database " * 100


def test_a_file_in_the_folders_place_is_refused(tmp_path):
    (tmp_path / "models").touch()
    with pytest.raises(RepositoryError, match="cannot use the models folder"):
        Repository(tmp_path / "models")


def test_another_programs_database_is_refused_and_left_as_it_is(tmp_path):
    with closing(sqlite3.connect(path := tmp_path / "registry.sqlite3")) as connection:
        connection.execute("CREATE TABLE guests (name)")
    before = path.read_bytes()
    with pytest.raises(RepositoryError, match="another program's"):
        Repository(tmp_path)
    assert path.read_bytes() == before


def test_a_database_that_another_program_migrates_is_refused(repository, place):
    with repository.database.writing() as connection:
        connection.exec_driver_sql("DROP TABLE leftovers")
    with pytest.raises(RepositoryError, match="another program's"):
        Repository(*place, as_guest=True)


@pytest.mark.parametrize(
    "content", [None, b"theirs", b"x" * (1 << 20)], ids=["none", "small", "1M"]
)
def test_a_failed_write_frees_the_reserve_but_no_other_file_of_its_name(tmp_path, content):
    reserve = tmp_path / "reserve"
    if content:
        reserve.write_bytes(content)
    with closing(Repository(tmp_path)) as repository:
        repository.database.keep_reserve()
        assert reserve.read_bytes() == (content or bytes(1 << 20))
        with pytest.raises(StorageError), repository.database.writing() as connection:
            connection.exec_driver_sql("DELETE FROM absent")
    assert reserve.exists() == bool(content)
