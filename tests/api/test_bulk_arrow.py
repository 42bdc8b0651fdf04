import io
import random

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_array_equal

from manyleaf.api.bulk_arrow import StreamWriter, parse_arrow

FLOATS = pl.DataFrame(np.random.default_rng(0).normal(size=(21, 3)), ["a", "b", "größe"])
MIXED = pl.DataFrame(
    [
        pl.Series("a", [1.5, None, -2.0] * 7, pl.Float32),
        pl.Series("b", [-(2**40), 7, None] * 7, pl.Int64),
        pl.Series("c", [200, 0, 1] * 7, pl.UInt8),
    ]
)


def stream(frame, **options):
    return frame.write_ipc_stream(None, **options).getvalue()


def file(frame, **options):
    frame.write_ipc(written := io.BytesIO(), **options)
    return written.getvalue()


@pytest.mark.parametrize("write", [stream, file, lambda frame: file(frame, record_batch_size=8)])
@pytest.mark.parametrize(
    "frame", [FLOATS, FLOATS.cast(pl.Float32), FLOATS.select("a"), FLOATS.head(1), MIXED]
)
def test_plain_numbers_are_read_as_polars_reads_them(write, frame):
    names, matrix = parse_arrow(write(frame))
    assert list(names) == frame.columns
    assert_array_equal(matrix, frame.cast(pl.Float64).to_numpy())


def test_floats_without_gaps_are_not_copied():
    body = stream(FLOATS)
    assert np.shares_memory(parse_arrow(body)[1], np.frombuffer(body, np.uint8))


@pytest.mark.parametrize(
    "body",
    [
        *(stream(MIXED.cast({"c": kind})) for kind in (pl.String, pl.Boolean, pl.Date, pl.Int128)),
        stream(pl.DataFrame({"a": ["x", "y"]}, {"a": pl.Categorical})),
        stream(FLOATS, compression="lz4"),
        stream(FLOATS.clear()),
        stream(FLOATS)[:-20],
    ],
    ids=len,
)
def test_anything_else_is_left_to_the_general_reader(body):
    assert parse_arrow(body) is None


@pytest.mark.parametrize("frame", [FLOATS, MIXED])
def test_a_garbled_body_raises_nothing_and_reads_only_itself(frame):
    draw, whole, read = random.Random(0), stream(frame), 0
    for _ in range(4000):
        body = bytearray(whole)
        for _ in range(draw.randint(1, 3)):
            body[draw.randrange(480)] = draw.choice([0, 1, 128, 255, draw.randrange(256)])
        if parsed := parse_arrow(body := bytes(body)):
            names, matrix = parsed
            read += 1
            assert matrix.shape == (21, len(names))
            if not matrix.flags.owndata:
                low, high = np.lib.array_utils.byte_bounds(matrix)
                first, last = np.lib.array_utils.byte_bounds(np.frombuffer(body, np.uint8))
                assert first <= low < high <= last
    assert 0 < read < 4000


@pytest.mark.parametrize("rows", [0, 1, 7, 1000])
def test_a_written_stream_reads_back_in_polars(rows):
    matrix = np.random.default_rng(0).normal(size=(rows, 3))
    frame = pl.read_ipc_stream(StreamWriter(stream(FLOATS)).write(matrix))
    assert frame.schema == FLOATS.schema
    assert_array_equal(frame, matrix, strict=True)
