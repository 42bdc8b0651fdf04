import random
import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from manyleaf.errors import InputError, ModelFileError
from manyleaf.store import aliases
from manyleaf.store.errors import ConflictError, NotFoundError, UnavailableError
from manyleaf.store.interface import interface_change
from manyleaf.store.registry import ABANDONED_AFTER
from manyleaf.store.tables import now
from manyleaf.store.versions import Origin, Promotion
from manyleaf.tables.schema import Feature, Schema, Target
from tests.backends import names_in
from tests.store.samples import register, regressor


def point(registry, reference, alias="current"):
    with registry.changing() as connection:
        aliases.point(connection, alias, registry.resolve(reference), is_forced=False)


def roll_back(registry, name, alias):
    with registry.changing() as connection:
        version = registry.resolve(f"{name}@{aliases.previous(connection, name, alias)[1]}")
        aliases.roll_back(connection, alias, version, is_forced=False)


def test_only_the_first_version_becomes_current_unasked(registry, model):
    for promote, live in ((False, 1), (False, 1), (True, 3)):
        register(registry, "m", model, promote)
        assert registry.resolve("m").number == live


def test_a_version_number_is_never_given_out_twice(registry, model):
    with ThreadPoolExecutor(4) as threads:
        added = threads.map(lambda _: register(registry, "m", model).number, range(12))
        assert sorted(added) == list(range(1, 13))
    registry.delete_model("m", is_forced=True)
    assert register(registry, "m", model) == registry.resolve("m")
    assert registry.resolve("m").number == 13


def test_aliases_behave_as_stacks_of_versions_would(place, registry, model):
    chance, stacks, present = random.Random(0), {"current": [1]}, [1]
    register(registry, "m", model)
    register(registry, "M", model)
    for _ in range(150):
        alias, number = chance.choice(["current", "canary"]), chance.choice(present)
        stack, action = stacks.get(alias, []), chance.random()
        if action < 0.2:
            present.append(register(registry, "m", model).number)
        elif action < 0.55:
            point(registry, f"m@{number}", alias)
            stacks[alias] = [*stack, number]
        elif action < 0.8 and len(set(stack)) > 1:
            roll_back(registry, "m", alias)
            leaving = stack[-1]
            while stack[-1] == leaving:
                stack.pop()
        elif action < 0.8:
            with pytest.raises(ConflictError if stack else NotFoundError):
                roll_back(registry, "m", alias)
        elif any(own[-1] == number for own in stacks.values()):
            with pytest.raises(ConflictError, match="has the alias"):
                registry.delete_version(registry.resolve(f"m@{number}"), is_forced=True)
        else:
            registry.delete_version(registry.resolve(f"m@{number}"), is_forced=False)
            present.remove(number)
            stacks = {name: [n for n in own if n != number] for name, own in stacks.items()}
        entry = registry.entry("m")
        assert list(entry.versions) == present
        assert {a: v.number for a, v in entry.aliases.items()} == {
            a: s[-1] for a, s in stacks.items()
        }
    assert len(names_in(place.models, "versions")) == len(present) + 1


def test_a_version_judged_against_one_that_is_no_longer_live_is_not_promoted(registry, model):
    register(registry, "m", model)
    register(registry, "m", model, promote=True)
    with registry.staging(model.to_bytes()) as staged:
        _, reason = registry.add("m", staged, Origin(), Promotion(True, "better", rival=1))
    assert reason.startswith("version 2 stays live")
    assert registry.resolve("m").number == 2


@pytest.mark.parametrize("reference", ["other", "m@2", "m@0", "m@01", "m@", "m@canary", "m@1@1"])
def test_an_unknown_reference_is_not_found(registry, model, reference):
    register(registry, "m", model)
    with pytest.raises(NotFoundError):
        registry.resolve(reference)


@pytest.mark.parametrize("name", ["../x", "/x", "a/b", "..", "", "a@1", "a\n", "é", "x" * 65])
def test_a_name_that_could_be_misread_is_refused(place, registry, model, name):
    with pytest.raises(InputError, match="cannot be a model name"):
        register(registry, name, model)
    assert names_in(place.models, "versions") == []


def test_files_are_named_by_the_server(place, registry, model):
    register(registry, "sales", model)
    (name,) = names_in(place.models, "versions")
    assert re.fullmatch(r"[0-9a-f]{32}\.manyleaf", name)


def test_a_damaged_file_is_never_stored(place, registry, model):
    with pytest.raises(ModelFileError), registry.staging(model.to_bytes()[:-1]):
        pass
    assert names_in(place.models, "versions") == []


def test_a_sweep_takes_what_a_crash_left_and_nothing_else(place, repository, registry, model):
    kept = register(registry, "m", model).file_key
    repository.versions["mine"].write(b"")
    with registry.staging(model.to_bytes(), b"rows"):
        registry.sweep(now())
        assert len(names_in(place.models, "versions")) == 4
        registry.sweep(now() + ABANDONED_AFTER)
        assert names_in(place.models, "versions") == [f"{kept}.manyleaf", "mine.manyleaf"]


def test_another_models_file_in_a_versions_place_is_not_served(repository, registry, model):
    version = register(registry, "m", model)
    repository.versions[version.file_key].write(regressor(shift=5).to_bytes())
    with pytest.raises(UnavailableError, match="not the file that was registered"):
        registry.read(version)


def schema(features="ab", kind="number", task="multilabel", targets="yz", classes=(0, 1)):
    return Schema(
        task=task,
        features=tuple(Feature(name=name, kind=kind) for name in features),
        targets=tuple(Target(name=name, classes=classes) for name in targets),
    )


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"features": "ac"}, 'drops the input "b" and adds the input "c"'),
        ({"features": "ba"}, "order of the inputs"),
        ({"kind": "category"}, 'input "a" a category, not a number'),
        ({"targets": "zy"}, "order of the outputs"),
        ({"targets": "y"}, 'drops the output "z"'),
        ({"task": "regression", "classes": ()}, "task regression"),
        ({"classes": (False, True)}, 'classes of "y"'),
    ],
)
def test_each_change_that_callers_would_notice_is_named(change, words):
    assert interface_change(schema(), schema()) is None
    assert words in interface_change(schema(), schema(**change))
