import threading
from contextlib import closing

import pytest

from manyleaf.store.catalog import Catalog
from manyleaf.store.errors import UnavailableError
from tests.store.samples import register


@pytest.fixture
def catalog(registry, model):
    with closing(Catalog(registry, max_bytes=int(3.5 * model.nbytes))) as catalog:
        yield catalog


def numbers(catalog):
    return sorted(version.number for version in catalog.loaded)


def test_the_cache_keeps_aliased_versions_and_the_latest_used_within_its_bytes(
    registry, catalog, model
):
    versions = [register(registry, "m", model) for _ in range(5)]
    catalog.refresh()
    for reference in ("m@2", "m@3"):
        assert catalog.fetch(reference).result() is catalog.in_memory(reference)
    catalog.used[versions[1].file_key] = 1.0
    catalog.fetch("m@4").result()
    assert numbers(catalog) == [1, 2, 4]
    assert catalog.in_memory("m@3") is None


def test_a_version_larger_than_the_cache_still_serves(registry, model):
    for _ in range(3):
        register(registry, "m", model)
    with closing(Catalog(registry, max_bytes=0)) as catalog:
        catalog.refresh()
        for number in (2, 3):
            catalog.fetch(f"m@{number}").result()
            catalog.refresh()
            assert numbers(catalog) == [1, number]


def test_a_slow_load_happens_once_and_an_alias_moves_only_after_it(
    registry, catalog, model, monkeypatch
):
    register(registry, "m", model)
    catalog.refresh()
    register(registry, "m", model, promote=True)
    read, reading, go_on = registry.read, threading.Event(), threading.Event()

    def slow_read(version):
        reading.set()
        go_on.wait()
        return read(version)

    monkeypatch.setattr(registry, "read", slow_read)
    refresher = threading.Thread(target=catalog.refresh)
    refresher.start()
    reading.wait()
    futures = [catalog.fetch("m@2") for _ in range(50)]
    serving = catalog.in_memory("m").version.number
    go_on.set()
    refresher.join()
    assert serving == 1
    assert {id(future.result()) for future in futures} == {id(catalog.in_memory("m"))}
    assert catalog.loads == 2


def test_a_missing_file_stops_its_own_model_until_it_is_restored(
    repository, registry, catalog, model
):
    file = repository.versions[register(registry, "lost", model).file_key]
    register(registry, "sound", model)
    file.delete()
    catalog.refresh()
    assert catalog.in_memory("sound")
    with pytest.raises(UnavailableError, match="lost@1"):
        catalog.fetch("lost").result()
    file.write(model.to_bytes())
    assert catalog.fetch("lost").result() is catalog.in_memory("lost")
    assert catalog.damaged == {}
