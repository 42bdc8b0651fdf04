import random
import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from manyleaf.errors import InputError
from manyleaf.store.catalog import SPARE_VERSIONS, Catalog
from manyleaf.store.errors import NotFoundError, UnavailableError
from manyleaf.store.folder import ModelsFolder
from manyleaf.store.registry import Registry
from manyleaf.store.tables import versions
from tests.store.samples import regressor


@pytest.fixture(scope="module")
def model():
    return regressor()


@pytest.fixture
def folder(tmp_path):
    with closing(ModelsFolder(tmp_path / "models")) as folder:
        yield folder


@pytest.fixture
def catalog(folder):
    return Catalog(Registry(folder))


def publish(catalog, model, name="m", promote=False):
    return catalog.publish(name, model, job=None, promote=promote)


def test_only_the_first_version_becomes_current_unasked(catalog, model):
    publish(catalog, model)
    publish(catalog, model)
    assert catalog.in_memory("m").version.number == 1
    publish(catalog, model, promote=True)
    assert catalog.in_memory("m").version.number == 3
    assert catalog.in_memory("m@2").version.number == 2


def test_a_version_number_is_never_given_out_twice(folder, catalog, model):
    with ThreadPoolExecutor(4) as threads:
        added = threads.map(
            lambda _: Registry(folder).add("m", model, job=None, promote=False), range(12)
        )
        assert sorted(version.number for version in added) == list(range(1, 13))
    with folder.database.writing() as connection:
        connection.execute(versions.delete().where(versions.c.version == 12))
    assert publish(catalog, model).number == 13


def test_names_resolve_as_a_plain_dictionary_would_and_again_after_reopening(
    folder, catalog, model
):
    chance, expected, latest = random.Random(0), {}, {}
    for _ in range(40):
        name = chance.choice(["m", "M", "n.1"])
        if name not in latest or chance.random() < 0.5:
            promote = chance.random() < 0.3
            publish(catalog, model, name, promote)
            number = latest[name] = latest.get(name, 0) + 1
            expected[f"{name}@{number}"] = number
            alias = "current" if promote or number == 1 else None
        else:
            alias, number = chance.choice(["current", "canary"]), chance.randint(1, latest[name])
            catalog.point(alias, catalog.resolve(f"{name}@{number}"))
        if alias:
            expected[f"{name}@{alias}"] = number
            expected[name] = expected[f"{name}@current"]
        assert {key: catalog.resolve(key).number for key in expected} == expected
        assert catalog.in_memory(name).version.number == expected[name]
    reopened = Catalog(Registry(folder))
    assert {key: reopened.resolve(key).number for key in expected} == expected
    assert reopened.load(reopened.resolve("m")).model.to_bytes() == model.to_bytes()


def test_aliased_versions_stay_in_memory_and_only_a_few_others(catalog, model):
    for _ in range(SPARE_VERSIONS + 3):
        publish(catalog, model)
    assert len(catalog.loaded) == SPARE_VERSIONS + 1
    assert catalog.in_memory("m@1")
    assert catalog.in_memory("m@2") is None
    assert catalog.load(catalog.resolve("m@2")) is catalog.in_memory("m@2")


@pytest.mark.parametrize("reference", ["other", "m@2", "m@0", "m@01", "m@", "m@canary", "m@1@1"])
def test_an_unknown_reference_is_not_found(catalog, model, reference):
    publish(catalog, model)
    with pytest.raises(NotFoundError):
        catalog.resolve(reference)


@pytest.mark.parametrize("name", ["../x", "/x", "a/b", "..", "", "a@1", "a\n", "é", "x" * 65])
def test_a_name_that_could_be_misread_is_refused(tmp_path, catalog, model, name):
    with pytest.raises(InputError, match="cannot be a model name"):
        publish(catalog, model, name)
    assert list(tmp_path.rglob("*.manyleaf")) == []


def test_files_are_named_by_the_server(tmp_path, catalog, model):
    publish(catalog, model, "sales")
    (path,) = tmp_path.rglob("*.manyleaf")
    assert re.fullmatch(r"models/versions/[0-9a-f]{32}\.manyleaf", str(path.relative_to(tmp_path)))


def test_a_missing_file_stops_its_own_model_until_it_is_restored(folder, catalog, model):
    path = folder.versions.path(publish(catalog, model, "lost").file_key)
    publish(catalog, model, "sound")
    path.unlink()
    reopened = Catalog(Registry(folder))
    reopened.load_aliased()
    assert reopened.in_memory("sound")
    with pytest.raises(UnavailableError, match="lost@1"):
        reopened.load(reopened.resolve("lost"))
    model.save(path)
    assert reopened.load(reopened.resolve("lost")) is reopened.in_memory("lost")
    assert reopened.damaged == {}
