"""Categories, gaps and file formats, from an upload to an answer."""

import gzip
import io
import json

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from manyleaf.api.bodies import INLINE_BYTES
from manyleaf.store.registry import CATEGORIES_SHOWN
from tests.api.files import PARAMS, PRICES, TARGETS, WRITERS, csv, sales
from tests.api.serving import problem

ASKED = sales(12, seed=2).drop(TARGETS)


def train(server, model, content, targets=TARGETS, **fields):
    form = {"model": model, "targets": targets, "params": json.dumps(PARAMS)} | fields
    return server.outcome(server.post("/train", data=form, files={"file": content}))


def ask(server, content, headers=None, **query):
    query = {"model": "shelf"} | query
    return server.post("/predict", params=query, content=content, headers=headers)


@pytest.fixture(scope="module", autouse=True)
def job(server):
    job = train(server, "shelf", WRITERS["xlsx"](sales()))
    assert job["status"] == "succeeded", job["error"]
    return job


@pytest.fixture(scope="module")
def expected(server, job):
    predictions = server.predict("shelf", ASKED.to_dicts()).json()["predictions"]
    prices = [PRICES[kind] for kind in ASKED["kind"]]
    assert [row[0] for row in predictions] == pytest.approx(prices, abs=1)
    return predictions


def test_the_job_and_the_model_say_what_was_made_of_the_table(server, job):
    data = job["data"]
    assert (data["task"], data["task_inferred"], data["rows"]) == ("regression", True, 200)
    assert list(data["left_out"]) == ["id"]
    model = server.get("/models/shelf").json()
    assert model["schema"]["features"] == [
        {"name": "kind", "kind": "category", "categories": sorted(PRICES)},
        {"name": "size", "kind": "number"},
    ]
    assert model["category_counts"] == {"kind": 4}


@pytest.mark.parametrize("format_", WRITERS)
def test_every_format_gets_the_same_answer_with_no_content_type(server, expected, format_):
    response = ask(server, WRITERS[format_](ASKED))
    assert response.json().get("predictions") == expected, response.text
    kept = ask(server, WRITERS[format_](ASKED), keep=["id", "kind"]).json()
    assert kept["kept"] == ASKED.select("id", "kind").to_dict(as_series=False)
    assert kept["predictions"] == expected


def test_a_gzipped_request_names_its_own_model_and_can_keep_columns(server, expected):
    body = gzip.compress(json.dumps({"model": "shelf", "rows": ASKED.to_dicts()}).encode())
    answer = server.post("/predict?keep=id", content=body, headers={"Content-Encoding": "gzip"})
    assert answer.json()["predictions"] == expected
    assert answer.json()["kept"] == {"id": ASKED["id"].to_list()}


@pytest.mark.parametrize(
    ("accept", "read"),
    [
        ("text/csv", pl.read_csv),
        ("text/tab-separated-values", lambda content: pl.read_csv(content, separator="\t")),
        ("application/x-ndjson", pl.read_ndjson),
        ("application/vnd.apache.arrow.stream", pl.read_ipc_stream),
        ("application/vnd.apache.arrow.file", pl.read_ipc),
        ("application/vnd.apache.parquet", pl.read_parquet),
    ],
)
def test_accept_chooses_a_table_with_the_kept_columns_first(server, expected, accept, read):
    table = pl.DataFrame(expected, TARGETS, orient="row")
    response = ask(server, ASKED.write_json(), {"Accept": accept})
    assert response.headers["content-type"].startswith(accept)
    assert response.headers["manyleaf-version"] == "1"
    assert_frame_equal(read(response.content), table, check_exact=True)
    kept = read(ask(server, csv(ASKED), {"Accept": accept}, keep="id").content)
    assert_frame_equal(kept, ASKED.select("id").hstack(table), check_exact=True)


def test_a_kept_formula_stays_text_in_csv(server):
    answer = ask(server, "id,kind,size\n=1+1,007,1\n", {"Accept": "text/csv"}, keep="id")
    assert answer.text.splitlines()[1].startswith("'=1+1,")


def test_an_empty_row_gets_an_answer_and_a_signed_id_stays_as_written(server):
    content = "id,kind,size\n+4915,007,1\n,,\n-1e5,007,2\n"
    lines = ask(server, content, {"Accept": "text/csv"}, keep="id").text.splitlines()
    assert [line.partition(",")[0] for line in lines] == ["id", "+4915", "", "-1e5"]


def test_read_options_come_from_the_query(server):
    gap = server.predict("shelf", [["007", None]]).json()["predictions"]
    assert (
        ask(server, "007|-200\n", header=False, separator="|", missing=-200).json()["predictions"]
        == gap
    )
    assert problem(ask(server, csv(ASKED), heder=False), 422)["field"] == "heder"
    assert problem(ask(server, csv(ASKED), keep="key"), 422)["column"] == "key"
    problem(ask(server, csv(ASKED), {"Accept": "application/x-npy"}, keep="id"), 406)


def test_empty_target_cells_are_ignored_and_never_read_as_zero(server):
    gap = pl.when(pl.int_range(pl.len()) % 3 > 0).then(pl.col("price") + 1000)
    table = sales(300).with_columns(price=gap, flat=pl.lit(7.5))
    params = json.dumps(PARAMS | {"early_stopping": True})
    job = train(server, "gaps", csv(table), [*TARGETS, "flat"], params=params, task="regression")
    assert job["status"] == "succeeded", job["error"]
    answer = np.array(server.predict("gaps", [[kind, 0] for kind in PRICES]).json()["predictions"])
    assert answer[:, 0] == pytest.approx([1010, 1020, 1030, 1040], abs=2)
    assert answer[:, 2] == pytest.approx(7.5)
    assert server.get("/models/gaps").json()["scores"]["price"] < 2


def test_an_empty_target_is_named(server):
    job = train(server, "void", csv(sales().with_columns(load=None)))
    assert job["status"] == "failed"
    assert job["error"].startswith('column "load"')


def test_a_label_that_is_never_one_gets_a_probability_near_zero(server):
    table = sales().select("kind", "size", big=(pl.col("size") > 0).cast(int), never=0)
    job = train(server, "labels", csv(table), ["big", "never"])
    assert job["data"]["task"] == "multilabel", job
    (low, high) = server.predict("labels", [["007", -2], ["007", 2]]).json()["predictions"]
    assert low[0] < 0.1 < 0.9 < high[0]
    assert max(low[1], high[1]) < 0.02


@pytest.mark.parametrize("format_", ["csv", "json", "arrow"])
def test_columns_are_matched_by_name(server, expected, format_):
    write = WRITERS[format_]
    reordered = ASKED.select("size", pl.lit(True).alias("extra"), "kind")
    assert ask(server, write(reordered)).json()["predictions"] == expected
    assert problem(ask(server, write(ASKED.drop("size"))), 422)["column"] == "size"


ROW = '{"kind": "007", "size": 1, "size": 2}'


@pytest.mark.parametrize(
    "body",
    [
        "kind,size,size\n007,1,2\n",
        '{"columns": ["kind", "size", "size"], "rows": [["007", 1, 2]]}',
        f'{{"rows": [{ROW}]}}',
        f'{{"rows": [{ROW}]}}'.ljust(INLINE_BYTES + 1),
        f"[{ROW}]",
        f"{ROW}\n{ROW}\n",
    ],
    ids=["csv", "columns", "object", "large", "bare", "lines"],
)
def test_a_column_given_twice_is_named(server, body):
    refusal = problem(ask(server, body), 422)
    assert refusal["column"] == "size"
    assert "twice" in refusal["detail"]


def test_a_key_given_twice_in_training_rows_is_named(server):
    body = f'{{"model": "m", "targets": ["size"], "rows": [{ROW}]}}'
    assert "twice" in problem(server.post("/train", content=body), 422)["detail"]


SPARSE = [{"kind": "007", "size": 1}, {"kind": "007"}]


def test_a_json_file_may_leave_out_a_key_whose_value_is_missing(server):
    expected = server.predict("shelf", [["007", 1], ["007", None]]).json()
    assert ask(server, json.dumps(SPARSE)).json() == expected


@pytest.mark.parametrize("query", [{}, {"keep": "kind"}])
def test_a_request_row_that_lacks_a_key_is_refused(server, query):
    refusal = problem(ask(server, json.dumps({"rows": SPARSE}), **query), 422)
    assert (refusal["row"], refusal["column"]) == (2, "size")


def test_an_unnamed_row_of_the_wrong_width_is_refused(server):
    assert problem(server.predict("shelf", [["007", 1, 2]]), 422)["row"] == 1


@pytest.mark.parametrize("format_", ["csv", "json", "parquet"])
def test_a_row_gets_one_answer_whatever_its_batch(server, format_):
    row = pl.DataFrame({"id": "x", "kind": "007", "size": 0.5})
    batches = [row, pl.concat([ASKED, row]), pl.concat([ASKED.filter(kind="plain"), row])]
    answers = {tuple(ask(server, WRITERS[format_](b)).json()["predictions"][-1]) for b in batches}
    ((price, _),) = answers
    assert price == pytest.approx(PRICES["007"], abs=1)


@pytest.mark.parametrize("format_", ["csv", "json", "parquet"])
def test_an_unseen_category_is_missing_and_is_counted(server, format_):
    series = ("manyleaf_unseen_categories_total", "kind", "shelf")
    rows = pl.DataFrame({"kind": ["new", None, "newer", "plain"], "size": 0.5})
    before = server.samples()
    new, missing, newer, _ = ask(server, WRITERS[format_](rows)).json()["predictions"]
    after = server.samples()
    assert new == missing == newer
    assert after[series] - before[series] == 2
    assert after.keys() == before.keys()


def test_a_large_dictionary_is_abridged_in_the_listing_and_whole_at_its_own_address(server):
    codes = [f"c{number:04}" for number in range(600)]
    table = pl.DataFrame({"code": codes * 5, "y": np.arange(3000) % 600 * 1.5})
    kinds = json.dumps({"code": "category"})
    assert train(server, "codes", csv(table), ["y"], kinds=kinds)["status"] == "succeeded"
    model = server.get("/models/codes").json()
    for described in (model, model["versions"][0]):
        assert described["schema"]["features"][0]["categories"] == codes[:CATEGORIES_SHOWN]
        assert described["category_counts"] == {"code": 600}
    assert server.get("/models/codes@1/schema").json()["features"][0]["categories"] == codes


def test_arrow_of_plain_numbers_is_matched_by_name(server, regressor):
    X = np.random.default_rng(0).normal(size=(50, 3))
    frame = pl.DataFrame(X, ["a", "b", "c"])
    accept = {"Accept": "application/x-npy"}
    for columns in (["a", "b", "c"], ["c", pl.lit(1).alias("d"), "a", "b"]):
        answer = ask(server, WRITERS["arrow"](frame.select(columns)), accept, model="numbers")
        np.testing.assert_array_equal(np.load(io.BytesIO(answer.content)), regressor.predict(X))
    lacking = ask(server, WRITERS["arrow"](frame.drop("b")), model="numbers")
    assert problem(lacking, 422)["column"] == "b"


def test_long_ids_get_their_own_answers_in_requests_of_any_size(server):
    shops = [123_456_789_012_345_671 + n for n in range(4)]
    table = pl.DataFrame({"shop": shops * 30, "size": 0.5, "price": [10, 20, 30, 40] * 30})
    assert train(server, "shops", csv(table), ["price"])["status"] == "succeeded"
    for times in 1, 1000:
        answer = server.predict("shops", [[shop, 0.5] for shop in shops] * times).json()
        assert np.ravel(answer["predictions"]) == pytest.approx([10, 20, 30, 40] * times, abs=1)
