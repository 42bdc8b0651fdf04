import os
import stat

import pytest

from manyleaf.store.files import Files, new_key
from tests.backends import names_in


def test_a_file_is_synced_before_it_appears_and_its_folder_after(tmp_path, monkeypatch):
    (tmp_path / "own").mkdir()
    file, synced, fsync = Files(str(tmp_path), "own", ".bin")["key"], [], os.fsync

    def record(descriptor):
        kind = "folder" if stat.S_ISDIR(os.fstat(descriptor).st_mode) else "file"
        synced.append((kind, (tmp_path / file.name).exists()))
        fsync(descriptor)

    monkeypatch.setattr(os, "fsync", record)
    file.write(b"whole")
    assert synced == [("file", False), ("folder", True)]


def test_a_file_is_whole_or_absent(repository, place):
    file, content = repository.datasets[new_key()], os.urandom(12 << 20)
    with pytest.raises(TypeError):
        file.write("not bytes")
    assert names_in(place.models, "datasets") == []
    file.write(content)
    with file.local() as path:
        assert path.read_bytes() == file.read() == content
    for _ in range(2):
        file.delete()
    with pytest.raises(FileNotFoundError):
        file.read()


def test_a_folder_is_cleared_and_its_neighbour_stays(repository):
    for name in ("job/0", "job/1", "job2/0"):
        repository.checkpoints.within(name)["key"].write(b"run")
    repository.checkpoints.within("job").clear()
    assert repository.checkpoints.within("job2/0")["key"].read() == b"run"
    with pytest.raises(FileNotFoundError):
        repository.checkpoints.within("job/1")["key"].read()
