import json
import random

import pytest

from manyleaf.errors import InputError
from manyleaf.tables import json_checks


def check(text, max_depth=8):
    document = json.loads(text)
    rows = document if isinstance(document, list) else document["rows"]
    json_checks.check_json(text.encode(), document, rows, max_depth)


@pytest.mark.parametrize("wrapper", ["%s", '{"rows": %s}', '{"p": {"a": [1]}, "rows": %s}'])
@pytest.mark.parametrize(
    "row",
    [
        '{"a": 1, "b": 2, "a": 3}',
        '{"a": 1, "a"  : 1}',
        '{"a": 1, "\\u0061": 2}',
        '{"a": "12:30", "a": "[{"}',
        '{"a": 1, "a": "\\u003a"}',
        '{"a": 1, "a": 100000000000000000000000000}',
    ],
)
def test_a_repeated_key_is_named_with_its_row(wrapper, row):
    with pytest.raises(InputError, match='row 2, column "a": the row has this key twice'):
        check(wrapper % f'[{{"a": 0}}, {row}]')


def test_a_key_repeated_outside_the_rows_is_named():
    with pytest.raises(InputError, match='"rows" appears twice'):
        check('{"rows": [[1]], "rows": [[2]]}')


@pytest.mark.parametrize(
    "text",
    [
        '{"model": "m", "rows": [{"a": 1, "b": null}, {"a": 2}]}',
        '{"rows": [[1, 2]], "columns": ["a", "b"], "params": {"x": 1}}',
        '[{"at": "2024-01-01T12:30:00", "note": "{[:"}]',
        "[]",
    ],
)
def test_usual_bodies_need_no_second_parse(monkeypatch, text):
    monkeypatch.setattr(json_checks, "_check_keys", lambda _: pytest.fail("parsed again"))
    check(text)


def test_nesting_is_refused_just_past_the_limit():
    text = '{"rows": [{"a": [[1]]}]}'
    check(text, max_depth=5)
    with pytest.raises(InputError, match="limit of 4"):
        check(text, max_depth=4)


def test_random_rows_are_refused_exactly_when_a_key_repeats():
    draw, refused = random.Random(0), 0
    cells = ["1", '"a:b"', '"\\u003a"', '"\\u005b{"', "[1]", '{"k": 1}', "null"]
    for _ in range(2000):
        keys = [draw.choices("abcde:[", k=draw.randint(0, 3)) for _ in range(draw.randint(1, 2))]
        rows = (",".join(f'"{key}":{draw.choice(cells)}' for key in row) for row in keys)
        text = '{"rows": [' + ",".join(f"{{{row}}}" for row in rows) + "]}"
        if any(len(set(row)) < len(row) for row in keys):
            refused += 1
            with pytest.raises(InputError, match="twice"):
                check(text)
        else:
            check(text)
    assert refused > 100
