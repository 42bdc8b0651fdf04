import json
import random

import numpy as np
import pytest

from manyleaf.api import decoding
from manyleaf.api.bulk_json import parse_bulk
from manyleaf.api.problems import refusal_for
from manyleaf.tables.rows import matrix_from_rows
from manyleaf.tables.schema import Feature, Schema, Target

SCHEMA = Schema(
    task="regression",
    features=(Feature(name="a"), Feature(name="b", kind="boolean")),
    targets=(Target(name="y"),),
)
ROWS = "[[0.1, 1], [-2e-300, 0], [9007199254740991, 1.5e300]]"


@pytest.fixture
def assert_read_alike(monkeypatch):
    """Checks that a body has one outcome, whether or not the bulk parser is offered it."""

    def outcome(body, threshold):
        monkeypatch.setattr(decoding, "BULK_BYTES", threshold)
        try:
            reference, rows, columns = decoding.parse_prediction(body, None, 32)
            return reference, matrix_from_rows(rows, SCHEMA, columns).tolist()
        except Exception as error:
            return refusal_for(error).problem

    def check(body):
        bulk, general = outcome(body, 0), outcome(body, np.inf)
        assert repr(bulk) == repr(general), body
        assert getattr(bulk, "status", 200) != 500, body

    return check


@pytest.mark.parametrize(
    "fields",
    [
        '"model": "m"',
        '"model": "m", "columns": ["b", "a"]',
        '"model": "m", "columns": ["b", "c"]',
        '"model": "m", "columns": ["a", "b", "c"]',
        '"model": "m", "columns": null',
        '"model": 3',
        '"modle": "m"',
    ],
)
def test_rows_of_numbers_are_read_in_bulk_with_the_same_outcome(assert_read_alike, fields):
    body = f'{{{fields}, "rows": {ROWS}}}'.encode()
    assert parse_bulk(body).matrix.tolist() == np.array(json.loads(ROWS), float).tolist()
    assert_read_alike(body)


@pytest.mark.parametrize(
    "rest",
    [
        '"rows": [[1, 2, 3], [4], [5, 6]]',
        '"rows": [[1, 2, 3], [4, 5, 6]]',
        '"rows": [[1, [2]], [3, 4]]',
        '"rows": [[[1, 2], []], [3, 4]]',
        '"rows": [[1, [2]], 3]',
        '"rows": [[], []]',
        '"rows": [[1, true], [true, 1]]',
        '"rows": [[1, null], [NaN, 1e999]]',
        '"rows": [[1, 2], [9007199254740993, 18446744073709551615]]',
        '"rows": [[1, 2], [3, 100000000000000000000000]]',
        '"rows": [[1, 2], "ab", {"a": [], "b": 2}]',
        '"rows": [[1, 2], [3, 4]], "rows": 5',
        '"rows": [[1, 2], [3, 4]], "model": "other"',
        '"rows": [[1, 2], [3, 4]], "model\\u0000": "other"',
        '"rows": [[1, 2], [3, 4]], "columns": {"a": 1}',
        '"rows": "[[["',
    ],
)
def test_odd_bodies_have_the_same_outcome(assert_read_alike, rest):
    assert_read_alike(f'{{"model": "m", {rest}}}'.encode())


def test_garbled_bodies_have_the_same_outcome(assert_read_alike):
    draw = random.Random(0)
    pieces = [b"", b"[", b"]", b"[]", b",", b"1", b"-", b".", b"e", b'"', b"{", b"\xef\xbb\xbf"]
    for _ in range(3000):
        body = bytearray(f'{{"model": "m", "columns": ["b", "a"], "rows": {ROWS}}}'.encode())
        for _ in range(draw.randint(1, 2)):
            place = draw.randrange(len(body))
            body[place : place + draw.randint(0, 2)] = draw.choice(pieces)
        assert_read_alike(bytes(body))
