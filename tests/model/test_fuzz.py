"""A slice of `make fuzz`, on the ordinary build."""

from tests.model.fuzz.checks import case, is_accepted
from tests.model.fuzz.seeds import seed_files

CASES = 500


def test_a_mutated_file_is_refused_by_name_or_safe_to_serve():
    files = seed_files()
    assert all(map(is_accepted, files))
    accepted = sum(is_accepted(case(files, 1, number)) for number in range(CASES))
    # Mutations that all failed the first check, or changed nothing, would test little.
    assert 0.2 < accepted / CASES < 0.6
