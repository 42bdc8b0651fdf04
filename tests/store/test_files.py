import os
import stat

import pytest

from manyleaf.store.files import Files, new_key


def test_a_file_is_synced_before_it_appears_and_its_folder_after(tmp_path, monkeypatch):
    files, key, synced = Files(tmp_path, ".bin"), new_key(), []
    fsync = os.fsync

    def record(descriptor):
        kind = "folder" if stat.S_ISDIR(os.fstat(descriptor).st_mode) else "file"
        synced.append((kind, files.path(key).exists()))
        fsync(descriptor)

    monkeypatch.setattr(os, "fsync", record)
    files.write(key, b"whole")
    assert synced == [("file", False), ("folder", True)]
    assert files.path(key).read_bytes() == b"whole"


def test_a_write_that_fails_leaves_nothing(tmp_path):
    with pytest.raises(TypeError):
        Files(tmp_path, ".bin").write(new_key(), "not bytes")
    assert list(tmp_path.iterdir()) == []


def test_opening_a_folder_clears_half_written_files_only(tmp_path):
    files, key = Files(tmp_path, ".bin"), new_key()
    files.write(key, b"whole")
    (tmp_path / f"{new_key()}.part").write_bytes(b"ha")
    files.prepare()
    assert list(tmp_path.iterdir()) == [files.path(key)]
